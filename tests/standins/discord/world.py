"""What Discord remembers: users, roles, channels, webhooks, messages and interactions."""

import itertools
import re
import secrets
import time
from dataclasses import dataclass, field

EPOCH_MS = 1_420_070_400_000
SUPPRESS_EMBEDS, EPHEMERAL, LOADING = 1 << 2, 1 << 6, 1 << 7
VOICE_NOTE, HAS_SNAPSHOT = 1 << 13, 1 << 14
DEFAULT, REPLY, COMMAND_RESPONSE = 0, 19, 20
MAX_FILE = 10 << 20

# What applies when a request has no allowed_mentions.
ALLOW_ALL = {"parse": ["users", "roles", "everyone"], "replied_user": True}
ALLOW_USERS = {"parse": ["users"]}  # The same, for interactions and webhooks.


class Snowflakes:
    def __init__(self):
        self._count = itertools.count(1)
        self._latest = 0.0

    def next(self, at=None):
        if at is None:
            at = self._latest = max(self._latest, time.time())
        return (int(at * 1000) - EPOCH_MS) << 22 | next(self._count)


def created_at(snowflake):
    return ((snowflake >> 22) + EPOCH_MS) / 1000


@dataclass(eq=False)
class User:
    name: str
    id: int

    @property
    def mention(self):
        return f"<@{self.id}>"


@dataclass(eq=False)
class Bot(User):
    role_id: int
    token: str
    revoked: bool = False
    content_intent: bool = True
    invited: bool = True  # Until it is, the HTTP API shows it no guild.
    application: dict = field(default_factory=dict, repr=False)  # Fields that differ from the usual.
    manage_webhooks: bool = False  # A client learns of these two when it connects.
    manage_roles: bool = False
    identifies: int = 0  # Refused ones count too.
    resumes: int = 0
    sessions: dict = field(default_factory=dict, repr=False)
    syncs: int = 0  # Accepted overwrites of its commands.
    registered: dict = field(default_factory=dict, repr=False)  # Guild id, or None for global: commands.

    @property
    def commands(self):
        """A name registered both globally and in the guild is listed twice, as in the app."""
        return [command["name"] for scope in self.registered.values() for command in scope]

    @property
    def role_mention(self):
        return f"<@&{self.role_id}>"

    @property
    def online(self):
        return any(session.connection for session in self.sessions.values())


@dataclass(eq=False)
class Role:
    name: str
    id: int
    permissions: int
    mentionable: bool

    @property
    def mention(self):
        return f"<@&{self.id}>"


@dataclass(eq=False)
class Webhook:
    """It exists for as long as its channel lists it."""

    name: str
    id: int
    token: str
    channel: "Channel"
    creator: User

    @property
    def bot(self):
        """The application that owns it. One that a person made has none."""
        return self.creator if isinstance(self.creator, Bot) else None


class Channel:
    """A guild text channel."""

    def __init__(self, id, name):
        self.id = id
        self.name = name
        self.messages = []
        self.last_message_id = None  # As on Discord, deleting that message does not move it back.
        self.typing = []
        self.webhooks = []
        self.hidden_from = set()
        self.muted = set()

    def __repr__(self):
        return f"<{type(self).__name__} {self.name}>"

    def shows(self, bot):
        return bot.name not in self.hidden_from

    def mutes(self, bot):
        return bot.name in self.muted

    def find(self, message_id):
        return next((message for message in reversed(self.messages) if message.id == message_id), None)


class Thread(Channel):
    """A public thread. Whatever hides or mutes its parent does the same to it."""

    def __init__(self, id, name, parent, on_change):
        super().__init__(id, name)
        self.parent = parent
        self.archive_changed_at = time.time()
        self._archived = False
        self._on_change = on_change

    @property
    def archived(self):
        return self._archived

    @archived.setter
    def archived(self, value):
        if value != self._archived:
            self._archived = value
            self.archive_changed_at = time.time()
            self._on_change(self)

    def shows(self, bot):
        return super().shows(bot) and self.parent.shows(bot)

    def mutes(self, bot):
        return super().mutes(bot) or self.parent.mutes(bot)


class DM(Channel):
    def __init__(self, id, bot, user):
        super().__init__(id, f"{user.name} and {bot.name}")
        self.bot = bot
        self.user = user

    def shows(self, bot):
        return bot is self.bot and super().shows(bot)


@dataclass(frozen=True)
class Attachment:
    id: int
    name: str
    data: bytes = field(default=b"\0", repr=False)
    duration: float | None = None  # Only a voice note has one.


@dataclass(frozen=True)
class Snapshot:
    """What a forward carries. The original is in a channel that no bot can see."""

    channel_id: int
    id: int
    content: str
    attachments: list


@dataclass(frozen=True)
class Button:
    label: str | None
    custom_id: str | None  # A link has none.
    disabled: bool
    id: int = field(compare=False, repr=False)
    rows: list = field(compare=False, repr=False)  # All the message's components when this was read.


class Message:
    def __init__(self, id, channel, user, *, reply_to=None, attachments=(), type=None, flags=0):
        self.id = id
        self.channel = channel
        self.user = user
        self.webhook = user if isinstance(user, Webhook) else None
        self.author = "webhook" if self.webhook else user.name
        self.username = user.name
        self.avatar_url = None
        self.snapshot = self.sticker = None
        self.reply_to = reply_to
        self.attachments = list(attachments)
        self.components = []  # Replaced and never changed in place, so a saved Button keeps its rows.
        self.tap = None  # The interaction that it answers.
        self.type = type if type is not None else REPLY if reply_to else DEFAULT
        self.flags = flags
        self.content = ""
        self.versions = []
        self.edited_at = None
        self.deleted = False
        self.reactions = []
        self.mentioned_users = []
        self.mentioned_roles = []
        self.mentions_everyone = False
        self.pinged = False
        self.unfurled = False

    def __repr__(self):
        return f"<Message {self.author}: {self.content!r}>"

    @property
    def ephemeral(self):
        return bool(self.flags & EPHEMERAL)

    @property
    def files(self):
        return {each.name: each.data for each in self.attachments}

    @property
    def buttons(self):
        rows = self.components
        return [
            Button(each.get("label"), each.get("custom_id"), bool(each.get("disabled")), each["id"], rows)
            for row in rows
            for each in row["components"]
        ]

    def write(self, content, allowed_mentions=None):
        """Record the first version or an edit. Content of None keeps the text and its mentions."""
        if self.versions:
            self.edited_at = time.time()
        if content is not None:
            self.content = content
            self._parse_mentions(ALLOW_ALL if allowed_mentions is None else allowed_mentions)
        self.versions.append((time.monotonic(), self.content))
        if not self.flags & SUPPRESS_EMBEDS and re.search(r"https?://\S", self.content, re.IGNORECASE):
            self.unfurled = True

    def _parse_mentions(self, allowed):
        """Errs towards a ping: code spans, unknown ids and missing permissions excuse nothing."""
        parse = allowed.get("parse") or ()

        def permitted(kind, pattern):
            listed = {int(id) for id in allowed.get(kind) or ()}
            found = map(int, re.findall(pattern, self.content))
            return [id for id in found if kind in parse or id in listed]

        users = permitted("users", r"<@!?(\d+)>")
        target = self.reply_to
        if target and not target.webhook and target.user is not self.user and allowed.get("replied_user"):
            users.append(target.user.id)
        self.mentioned_users = list(dict.fromkeys(users))
        self.mentioned_roles = list(dict.fromkeys(permitted("roles", r"<@&(\d+)>")))
        self.mentions_everyone = "everyone" in parse and bool(re.search("@(everyone|here)", self.content))
        self.pinged |= bool(self.mentioned_users or self.mentioned_roles or self.mentions_everyone)


class Tap:
    """An interaction: a press of a button on `source`, or without one a slash command."""

    def __init__(self, id, bot, user, channel, source=None):
        self.id = id
        self.token = f"dummy-{secrets.token_hex(12)}"
        self.bot = bot
        self.user = user
        self.channel = channel
        self.source = source
        self.at = time.monotonic()
        self.acknowledged = None  # Seconds after `at`.
        self.original = None  # What @original names.
        self.messages = []  # Every response and follow-up, ephemeral or not.

    def __repr__(self):
        return f"<Tap acknowledged={self.acknowledged} {self.messages}>"

    @property
    def age(self):
        return time.monotonic() - self.at

    @property
    def private(self):
        """The ephemeral texts as they now read. A deferral has none until it is filled in."""
        shown = (each for each in self.messages if not each.deleted and not each.flags & LOADING)
        return [each.content for each in shown if each.ephemeral]
