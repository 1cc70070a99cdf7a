select code, count(*) as bookings from {{ ref('live') }} group by 1
