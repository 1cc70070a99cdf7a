-- It could also be read from 'data/none.csv'.
select sales.id, sales.route, crew.post, cast(19.99 as {{ dbt.type_float() }}) as price
from read_csv('data/sales.csv', all_varchar = true) as sales
left join 'data/crew.csv' as crew on cast(crew.id as varchar) = sales.id
where sales.status in {{ ['paid', 'open'] }}
