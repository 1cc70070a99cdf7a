select
  code,
  {% for part in ['year', 'quarter', 'month', 'week', 'day', 'hour', 'second'] %}
    {{ dbt.datediff('first_sailing', "'2021-01-03 07:59:59'", part) }} as {{ part }}s,
    {{ dbt.dateadd(part, 5, 'first_sailing') }} as next_{{ part }},
  {% endfor %}
  {{ dbt.last_day('opened', 'quarter') }} as last_day, {{ dbt.date_trunc('month', 'first_sailing') }} as first_day,
  {{ dbt.hash('berths') }} as hashed, {{ dbt.concat(['port', "'/'", 'code']) }} as joined, {{ dbt.split_part('note', "', '", 2) }} as part,
  {{ dbt.right('port', 2) }} as ending, {{ dbt.position("'a'", 'port') }} as place, {{ dbt.cast_bool_to_text('is_open') }} as spelt,
  {{ dbt.safe_cast('miles', dbt.type_numeric()) }} as exact,
  (select {{ dbt.listagg('port', "'|'", 'order by port', 2) }} from {{ ref('routes') }}) as listed,
  (select count(*) from ({{ dbt.date_spine('day', "date '2024-02-27'", "date '2024-03-02'") }}) as days) as spine
from {{ ref('routes') }}
