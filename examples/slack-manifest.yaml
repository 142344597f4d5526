# Create an app from this at https://api.slack.com/apps; see docs/integrations/slack.md.
# Put your HEADWATER_URL in both addresses. For Socket Mode, delete them and set socket_mode_enabled to true.
display_information:
  name: Headwater
  description: Data incidents, their causes and their approvals.
features:
  bot_user:
    display_name: headwater
    always_online: true
  slash_commands:
    - command: /headwater
      url: https://headwater.example.com/hooks/slack/commands/
      description: Find the cause of a problem in a data asset
      usage_hint: ASSET [COLUMN] | status | link | help
      should_escape: false
oauth_config:
  scopes:
    bot:
      - chat:write
      - commands
      # To name the account that is being linked, and to tell that it is one of yours.
      - users:read
      # To find its own message when Slack's answer to a post was lost.
      - channels:read
      - groups:read
      - channels:history
      - groups:history
settings:
  interactivity:
    is_enabled: true
    request_url: https://headwater.example.com/hooks/slack/actions/
  socket_mode_enabled: false
  org_deploy_enabled: false
  token_rotation_enabled: false
