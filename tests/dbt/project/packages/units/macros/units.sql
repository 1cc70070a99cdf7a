{% macro label(name) %}{{ return(adapter.dispatch('label', 'units')(name)) }}{% endmacro %}

{% macro default__label(name) %}'{{ name }}'{% endmacro %}

{% test has_columns(model, names) %}
  {% set found = adapter.get_columns_in_relation(model) | map(attribute='name') | list %}
  select * from {{ model }} where {{ set(found) != set(names) }}
{% endtest %}
