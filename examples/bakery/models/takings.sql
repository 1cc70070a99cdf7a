select day, sum(amount) as amount from {{ ref('sales') }} group by day
