select cast(price as varchar) as spelt, price = 19.99 as is_same, price * 100 as cents from {{ ref('from_files') }}
