{% snapshot crew_by_time %}
  {{ config(unique_key='id', strategy='timestamp', updated_at='changed_at') }}
  select *{{ ", upper(post) as loud" if var('wide', false) }} from {{ source('tills', 'crew') }}
{% endsnapshot %}

{% snapshot crew_checked %}
  {{ config(unique_key='id', strategy='check', check_cols=['post'], hard_deletes='invalidate') }}
  select * from {{ source('tills', 'crew') }}
{% endsnapshot %}
