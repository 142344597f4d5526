billing:
  target: prod
  outputs:
    prod:
      type: duckdb
      # From this folder, in the demo's home.
      path: ../warehouses/billing.duckdb
      schema: analytics
      threads: 1
