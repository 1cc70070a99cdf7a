select receipts.id, receipts.day, receipts.product, {{ with_vat('quantity * cents') }} as amount
from {{ ref('receipts') }}
left join {{ ref('products') }} on products.name = receipts.product
