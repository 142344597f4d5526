advertising:
  target: local
  outputs:
    local:
      type: duckdb
      path: advertising.duckdb
      threads: 1
      settings:
        TimeZone: UTC
