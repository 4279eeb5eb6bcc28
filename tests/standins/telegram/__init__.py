"""A loopback Bot API that real python-telegram-bot clients talk to."""

from .server import Telegram
from .world import Bot, Button, Chat, Message, Tap

__all__ = ["Bot", "Button", "Chat", "Message", "Tap", "Telegram"]
