storefront:
  target: prod
  outputs:
    prod:
      type: duckdb
      # From the clone, in the demo's home.
      path: ../../warehouses/storefront.duckdb
      schema: analytics
      threads: 1
