sources:
  - name: webshop
    database: storefront
    schema: raw
    tables:
      - name: web_orders
        description: Each day's orders, loaded after midnight UTC.
        config:
          meta: {owner: data-platform}
        columns:
          - name: id
            data_tests: [unique, not_null]
      - name: stores
        description: The stores that fill the orders.
        config:
          meta: {owner: data-platform}

models:
  - name: stg_web_orders
    description: Orders, with their amounts in euros.
    config:
      meta: {owner: analytics-engineering}
    columns:
      - name: status
        data_tests: [not_null]
  - name: stg_stores
    description: One row for each store.
    config:
      meta: {owner: analytics-engineering}
    columns:
      - name: store_id
        data_tests: [unique]
  - name: fct_sales
    description: One row for each order that counts as a sale.
    config:
      meta: {owner: analytics-engineering}
    columns:
      - name: order_id
        data_tests: [unique, not_null]
      - name: amount
        data_tests: [not_null]
  - name: daily_revenue
    description: Orders and revenue for each day.
    config:
      meta: {owner: finance-data}
    columns:
      - name: order_date
        data_tests: [unique]
      - name: revenue
        data_tests: [not_null]
