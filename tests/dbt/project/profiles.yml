ferry:
  target: dev
  outputs:
    dev: { type: duckdb, path: ferry.duckdb }
    night: { type: duckdb, path: ferry.duckdb }
