sources:
  - name: harbour
    schema: main_raw
    tables:
      - name: route_list
        identifier: routes
        columns:
          - { name: code, data_tests: [unique] }
  - name: tills
    meta: { external_location: "data/{name}.csv" }
    tables:
      - name: sales
        config:
          loaded_at_field: at_time
          freshness: { error_after: { count: 400, period: day } }
      - name: crew
