{{ config(enabled=var('counts_bikes')) }}
select 1 as bikes
