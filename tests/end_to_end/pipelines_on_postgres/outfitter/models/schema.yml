models:
  - name: stg_customers
    columns:
      - name: customer_id
        data_tests: [unique, not_null]
  - name: stg_orders
    columns:
      - name: order_id
        data_tests: [unique, not_null]
  - name: fct_orders
    description: One row for each order that counts as a sale.
    columns:
      - name: order_id
        data_tests: [unique]
      - name: customer_id
        data_tests:
          - relationships:
              arguments: {to: ref('stg_customers'), field: customer_id}
  - name: fct_payments
    columns:
      - name: payment_id
        data_tests: [unique]
  - name: daily_payments
    columns:
      - name: collected
        data_tests:
          - at_most:
              arguments: {ceiling: 250000}
  - name: daily_revenue
    columns:
      - name: revenue
        data_tests: [not_null]
