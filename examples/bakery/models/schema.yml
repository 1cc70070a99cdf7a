models:
  - name: sales
    description: One row for each line of a receipt.
    columns:
      - name: id
        data_tests: [unique]
      - name: amount
        data_tests: [not_null]
