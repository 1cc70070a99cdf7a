{% set found = run_query('select distinct status from ' ~ ref('bookings') ~ ' order by 1') %}
{% call statement('most', fetch_result=True) %}select max(seats) as seats, min(cast(at_time as date)) as day from {{ ref('bookings') }}{% endcall %}
select code,
{% if execute %}
  {% for status in found.columns[0].values() %}count(*) filter (where status = '{{ status }}') as {{ status }},{% endfor %}
  {% set most = load_result('most')['table'].rows[0] %}
  {{ most['seats'] + 1 }} as more, '{{ most.day + modules.datetime.timedelta(days=1) }}' as next_day,
  '{% for column in adapter.get_columns_in_relation(ref('routes')) if column.is_number() %}{{ column.name }} {% endfor %}' as numbers,
  {{ adapter.get_relation(this.database, 'main_raw', 'routes') is not none }} as has_routes
{% endif %}
from {{ ref('bookings') }} group by code
-- depends_on: {{ ref('routes') }}
