# A source brings rows in, and its schema is a contract. To see a bad write held, empty an
# `amount` in data/orders.csv, then `puppi run`.
sources:
  - key: raw/order
    file: data/orders.csv
    schema: { id: integer, customer: string, amount: float, note: string|null }
