models:
  - name: bookings
    description: "{{ doc('bookings') }}"
    data_tests:
      - units.has_columns: { arguments: { names: [spelt, id, code, seats, status, at_time] } }
    columns:
      - name: ID
        data_tests: [unique, not_null]
      - name: code
        data_tests:
          - relationships: { arguments: { to: "source('harbour', 'route_list')", field: code } }
          - unique: { config: { warn_if: ">0", error_if: ">5" } }
      - name: seats
        data_tests:
          - at_most: { arguments: { limit_value: 4 } }
      - name: status
        data_tests:
          - accepted_values: { arguments: { values: [paid, open] }, config: { severity: warn } }
          - accepted_values: { name: known_when_live, arguments: { values: [paid, open] }, config: { where: "status <> 'void'" } }
  - name: by_route
    config: { contract: { enforced: true }, meta: { puppi: { checks: { volume: { min: 1 } } } } }
    columns:
      - { name: code, data_type: varchar, constraints: [{ type: not_null }] }
      - { name: seats, data_type: integer, constraints: [{ type: check, expression: seats > 0 }] }
      - { name: fare, data_type: "numeric(6, 2)" }
  - name: refused
    columns:
      - { name: status, data_tests: [not_null] }
  - name: appended
    columns:
      - name: id
        data_tests:
          - unique: { config: { severity: warn } }
  - name: ports
    latest_version: 2
    versions: [{ v: 1 }, { v: 2 }]

unit_tests:
  - name: seats_add_up
    model: by_route
    given:
      - input: ref('bookings')
        rows: [{ code: "007", seats: 2 }, { code: "007", seats: 3 }]
      - input: source('harbour', 'route_list')
        rows: [{ code: "007", fare: 1.5 }]
    expect:
      rows: [{ code: "007", seats: 5, fare: 1.5 }]
  - name: only_new_bookings_are_appended
    model: appended
    overrides: { macros: { is_incremental: true } }
    given:
      - { input: "ref('bookings')", rows: [{ id: 1, seats: 1 }, { id: 3, seats: 1 }] }
      - { input: this, rows: [{ id: 2 }] }
    expect: { rows: [{ id: 3, seats: 1 }] }
