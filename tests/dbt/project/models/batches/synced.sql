{{ config(unique_key='id', on_schema_change='sync_all_columns') }}
select id, {{ 'status' if var('wide', false) else 'seats' }} from {{ ref('bookings') }}
{% if is_incremental() %}where id > 2{% endif %}
