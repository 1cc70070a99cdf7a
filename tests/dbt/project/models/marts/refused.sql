select id, nullif(status, 'void') as status from {{ ref('bookings') }}
