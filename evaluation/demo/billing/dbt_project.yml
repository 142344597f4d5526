name: billing
profile: billing

flags:
  send_anonymous_usage_stats: false

models:
  billing:
    +materialized: table
