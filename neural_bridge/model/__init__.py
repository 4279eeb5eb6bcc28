"""The core types and protocols. The glossary in docs/architecture.md explains their words."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from hashlib import blake2s
from pathlib import Path
from typing import Protocol

# The authors that are not agents.
OWNER = "owner"
DAEMON = "daemon"
ATTACHMENT = "attachment"

NOT_HERE = (
    "It is private, and others may read here. The owner can ask in a direct message or, if nobody else "
    "reads here, set `owner_only` in config.yaml."
)


class Origin(StrEnum):
    OWNER = "owner"
    OUTSIDE = "outside"


class Audience(StrEnum):
    TEAM = "team"
    PRIVATE = "private"


@dataclass(frozen=True, slots=True)
class Labels:
    """Where text came from and who may read it. The daemon sets them, never a model."""

    origin: Origin = Origin.OWNER
    audience: Audience = Audience.TEAM

    @property
    def outside(self) -> bool:
        return self.origin is Origin.OUTSIDE

    @property
    def private(self) -> bool:
        return self.audience is Audience.PRIVATE

    def __or__(self, other: Labels) -> Labels:
        """The worse of each label."""
        return Labels(
            self.origin if self.outside else other.origin,
            self.audience if self.private else other.audience,
        )


CLEAN = Labels()
OUTSIDE = Labels(origin=Origin.OUTSIDE)
PRIVATE = Labels(audience=Audience.PRIVATE)


@dataclass(frozen=True, slots=True)
class Folder:
    """One of the owner's folders, and what its files carry."""

    path: Path
    labels: Labels = PRIVATE


@dataclass(frozen=True, slots=True)
class Agent:
    id: str
    display_name: str
    description: str
    charter: str
    model: str
    effort: str
    tools: tuple[str, ...]
    lookups: tuple[str, ...]
    actions: tuple[str, ...]
    folders: tuple[Folder, ...]
    skills: tuple[str, ...] | None
    """The owner's skills that it may use. None is all of them."""
    timeout: float
    avatar: str
    path: Path
    mcp_servers: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Conversation:
    """An address. A direct message names its bot too, since two bots' chats can share a channel id."""

    transport: str
    channel: str
    bot: str = ""

    @property
    def key(self) -> str:
        return f"{self.transport}:{self.channel}:{self.bot}"

    @classmethod
    def from_key(cls, key: str) -> Conversation:
        return cls(*key.split(":"))

    @property
    def labels(self) -> Labels:
        """What the owner's words here carry."""
        return PRIVATE if self.bot else CLEAN


TO_OWNER = Conversation("any", "owner")
"""A direct message to the owner, on whichever transport works."""


class Form(StrEnum):
    FILE = "file"
    AUDIO = "audio"
    VOICE = "voice"
    """The owner speaking, which counts as typing."""
    QUOTE = "quote"
    """Someone else's words, such as a forward."""
    EXCERPT = "excerpt"
    """The words that a reply points at, where they add nothing to the turn's labels."""


@dataclass(frozen=True, slots=True)
class Attachment:
    """What came with a message. Its transport can fetch `source`; for words, it is the text."""

    name: str
    source: str
    size: int = 0
    form: Form = Form.FILE


@dataclass(frozen=True, slots=True)
class Media:
    """An image or a PDF, which a model takes as it is."""

    path: Path
    type: str


@dataclass(frozen=True, slots=True)
class File:
    name: str
    data: bytes
    voice: bool = False


@dataclass(frozen=True, slots=True)
class Message:
    """Something said in a conversation.

    `to` is the agent that a handoff or a receipt is meant for. `job` is the job that wrote it or, for the
    owner's, the job whose post it replies to.
    """

    conversation: Conversation
    id: str
    author: str
    text: str
    labels: Labels
    at: float
    to: str | None = None
    job: int | None = None

    @classmethod
    def owners(
        cls, where: Conversation, id: str, text: str, at: float, reply_to: Post | None = None
    ) -> Message:
        return cls(where, id, OWNER, text, where.labels, at, job=reply_to.job if reply_to else None)

    @property
    def key(self) -> str:
        """Its entry's, in any daily log."""
        return blake2s(f"{self.conversation.key} {self.id} {self.at:.3f}".encode(), digest_size=6).hexdigest()


class JobState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    REPLIED = "replied"
    DONE = "done"


class Outcome(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"


class Seat(StrEnum):
    """An advisor's place in a Council round."""

    SPEAKS = "speaks"
    MAY_PASS = "may pass"


@dataclass(frozen=True, slots=True)
class Job:
    """One agent's duty to answer one message, or a workflow to run for it. A workflow may have no agent."""

    id: int
    conversation: Conversation
    agent: str
    state: JobState
    attempts: int
    labels: Labels
    stopping: bool
    restarting: bool
    """Its message has changed since its turn began."""
    seat: Seat | None
    workflow: str
    form: str
    """For a workflow's turn, the JSON schema of its answer."""
    parent: int | None
    unasked: bool
    """The clock started it, so nobody is waiting."""


@dataclass(frozen=True, slots=True)
class Receipt:
    """What really came of an action."""

    ok: bool
    text: str

    def __str__(self) -> str:
        return f"{'✅' if self.ok else '❌'} {self.text}"


@dataclass(frozen=True, slots=True)
class Action:
    """One stored item of an actions block.

    `key` marks its effect out in the world. With `started_at` and no receipt, that effect may exist.
    """

    job: int
    index: int
    request: str
    key: str
    started_at: float | None
    receipt: Receipt | None
    card: int | None
    """The card whose tap let it run."""


class Choice(StrEnum):
    APPROVE = "approve"
    REJECT = "reject"
    MORE = "more"


class CardState(StrEnum):
    WAITING = "waiting"
    APPROVED = "approved"
    DONE = "done"
    REJECTED = "rejected"


@dataclass(frozen=True, slots=True)
class Card:
    """Asks the owner to approve one reply's actions. `details` is content too long to show in `text`."""

    id: int
    job: int
    conversation: Conversation
    agent: str
    text: str
    details: str
    widens: bool
    state: CardState

    @property
    def choices(self) -> tuple[Choice, ...]:
        if self.state is not CardState.WAITING:
            return ()
        return tuple(choice for choice in Choice if self.widens or choice is not Choice.MORE)


class PostKind(StrEnum):
    REPLY = "reply"
    RECEIPT = "receipt"
    NOTICE = "notice"
    REMINDER = "reminder"
    SNOOZED = "snoozed"


@dataclass(frozen=True, slots=True)
class Post:
    """Markdown for a conversation to show. It may change until it is `final`."""

    id: int
    conversation: Conversation
    agent: str | None
    kind: PostKind
    text: str
    progress: str
    final: bool
    job: int | None
    card: Card | None
    has_file: bool = False
    stoppable: bool = False


class Transport(Protocol):
    """Shows posts on one platform."""

    name: str
    to_owner: Conversation
    """Where to reach the owner about things that belong to no conversation."""
    has_threads: bool

    def reaches_owner(self) -> bool:
        """Whether a post to `to_owner` would reach their phone now."""

    async def owner_chat(self, agent: str) -> Conversation | None:
        """Where the owner would answer that agent in private: its own bot's chat, or else another's."""

    async def thread(self, post: Post, title: str) -> Conversation:
        """A thread on a post that it has shown, or the post's own conversation if there can be none."""

    def pace(self, conversation: Conversation) -> float:
        """The least number of seconds between two showings of an unfinished post."""

    async def fetch(self, source: str) -> bytes:
        """The content of an attachment."""

    async def show(self, post: Post) -> None:
        """Make the conversation show the post as it now stands. Safe to repeat, even after a crash."""

    async def typing(self, post: Post) -> None:
        """Hint that the post is being written. Never fails."""
