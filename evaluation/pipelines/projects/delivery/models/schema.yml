sources:
  - name: raw
    tables:
      - name: zones
      - name: stores
      - name: pay_bands
      - name: promotions
      - name: couriers
      - name: customers
      - name: orders
      - name: partner_orders
      - name: trips
      - name: app_sessions

models:
  - name: stg_orders
    columns:
      - {name: order_id, data_tests: [not_null]}
      - name: status
        data_tests:
          - accepted_values: {arguments: {values: [placed, delivered, cancelled]}}
  - name: dim_stores
    columns:
      - {name: store_id, data_tests: [unique, not_null]}
  - name: fct_app_orders
    columns:
      - name: customer_id
        data_tests:
          - relationships: {arguments: {to: "ref('dim_customers')", field: customer_id}}
  - name: fct_sales
    columns:
      - {name: order_id, data_tests: [unique]}
  - name: fct_trips
    columns:
      - {name: trip_id, data_tests: [unique]}
