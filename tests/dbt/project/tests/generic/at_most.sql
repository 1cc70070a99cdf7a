{% test at_most(model, column_name, limit_value) %}
  {{ config(severity='warn') }}
  select * from {{ model }} where {{ column_name }} > {{ limit_value }}
{% endtest %}
