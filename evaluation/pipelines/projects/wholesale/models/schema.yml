sources:
  - name: raw
    tables:
      - name: orders
      - name: lineitem
      - name: customer
      - name: part
      - name: partsupp
      - name: supplier
      - name: nation
      - name: region

models:
  - name: stg_orders
    columns:
      - {name: order_key, data_tests: [unique, not_null]}
  - name: dim_customers
    columns:
      - {name: customer_key, data_tests: [unique]}
  - name: fct_orders
    columns:
      - name: customer_key
        data_tests:
          - relationships: {arguments: {to: "ref('dim_customers')", field: customer_key}}
  - name: fct_order_lines
    columns:
      - {name: net_sales, data_tests: [not_null]}
      - name: freight
        data_tests:
          - accepted_values: {arguments: {values: [air, land, other]}}
