billing:
  target: local
  outputs:
    local:
      type: duckdb
      path: billing.duckdb
      threads: 1
