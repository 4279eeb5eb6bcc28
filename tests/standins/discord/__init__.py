"""A loopback Discord, gateway and REST, that real discord.py clients talk to."""

from .server import Discord
from .world import Bot, Channel, Message, Thread

__all__ = ["Bot", "Channel", "Discord", "Message", "Thread"]
