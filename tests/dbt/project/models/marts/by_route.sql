{{ config(alias='route_totals') }}
with bookings as (select 1), routes as (select * from {{ source('harbour', 'route_list') }})
select code, cast(sum(seats) as integer) as seats, cast(max(fare) as numeric(6, 2)) as fare
from {{ ref('bookings') }} left join routes using (code)
group by {{ ref('bookings') }}.code, code
