delivery:
  target: local
  outputs:
    local:
      type: duckdb
      path: delivery.duckdb
      threads: 1
