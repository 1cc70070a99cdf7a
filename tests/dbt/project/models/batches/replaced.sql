{{ config(unique_key='code', incremental_strategy='delete+insert') }}
select id, nullif(code, '100') as code, seats from {{ ref('bookings') }}
{% if is_incremental() %}where id > 3{% endif %}
