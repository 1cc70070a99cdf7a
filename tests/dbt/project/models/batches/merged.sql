{{ config(unique_key=['id', 'code'], incremental_strategy='merge', merge_exclude_columns=['seats']) }}
select id, code, seats, status from {{ ref('bookings') }}
