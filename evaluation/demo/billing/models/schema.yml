sources:
  - name: ledger
    database: billing
    schema: raw
    tables:
      - name: booked_orders
        description: The orders of each closed month. Finance corrects single orders by script.
        config:
          meta: {owner: data-platform}
        columns:
          - name: amount
            data_tests:
              - within:
                  name: amount_in_range
                  arguments: {lowest: 0, highest: 1000}

models:
  - name: stg_booked_orders
    description: Booked orders, without the shop's own test orders.
    config:
      meta: {owner: analytics-engineering}
  - name: monthly_revenue
    description: Revenue for each region and month.
    config:
      meta: {owner: analytics-engineering}
    columns:
      - name: revenue
        data_tests:
          - at_most:
              name: revenue_is_plausible
              arguments: {ceiling: 300 * orders}
  - name: orders_by_channel
    description: How many orders each sales channel brought.
    config:
      meta: {owner: growth}
