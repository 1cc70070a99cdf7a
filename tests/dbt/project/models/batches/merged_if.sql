{{ config(unique_key='id', incremental_strategy='merge', incremental_predicates=['DBT_INTERNAL_DEST.seats > 1']) }}
select id, code, seats, status from {{ ref('bookings') }}
