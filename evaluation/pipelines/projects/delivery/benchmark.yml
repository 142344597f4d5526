hourly: true
weekdays: [0.85, 0.85, 0.9, 1.0, 1.2, 1.25, 1.1]
holiday: 0.6

sources:
  zones: {role: lookup, key: zone_id}
  stores: {role: lookup, key: store_id, amounts: [commission_rate]}
  pay_bands: {role: lookup, key: band_id, amounts: [base_pay]}
  couriers: {role: lookup, key: courier_id}
  customers: {role: entities, key: customer_id}
  orders:
    role: events
    key: order_id
    time: placed_at
    amounts: [subtotal, delivery_fee]
    references: [store_id, customer_id]
    segments: [channel]
    categories: {status: {delivered: completed}}
  partner_orders:
    role: events
    key: partner_order_id
    time: ordered_at
    amounts: [total_cents]
    references: [store_id]
    segments: [partner]
    categories: {state: {COMPLETED: FULFILLED}}
  trips:
    role: events
    key: trip_id
    time: started_at
    amounts: [distance_km, tip]
    references: [order_id, courier_id]
    segments: [vehicle]
    categories: {vehicle: {car: automobile}}
  app_sessions:
    role: events
    key: session_id
    time: started_at
    amounts: [screens]
    segments: [platform, traffic_source]
    categories: {traffic_source: {paid: cpc, bot: crawler}}

incremental_days: {fct_app_orders: ordered_at, fct_sessions: started_at}

marts:
  city_sales_daily: {day: order_date, by: [city], totals: [orders, gross_bookings, net_revenue]}
  hourly_demand: {day: order_hour, totals: [orders, delivered_orders, basket_value]}
  courier_costs_daily: {day: trip_date, totals: [trips, payout, distance_km], ratios: [pay_per_trip]}
  unit_economics: {day: order_date, totals: [net_revenue, delivery_cost], ratios: [average_order_value]}
  funnel_daily: {day: activity_date, totals: [sessions, screens, marketing_sessions], ratios: [conversion_rate]}
  member_sales_daily: {day: order_date, by: [membership], totals: [buyers, basket_value]}
  store_ranking: {by: [store_id], totals: [orders, net_revenue]}

new_categories:
  - {source: orders, column: channel, old: web, new: kiosk}
  - {source: partner_orders, column: partner, old: foodhub, new: dinedash}
  - {source: app_sessions, column: platform, old: ios, new: ipados}

edits:
  narrowed_filter:
    - {model: fct_sales, old: "('placed', 'delivered')", new: "('placed', 'delivered') and s.vertical = 'restaurant'"}
    - {model: stg_app_sessions, old: "<> 'bot'", new: "<> 'bot' and screens > 3"}
    - {model: member_sales_daily, old: "<> 'cancelled'", new: "<> 'cancelled' and o.promo_code is null"}
  join_fan_out:
    - {model: fct_trips, old: " and trips.distance_km < bands.to_km", new: ""}
    - {model: dim_stores, old: z.zone_id = s.zone_id, new: z.zone_id % 6 = s.zone_id % 6}
  left_to_inner:
    - {model: fct_app_orders, old: left join promotions, new: inner join promotions}
    - {model: unit_economics, old: left join, new: inner join}
  changed_arithmetic:
    - {model: fct_sales, old: o.subtotal + o.delivery_fee - o.discount, new: o.subtotal - o.delivery_fee - o.discount}
    - {model: stg_partner_orders, old: total_cents / 100.0, new: total_cents / 1000.0}
    - {model: courier_costs_daily, old: courier_pay + tip, new: courier_pay + 2 * tip}
  dropped_union_branch:
    - {model: int_all_orders, old: "\nunion all\nselect * from partners", new: ""}
  changed_case:
    - {model: fct_trips, old: "= 'car' then 2.5", new: "= 'van' then 2.5"}
    - {model: stg_partner_orders, old: "when 'COMPLETED'", new: "when 'COMPLETE'"}
    - {model: funnel_daily, old: "in ('paid', 'push')", new: "= 'paid'"}
  harmless_edit:
    - {model: fct_sales, old: "join {{", new: "inner join {{"}
    - {model: dim_stores, old: "z.zone_name, z.city", new: "z.zone_id, z.zone_name, z.city"}
    - {model: stg_partner_orders, old: "else 'unknown'", new: "when 'EXPIRED' then 'cancelled' else 'unknown'"}
    - {model: hourly_demand, old: group by 1, new: group by order_hour}
    - {model: fct_trips, old: "= 'gold' then", new: "in ('gold', 'platinum') then"}
