{{ config(unique_key='id', on_schema_change='fail') }}
select id, code, seats, status{{ ', seats * 2 as doubled' if var('wide', false) }} from {{ ref('bookings') }}
