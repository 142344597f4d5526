"""Environment switches that turn off vendors' telemetry and update checks."""

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "DATAHUB_TELEMETRY_ENABLED": "false",
    "DATAHUB_SKIP_CONFIG": "true",
    "SENTRY_DSN": "",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "FASTMCP_SHOW_SERVER_BANNER": "false",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # Its driver would ask the clouds' metadata addresses where it runs, and tell Snowflake.
    "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
}
