sources:
  - name: shop
    schema: raw
    tables:
      - name: customers
      - name: products
      - name: order_items
      - name: shipment_events
      - name: orders
        config: &loaded_hourly
          loaded_at_field: _loaded_at
          freshness:
            error_after: {count: 24, period: hour}
      - name: payments
        config: *loaded_hourly
