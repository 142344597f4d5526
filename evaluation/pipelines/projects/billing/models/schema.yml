sources:
  - name: raw
    tables:
      - name: accounts
      - name: countries
      - name: plans
      - name: products
      - name: fx_rates
      - name: invoices
      - name: invoice_lines
      - name: payments
      - name: refunds
      - name: usage_events

models:
  - name: stg_accounts
    columns:
      - {name: account_id, data_tests: [unique, not_null]}
  - name: stg_payments
    columns:
      - name: payment_status
        data_tests:
          - accepted_values: {arguments: {values: [succeeded, failed]}}
  - name: fct_invoices
    columns:
      - {name: invoice_id, data_tests: [unique, not_null]}
      - name: account_id
        data_tests:
          - relationships: {arguments: {to: "ref('dim_accounts')", field: account_id}, config: {severity: warn}}
  - name: fct_payments
    columns:
      - {name: payment_id, data_tests: [unique]}
      - {name: amount, data_tests: [not_null]}
  - name: daily_billings
    columns:
      - {name: invoice_date, data_tests: [not_null]}
  - name: account_value
    columns:
      - {name: account_id, data_tests: [unique]}
