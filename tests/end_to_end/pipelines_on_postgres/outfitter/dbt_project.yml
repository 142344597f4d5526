name: outfitter
profile: outfitter

flags:
  send_anonymous_usage_stats: false

vars:
  large_order: 250

models:
  outfitter:
    staging:
      +materialized: view
      +schema: staging
    intermediate:
      +materialized: view
      +schema: intermediate
    marts:
      +materialized: table
