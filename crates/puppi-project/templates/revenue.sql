/* puppi
schema: { customer: string, orders: integer, revenue: float }
checks:
  rules:
    positive: { expect: revenue > 0 }
*/
select customer, count(*) as orders, sum(amount) as revenue
from "raw/order"
group by customer
order by revenue desc
