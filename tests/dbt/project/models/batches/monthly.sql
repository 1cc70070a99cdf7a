{{ config(incremental_strategy='microbatch', event_time='at_time', batch_size='month', begin=var('begin')) }}
select id, at_time, count(*) over () as in_batch from {{ ref('timed') }}
