"""A loopback Discord, gateway and REST, that real discord.py clients talk to."""

from .server import Discord
from .world import Bot, Button, Channel, Message, Role, Tap, Thread, Webhook

__all__ = ["Bot", "Button", "Channel", "Discord", "Message", "Role", "Tap", "Thread", "Webhook"]
