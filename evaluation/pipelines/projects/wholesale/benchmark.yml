tpch: true

sources:
  nation: {role: lookup, key: n_nationkey}
  region: {role: lookup, key: r_regionkey}
  part: {role: lookup, key: p_partkey}
  partsupp: {role: lookup, key: ps_partkey * 10000 + ps_suppkey, amounts: [ps_supplycost]}
  customer: {role: entities, key: c_custkey}
  orders:
    role: events
    key: o_orderkey
    date: o_orderdate
    amounts: [o_totalprice]
    references: [o_custkey]
    segments: [o_orderpriority]
    categories: {o_orderpriority: {1-URGENT: 1-CRITICAL}}
  lineitem:
    role: events
    key: l_orderkey * 10 + l_linenumber
    amounts: [l_extendedprice, l_quantity]
    references: [l_partkey, l_suppkey]
    segments: [l_shipmode, l_shipinstruct]
    categories: {l_shipmode: {REG AIR: AIR FREIGHT, TRUCK: ROAD}}

incremental_days: {fct_orders: order_date, fct_order_lines: order_date}

marts:
  regional_sales: {day: order_date, by: [region], totals: [net_sales, units]}
  order_intake: {day: order_date, totals: [orders, booked, rush_booked], ratios: [average_order]}
  freight_mix: {day: order_date, totals: [air_net_sales, land_net_sales]}
  gross_profit: {day: entry_date, totals: [gross_profit, sales], ratios: [margin_rate]}
  manufacturer_sales: {day: order_date, by: [manufacturer], totals: [net_sales]}
  supplier_spend: {by: [region], totals: [net_sales]}

new_categories:
  - {source: lineitem, column: l_shipmode, old: SHIP, new: BARGE}
  - {source: orders, column: o_orderpriority, old: 5-LOW, new: 6-DEFERRED}

edits:
  narrowed_filter:
    - {model: dim_parts, old: retail_price > 0, new: retail_price > 1200}
    - {model: stg_line_items, old: "    from source\n", new: "    from source\n    where l_discount > 0.01\n"}
  join_fan_out:
    - {model: int_ledger_entries, old: " and lines.supplier_key = costs.supplier_key", new: ""}
    - {model: dim_suppliers, old: "\nwhere suppliers.dbt_valid_to is null", new: ""}
  left_to_inner:
    - {model: order_intake, old: left join, new: inner join}
  changed_arithmetic:
    - {model: int_order_lines, old: "'lines.discount') }}", new: "'lines.discount') }} * (1 + 4 * lines.tax_rate)"}
    - {model: int_ledger_entries, old: -lines.quantity * costs.supply_cost, new: -costs.supply_cost}
  dropped_union_branch:
    - model: int_ledger_entries
      old: "select order_date as entry_date, 'sales' as account, net_sales as amount\nfrom {{ ref('fct_order_lines') }}\nunion all\nselect lines.order_date, 'cost_of_goods', -lines.quantity * costs.supply_cost"
      new: "select lines.order_date as entry_date, 'cost_of_goods' as account, -lines.quantity * costs.supply_cost as amount"
  changed_case:
    - {model: int_order_lines, old: "in ('AIR', 'REG AIR')", new: "= 'AIR'"}
    - {model: order_intake, old: "('1-URGENT', '2-HIGH')", new: "('1-URGENT', '2-HIGH', '3-MEDIUM')"}
  harmless_edit:
    - {model: dim_parts, old: retail_price > 0, new: retail_price >= 1}
    - {model: int_order_lines, old: "('TRUCK', 'RAIL', 'MAIL')", new: "('MAIL', 'RAIL', 'TRUCK', 'COURIER')"}
    - {model: stg_orders, old: "o_clerk as clerk", new: "lower(o_clerk) as clerk"}
    - {model: dim_customers, old: "customers.market_segment,", new: "customers.customer_name, customers.market_segment,"}
