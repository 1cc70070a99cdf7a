with sales as (select * from {{ source('tills', 'sales') }})
select id, lpad(cast(route as varchar), 3, '0') as code, seats, status, at_time, {{ dbt.cast('at_time', dbt.type_string()) }} as spelt
from sales
