"""One package a platform. A platform's objects never leave its package."""

PLATFORMS = {
    "discord": "neural_bridge.transports.discord.transport:DiscordTransport",
    "telegram": "neural_bridge.transports.telegram.transport:TelegramTransport",
}
"""By name, so that a platform's library is imported only if one of its bots has a token."""
