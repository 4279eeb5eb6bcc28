# Neural Bridge. Every key is optional: remove the "# " before the ones you need, then restart.

# owner:
#   name: Your name
#   timezone: America/Denver          # default: this machine's

# discord:
#   owner_ids: [123456789012345678]   # only these people are obeyed; required for Discord
#   guild_id: 234567890123456789      # listen in this server only

# telegram:
#   owner_ids: [12345678]             # required for Telegram

# github:
#   repos: [owner/name]               # the first is the default; no other is touched

# turn_budget: 5                      # handoffs in a row before the team waits for you

# agents:
#   luna: {model: sonnet}             # overrides a charter's front matter
