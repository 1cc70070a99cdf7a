{{ config(full_refresh=false) }}
select count(*) as bookings from {{ ref('bookings') }}
