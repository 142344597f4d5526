name: storefront
profile: storefront

flags:
  send_anonymous_usage_stats: false

models:
  storefront:
    +materialized: table
