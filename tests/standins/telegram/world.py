"""What exists on the stand-in, as a test reads it."""

import asyncio
import itertools
import re
import secrets
import time
from dataclasses import dataclass, field

RECENTLY = 2  # Seconds between two polls in which a bot still counts as online.
# Telegram links a bare domain too, and previews it.
URL = re.compile(
    r"https?://[^\s<>]+|(?<![\w@./-])(?:[a-z0-9-]+\.)+(?:com|org|net|io|dev|ai|me)\b(?:/\S*)?", re.IGNORECASE
)


def units(text):
    return len(text.encode("utf-16-le")) // 2


@dataclass(eq=False)
class User:
    name: str
    id: int


class Bot(User):
    def __init__(self, name, id):
        super().__init__(name, id)
        self.token = f"{id}:dummy-{secrets.token_hex(15)[:29]}"
        self.username = re.sub(r"\W", "_", name) + "_bot"
        self.revoked = False
        self.privacy = False
        self.conflict = False
        self.webhook = ""
        self.polls = 0
        self.commands = []
        self.pending = []  # Updates as JSON, until a higher offset confirms them.
        self.allowed_updates = []  # Empty means the default kinds.
        self.files = {}  # By file_id.
        self.downloads = {}  # By file_path, once getFile has given it out.
        self.next_update_id = 500_000  # The same for every bot: ids are unique only within one.
        self.poll = None
        self.polled_at = None

    @property
    def online(self):
        if self.poll and self.poll.request.transport is not None:
            return True
        return self.polled_at is not None and time.monotonic() - self.polled_at < RECENTLY

    def deliver(self, kind, payload):
        if self.allowed_updates and kind not in self.allowed_updates:
            return
        self.pending.append({"update_id": self.next_update_id, kind: payload})
        self.next_update_id += 1
        self.wake()

    def wake(self):
        if self.poll:
            self.poll.woken.set()


class Poll:
    def __init__(self, request):
        self.request = request
        self.woken = asyncio.Event()


@dataclass(eq=False)
class Chat:
    id: int
    type: str  # private, group or supergroup
    name: str
    bot: Bot | None = field(default=None, repr=False)  # The two sides of a private chat.
    user: User | None = field(default=None, repr=False)
    messages: list = field(default_factory=list, repr=False)
    typing: list = field(default_factory=list, repr=False)  # (time.monotonic(), bot name)

    def __post_init__(self):
        self.ids = itertools.count(1)
        self.budgets = {}  # By bot name.
        self.topics = {}  # By id.
        self.became = None  # The supergroup that has taken its place.

    def find(self, bot, id):
        return next((message for message in self.messages if message.id_for(bot) == id), None)


@dataclass(frozen=True)
class Button:
    label: str
    data: str | None
    url: str | None = None


@dataclass(eq=False)
class File:
    kind: str  # photo, document or voice
    name: str
    data: bytes = field(repr=False)
    unique_id: str = field(default_factory=lambda: secrets.token_hex(8))


class Message:
    def __init__(self, chat, user, file=None, reply_to=None):
        self.id = next(chat.ids)  # In a basic group no bot knows it by this id: see `id_for`.
        self.chat = chat
        self.user = user
        self.file = file
        self.reply_to = reply_to
        self.date = int(time.time())
        self.quote = self.album = self.topic = None
        self.forwarded = self.via_bot = self.deleted = self.unfurled = self.silent = self.anonymous = False
        self.content = ""
        self.entities = []
        self.versions = []
        self.keyboard = []  # Rows, as JSON.
        self.reactions = []

    def __repr__(self):
        return f"<Message {self.id} by {self.author}: {self.content[:60]!r}>"

    @property
    def author(self):
        return self.user.name

    @property
    def buttons(self):
        keys = itertools.chain.from_iterable(self.keyboard)
        return [Button(key["text"], key.get("callback_data"), key.get("url")) for key in keys]

    @property
    def files(self):
        return {self.file.name: self.file.data} if self.file else {}

    @property
    def is_voice(self):
        return bool(self.file) and self.file.kind == "voice"

    def id_for(self, bot):
        """The id by which that bot knows it, or None if it cannot."""
        if self.chat.type != "group":
            return self.id
        if isinstance(self.user, Bot) and self.user is not bot:
            return None
        return self.id + 10_000 * (bot.id % 1000)

    def write(self, content, entities, previews=False):
        self.content, self.entities = content, entities
        self.versions.append((time.monotonic(), content))
        if previews and (URL.search(content) or any(each["type"] == "text_link" for each in entities)):
            self.unfurled = True


@dataclass(eq=False)
class Tap:
    id: str
    bot: Bot
    at: float = field(default_factory=time.monotonic)
    acknowledged: float | None = None  # Seconds after the press.
    private: list = field(default_factory=list)
