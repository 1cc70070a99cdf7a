name: ferry
profile: ferry
config-version: 2
flags: { send_anonymous_usage_stats: false }
vars:
  ports: [oban, mull, iona]
  counts_bikes: no
  units: { knot: 1.852 }
dispatch:
  - macro_namespace: units
    search_order: [ferry, units]
on-run-end: ["select 1"]
models:
  ferry:
    +materialized: table
    staging: { +materialized: view, +tags: [early] }
    batches: { +materialized: incremental }
seeds:
  ferry:
    +schema: raw
    routes:
      +column_types: { code: varchar, fare: "numeric(6,2)" }
