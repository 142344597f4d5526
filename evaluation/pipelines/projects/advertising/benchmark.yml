weekdays: [1.08, 1.06, 1.04, 1.02, 0.98, 0.88, 0.94]
holiday: 0.65
month_end: 1.4

sources:
  advertisers: {role: lookup, key: advertiser_id, amounts: [agency_fee_rate]}
  campaigns: {role: lookup, key: campaign_id}
  visitors: {role: entities, key: visitor_id}
  search_stats:
    role: events
    key: stat_date || campaign_id || device
    date: stat_date
    amounts: [cost_micros, clicks]
    references: [campaign_id]
    segments: [device]
    categories: {device: {MOBILE: HIGH_END_MOBILE}}
  social_stats:
    role: events
    key: date_start || campaign_id || placement
    date: date_start
    amounts: [spend, impressions]
    references: [campaign_id]
    segments: [placement]
    categories: {placement: {mobile: mobile_app}}
  conversions:
    role: events
    key: conversion_id
    time: converted_at
    amounts: [order_value]
    references: [campaign_id, visitor_id]
    segments: [collected_by, action]
    categories: {action: {purchase: order_completed}}

incremental_days: {ad_spend: date_day, conversion_log: date_day}

marts:
  industry_report: {day: date_day, by: [industry], totals: [spend, conversions, attributed_value]}
  campaign_performance: {day: date_day, by: [campaign_id], totals: [spend, conversions]}
  return_on_spend: {day: date_day, totals: [spend], ratios: [roas, cost_per_click]}
  device_report: {day: date_day, by: [network], totals: [impressions, clicks, handheld_spend]}
  agency_fees: {day: date_day, totals: [fees]}
  market_sales: {day: date_day, by: [market], totals: [purchases, sales]}
  advertiser_totals: {by: [advertiser_id], totals: [spend]}

new_categories:
  - {source: conversions, column: collected_by, old: pixel, new: gateway}
  - {source: search_stats, column: device, old: DESKTOP, new: CONNECTED_TV}

edits:
  narrowed_filter:
    - {model: base_social_stats, old: impressions > 0, new: impressions > 4000}
    - {model: return_on_spend, old: "<> 'awareness'", new: "= 'sales'"}
    - {model: valid_conversions, old: NOT c.is_withdrawn, new: NOT c.is_withdrawn AND c.order_value > 0}
  join_fan_out:
    - {model: agency_fees, old: " AND s.date_day BETWEEN k.first_day AND k.last_day", new: ""}
    - {model: campaign_day_spend, old: "GROUP BY date_day, campaign_id", new: "GROUP BY date_day, campaign_id, device"}
  left_to_inner:
    - {model: market_sales, old: LEFT JOIN, new: JOIN}
    - {model: campaign_performance, old: FULL OUTER JOIN, new: INNER JOIN}
  changed_arithmetic:
    - {model: base_search_stats, old: / 1000000.0, new: / 100000.0}
    - {model: agency_fees, old: s.spend * d.agency_fee_rate, new: s.spend * (1 - d.agency_fee_rate)}
  dropped_union_branch:
    - {model: all_ad_stats, old: "\nUNION ALL\nSELECT 'social' AS network, * FROM {{ ref('base_social_stats') }}", new: ""}
  changed_case:
    - {model: campaign_day_results, old: "IN ('purchase', 'subscribe')", new: "= 'purchase'"}
    - {model: device_report, old: "('mobile', 'tablet')", new: "('mobile', 'Tablet')"}
  harmless_edit:
    - {model: base_social_stats, old: impressions > 0, new: impressions >= 1}
    - {model: campaign_directory, old: "c.objective,", new: "c.network, c.objective,"}
    - {model: campaign_day_results, old: COUNT(*), new: COUNT(conversion_id)}
    - {model: valid_conversions, old: NOT c.is_withdrawn, new: c.is_withdrawn = FALSE}
