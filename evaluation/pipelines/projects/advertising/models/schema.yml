sources:
  - name: raw
    tables:
      - name: advertisers
      - name: campaigns
      - name: contracts
      - name: search_stats
      - name: social_stats
      - name: visitors
      - name: blocked_visitors
      - name: conversions

models:
  - name: campaign_directory
    columns:
      - {name: campaign_id, data_tests: [unique]}
  - name: ad_spend
    columns:
      - {name: stat_key, data_tests: [unique]}
      - {name: date_day, data_tests: [not_null]}
  - name: conversion_log
    columns:
      - name: campaign_id
        data_tests:
          - relationships: {arguments: {to: "ref('campaign_directory')", field: campaign_id}, config: {severity: warn}}
