name: bakery
profile: bakery

vars:
  vat: 0.2

models:
  bakery:
    +materialized: table
