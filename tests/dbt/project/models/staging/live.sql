{{ config(materialized='ephemeral') }}
select * from {{ ref('bookings') }} where status <> 'void'
