{# The macros that every dbt project has. `default__` is for PostgreSQL, and `duckdb__` where DuckDB differs. #}

{# Names #}

{% macro default__generate_database_name(custom_database_name=none, node=none) -%}
  {{ target.database if custom_database_name is none else custom_database_name }}
{%- endmacro %}

{% macro default__generate_schema_name(custom_schema_name, node) -%}
  {{ target.schema }}{{ '' if custom_schema_name is none else '_' ~ custom_schema_name | trim }}
{%- endmacro %}

{% macro generate_schema_name_for_env(custom_schema_name, node) -%}
  {{ custom_schema_name | trim if target.name == 'prod' and custom_schema_name is not none else target.schema }}
{%- endmacro %}

{% macro default__generate_alias_name(custom_alias_name=none, node=none) -%}
  {{ custom_alias_name or node.name ~ ('_v' ~ node.version | replace('.', '_') if node.version else '') }}
{%- endmacro %}

{# Queries #}

{% macro statement(name=none, fetch_result=false, auto_begin=true, language='sql') -%}
  {% if execute %}{% do _run_statement(name, caller()) %}{% endif %}
{%- endmacro %}

{% macro run_query(sql) %}{{ return(adapter.execute(sql)[1] if execute else none) }}{% endmacro %}

{% macro default__get_columns_in_query(select_sql) %}
  {{ return(adapter.get_column_schema_from_query(select_sql) | map(attribute='name') | list) }}
{% endmacro %}

{% macro get_columns_in_relation(relation) %}{{ return(adapter.get_columns_in_relation(relation)) }}{% endmacro %}

{% macro load_cached_relation(relation) %}
  {{ return(adapter.get_relation(relation.database, relation.schema, relation.identifier)) }}
{% endmacro %}

{% macro load_relation(relation) %}{{ return(load_cached_relation(relation)) }}{% endmacro %}

{% macro should_full_refresh() %}{{ return(config.get('full_refresh', flags.FULL_REFRESH)) }}{% endmacro %}

{% macro should_store_failures() %}{{ return(false) }}{% endmacro %}

{% macro get_quoted_csv(column_names) -%}
  {% for name in column_names %}{{ adapter.quote(name) }}{{ '' if loop.last else ', ' }}{% endfor %}
{%- endmacro %}

{% macro set_sql_header(config) %}{{ config(sql_header=caller()) }}{% endmacro %}

{# Tests #}

{% macro default__get_where_subquery(relation) %}
  {% set condition = config.get('where') %}
  {{ return('(select * from ' ~ relation ~ ' where ' ~ condition ~ '\n) dbt_subquery' if condition else relation) }}
{% endmacro %}

{% macro default__test_not_null(model, column_name) %}select * from {{ model }} where {{ column_name }} is null{% endmacro %}

{% macro default__test_unique(model, column_name) -%}
  select {{ column_name }} as unique_field, count(*) as n_records from {{ model }}
  where {{ column_name }} is not null group by 1 having count(*) > 1
{%- endmacro %}

{% macro default__test_accepted_values(model, column_name, values, quote=true) -%}
  {% set mark = "'" if quote else '' -%}
  select {{ column_name }} as value_field, count(*) as n_records from {{ model }}
  where {{ column_name }} not in ({{ mark }}{{ values | join(mark ~ ', ' ~ mark) }}{{ mark }}) group by 1
{%- endmacro %}

{% macro default__test_relationships(model, column_name, to, field) -%}
  select * from (select *, {{ column_name }} as from_field from {{ model }}) as child
  where from_field is not null
    and not exists (select 1 from (select {{ field }} as to_field from {{ to }}) as parent where to_field = child.from_field)
{%- endmacro %}

{# Types #}

{% macro default__type_string() %}TEXT{% endmacro %}
{% macro default__type_timestamp() %}timestamp{% endmacro %}
{% macro default__type_float() %}float{% endmacro %}
{% macro default__type_numeric() %}numeric(28,6){% endmacro %}
{% macro default__type_bigint() %}bigint{% endmacro %}
{% macro default__type_int() %}integer{% endmacro %}
{% macro default__type_boolean() %}boolean{% endmacro %}
{% macro default__cast(field, type) %} cast({{ field }} as {{ type }}) {% endmacro %}
{% macro default__safe_cast(field, type) %} cast({{ field }} as {{ type }}) {% endmacro %}
{% macro default__cast_bool_to_text(field) %} cast({{ field }} as text) {% endmacro %}

{# Text #}

{% macro default__concat(fields) %}{{ fields | join(' || ') }}{% endmacro %}
{% macro default__hash(field) %}md5(cast({{ field }} as text)){% endmacro %}
{% macro default__length(expression) %} length({{ expression }}) {% endmacro %}
{% macro default__position(substring_text, string_text) %} position({{ substring_text }} in {{ string_text }}) {% endmacro %}
{% macro default__replace(field, old_chars, new_chars) %} replace({{ field }}, {{ old_chars }}, {{ new_chars }}) {% endmacro %}
{% macro default__right(string_text, length_expression) %} right({{ string_text }}, {{ length_expression }}) {% endmacro %}
{% macro default__string_literal(value) %}'{{ value }}'{% endmacro %}
{% macro default__escape_single_quotes(expression) %}{{ expression | replace("'", "''") }}{% endmacro %}

{% macro default__split_part(string_text, delimiter_text, part_number) %}
  split_part({{ string_text }}, {{ delimiter_text }}, {{ part_number }})
{% endmacro %}

{# A part that is not there is null in DuckDB, and empty in PostgreSQL. #}
{% macro duckdb__split_part(string_text, delimiter_text, part_number) %}
  (string_split({{ string_text }}, {{ delimiter_text }}))[{{ part_number }}]
{% endmacro %}

{# Sets, aggregates and lists #}

{% macro default__except() %} except {% endmacro %}
{% macro default__intersect() %} intersect {% endmacro %}
{% macro default__equals(expr1, expr2) %}({{ expr1 }} = {{ expr2 }}){% endmacro %}
{% macro default__any_value(expression) %}min({{ expression }}){% endmacro %}
{% macro duckdb__any_value(expression) %}first({{ expression }}){% endmacro %}
{% macro default__bool_or(expression) %}bool_or({{ expression }}){% endmacro %}
{% macro default__array_append(array, new_element) %}array_append({{ array }}, {{ new_element }}){% endmacro %}
{% macro default__array_concat(array_1, array_2) %}array_cat({{ array_1 }}, {{ array_2 }}){% endmacro %}

{% macro default__array_construct(inputs=[], data_type='integer') -%}
  array[{{ inputs | join(', ') }}]{{ '' if inputs else '::' ~ data_type ~ '[]' }}
{%- endmacro %}

{% macro default__listagg(measure, delimiter_text="','", order_by_clause=none, limit_num=none) -%}
  {% if limit_num -%}
    array_to_string((array_agg({{ measure }} {{ order_by_clause or '' }}))[1:{{ limit_num }}], {{ delimiter_text }})
  {%- else -%}
    string_agg({{ measure }}, {{ delimiter_text }} {{ order_by_clause or '' }})
  {%- endif %}
{%- endmacro %}

{% macro default__generate_series(upper_bound) %}
  select generated_number from generate_series(1, {{ upper_bound }}) as numbers (generated_number)
{% endmacro %}

{# Dates #}

{% macro default__current_timestamp() %}now(){% endmacro %}
{% macro default__current_timestamp_backcompat() %}cast(now() as timestamp){% endmacro %}
{% macro default__current_timestamp_in_utc_backcompat() %}cast(now() as timestamp){% endmacro %}
{% macro default__date(year, month, day) %}make_date({{ year }}, {{ month }}, {{ day }}){% endmacro %}
{% macro default__date_trunc(datepart, date) %}date_trunc('{{ datepart }}', {{ date }}){% endmacro %}

{% macro default__dateadd(datepart, interval, from_date_or_timestamp) %}
  {% set step = '3 month' if datepart | lower == 'quarter' else '1 ' ~ datepart %}
  ({{ from_date_or_timestamp }} + interval '{{ step }}' * ({{ interval }}))
{% endmacro %}

{% macro duckdb__dateadd(datepart, interval, from_date_or_timestamp) %}
  {{ dbt.default__dateadd(datepart, 'cast(' ~ interval ~ ' as bigint)', from_date_or_timestamp) }}
{% endmacro %}

{# How many boundaries of the part lie between two times. A week starts on Sunday. #}
{% macro default__datediff(first_date, second_date, datepart) %}
  {% set part, ends = datepart | lower, [] %}
  {% for end in (second_date, first_date) %}
    {% set at = 'cast(' ~ end ~ ' as timestamp)' %}
    {% set days = "(cast(%s as date) - date '1970-01-04')" % at %}
    {% set seconds = {'hour': 3600, 'minute': 60, 'second': 1, 'millisecond': 0.001, 'microsecond': '0.000001'} %}
    {% set months = {'year': 12, 'quarter': 3, 'month': 1} %}
    {% if part in months %}
      {% do ends.append("floor((date_part('year', %s) * 12 + date_part('month', %s) - 1) / %s)" % (at, at, months[part])) %}
    {% elif part in seconds %}
      {% do ends.append('floor(extract(epoch from %s) / %s)' % (at, seconds[part])) %}
    {% elif part in ('day', 'week') %}
      {% do ends.append(days if part == 'day' else 'floor(%s / 7.0)' % days) %}
    {% else %}
      {{ exceptions.raise_compiler_error('datediff cannot count in ' ~ datepart) }}
    {% endif %}
  {% endfor %}
  cast({{ ends | join(' - ') }} as {{ 'integer' if part in ('day', 'week') or target.type == 'duckdb' else 'double precision' }})
{% endmacro %}

{% macro duckdb__datediff(first_date, second_date, datepart) %}
  {% if datepart == 'week' %}{{ return(dbt.default__datediff(first_date, second_date, datepart)) }}{% endif %}
  date_diff('{{ datepart }}', cast({{ first_date }} as timestamp), cast({{ second_date }} as timestamp))
{% endmacro %}

{% macro default_last_day(date, datepart) -%}
  cast({{ dbt.dateadd('day', -1, dbt.dateadd(datepart, 1, dbt.date_trunc(datepart, date))) }} as date)
{%- endmacro %}

{% macro default__last_day(date, datepart) %}{{ dbt.default_last_day(date, datepart) }}{% endmacro %}

{% macro default__get_intervals_between(start_date, end_date, datepart) %}
  {{ return(run_query('select ' ~ dbt.datediff(start_date, end_date, datepart))[0][0] | int if execute else 1) }}
{% endmacro %}

{% macro default__date_spine(datepart, start_date, end_date) %}
  select * from (
    select {{ dbt.dateadd(datepart, 'generated_number - 1', start_date) }} as date_{{ datepart }}
    from ({{ dbt.generate_series(dbt.get_intervals_between(start_date, end_date, datepart)) }}) as steps
  ) as periods
  where date_{{ datepart }} <= {{ end_date }}
{% endmacro %}

{% macro default__get_powers_of_two(upper_bound) %}
  {% for power in range(1, 64) if upper_bound <= 2 ** power %}{{ return(power) }}{% endfor %}
{% endmacro %}
