select code, upper(port) as port from {{ ref('ports', v=1) }}
