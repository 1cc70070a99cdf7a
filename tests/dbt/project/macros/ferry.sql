{% macro duckdb__label(name) %}'{{ name | upper }}'{% endmacro %}

{% macro joined(separator='-') -%}
  {{ return(varargs | join(separator) ~ kwargs.get('end', '')) }}
{%- endmacro %}

{% macro bracketed() %}({{ caller() | trim }}){% endmacro %}

{% macro first_even(numbers) %}
  {% for number in numbers %}{% if number % 2 == 0: %}{{ return(number) }}{% endif %}{% endfor %}
  {{ return(none) }}
{% endmacro %}
