{% macro with_vat(cents) -%}
  cast({{ cents }} * (1 + {{ var('vat') }}) / 100 as numeric(10, 2))
{%- endmacro %}
