select 1 from (select sum(seats) as seats from {{ ref('bookings') }}) as one, (select sum(seats) as seats from {{ ref('by_route') }}) as other
where one.seats <> other.seats
