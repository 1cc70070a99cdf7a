{{ config(event_time='at_time') }}
select * from {{ ref('bookings') }}
