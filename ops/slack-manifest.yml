display_information:
  name: ReproRelay
  description: Reruns a paper's repository and judges its published numbers.
features:
  bot_user:
    display_name: relay
oauth_config:
  scopes:
    bot: [app_mentions:read, channels:history, groups:history, chat:write, files:read, files:write]
settings:
  socket_mode_enabled: true
  event_subscriptions:
    bot_events: [app_mention, message.channels, message.groups]
