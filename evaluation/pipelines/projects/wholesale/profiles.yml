wholesale:
  target: local
  outputs:
    local:
      type: duckdb
      path: wholesale.duckdb
      threads: 1
