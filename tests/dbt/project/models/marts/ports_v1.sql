select code, port from {{ ref('routes') }}
