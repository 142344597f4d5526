shop:
  target: demo
  outputs:
    demo:
      type: duckdb
      # From this folder, in the demo's home.
      path: ../../warehouses/shop.duckdb
