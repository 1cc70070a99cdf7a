{{ config(incremental_strategy='append') }}
select id, seats from {{ ref('bookings') }}
{% if is_incremental() %}where id >= (select max(id) from {{ this }}){% endif %}
