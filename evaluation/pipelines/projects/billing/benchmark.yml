weekdays: [1.1, 1.15, 1.12, 1.08, 1.0, 0.7, 0.65]
holiday: 0.5
month_end: 1.7

sources:
  accounts: {role: entities, key: account_id}
  countries: {role: lookup, key: country_code}
  plans: {role: lookup, key: plan_code, amounts: [monthly_price]}
  products: {role: lookup, key: product_code, amounts: [unit_cost]}
  fx_rates: {role: sparse, key: rate_id, amounts: [usd_rate]}
  refunds: {role: sparse, key: refund_id, amounts: [amount_cents]}
  invoices:
    role: events
    key: invoice_id
    time: issued_at
    references: [account_id]
    segments: [currency, billing_reason]
    categories: {status: {paid: settled}, billing_reason: {signup: first_invoice}, currency: {EUR: EURO}}
  invoice_lines:
    role: events
    key: line_id
    amounts: [unit_amount_cents, quantity]
    references: [invoice_id, product_code]
    segments: [line_type]
    categories: {line_type: {recurring: subscription, metered: usage}}
  payments:
    role: events
    key: payment_id
    time: received_at
    amounts: [amount_cents]
    segments: [method]
    categories: {status: {succeeded: captured}, method: {ach: us_bank_account}}
  usage_events:
    role: events
    key: event_id
    time: occurred_at
    amounts: [units]
    references: [account_id]
    segments: [meter]
    categories: {meter: {api_calls: api_requests, storage_gb: storage}}

incremental_days: {fct_payments: payment_date, fct_usage: usage_date}

marts:
  daily_billings: {day: invoice_date, by: [region], totals: [invoices, billed_usd, recurring_usd, margin_usd]}
  daily_cash: {day: movement_date, totals: [net_cash, collected]}
  daily_usage: {day: usage_date, by: [meter], totals: [units, rated_usd]}
  payment_health: {day: payment_date, totals: [attempts, bank_volume], ratios: [success_rate]}
  billings_by_tier: {day: invoice_date, by: [tier], totals: [billed_usd, new_business_usd]}
  company_scorecard: {day: report_date, totals: [billed_usd, net_cash, usage_usd], ratios: [average_invoice_usd, billed_7d_usd]}
  account_value: {by: [account_id], totals: [lifetime_usd]}
  mrr_by_region: {by: [region], totals: [mrr_usd]}

new_categories:
  - {source: payments, column: method, old: card, new: wallet}
  - {source: invoices, column: billing_reason, old: renewal, new: reactivation}

edits:
  narrowed_filter:
    - {model: fct_invoices, old: "in ('open', 'paid')", new: "in ('open', 'paid') and billing_reason <> 'overage'"}
    - {model: stg_invoice_lines, old: quantity <> 0, new: quantity > 1}
    - {model: dim_accounts, old: not accounts.is_test, new: "not accounts.is_test and accounts.plan_code <> 'starter'"}
    - {model: stg_usage_events, old: "<> 'heartbeat'", new: "not in ('heartbeat', 'storage_gb')"}
  join_fan_out:
    - {model: fct_invoices, old: "invoices.currency = rates.currency and ", new: ""}
    - {model: billings_by_tier, old: "\n    and invoices.issued_at >= periods.valid_from\n    and invoices.issued_at < periods.valid_to", new: ""}
    - model: fct_invoices
      old: "    left join totals"
      new: "    left join {{ ref('stg_payments') }} as payments on invoices.invoice_id = payments.invoice_id\n    left join totals"
  left_to_inner:
    - {model: payment_health, old: left join refunds, new: inner join refunds}
  changed_arithmetic:
    - {model: int_priced_lines, old: (1 - lines.discount_rate), new: (1 + lines.discount_rate)}
    - {model: fct_invoices, old: totals.net_amount * rates.usd_rate, new: totals.net_amount / rates.usd_rate}
    - {model: stg_invoice_lines, old: discount_percent / 100.0, new: discount_percent / 10.0}
    - {model: int_cash_movements, old: "'refund', -amount", new: "'refund', amount"}
  dropped_union_branch:
    - model: int_cash_movements
      old: "    union all\n    select cast(refunded_at as date), 'refund', -amount from {{ ref('stg_refunds') }}\n"
      new: ""
  changed_case:
    - {model: int_invoice_totals, old: "in ('recurring', 'metered')", new: "= 'recurring'"}
    - {model: fct_usage, old: "when 'storage_gb' then 0.05 ", new: ""}
    - {model: payment_health, old: "('ach', 'sepa', 'wire')", new: "('ach', 'wire')"}
  harmless_edit:
    - {model: fct_invoices, old: "in ('open', 'paid')", new: "in ('paid', 'open', 'uncollectible')"}
    - {model: dim_accounts, old: "        countries.region,\n", new: "        countries.region,\n        countries.country_name,\n"}
    - {model: stg_payments, old: copy_number = 1, new: copy_number < 2}
    - {model: int_priced_lines, old: lines.quantity * lines.unit_amount, new: lines.unit_amount * lines.quantity}
    - {model: stg_usage_events, old: "where meter <> 'heartbeat'", new: "-- Heartbeats are not billed.\nwhere meter not in ('heartbeat')"}
