"""config.yaml. Every key is optional; docs/config.md describes each one."""

import re
import shlex
from dataclasses import dataclass
from datetime import datetime, time
from pathlib import Path
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from tzlocal import get_localzone

from neural_bridge.errors import Fixable
from neural_bridge.markdown import as_id
from neural_bridge.model import TO_OWNER, Audience, Conversation, Labels, Origin
from neural_bridge.schema import Document, Schema, Several, choose, one_of, read_text

_REPO = re.compile(r"(?:https://github\.com/)?([\w-]+/(?!\.+$)[\w.-]+?)(?:\.git)?/?", re.ASCII)
_PROJECT = re.compile(
    r"(?:https://github\.com/(?:users|orgs)/)?(?:([\w-]+)/(?:projects/)?)?(\d{1,9})(?:[/?].*)?", re.ASCII
)


def _repo(text: str) -> str:
    if not (match := _REPO.fullmatch(text)):
        raise ValueError(f"`{text}` is not a repository. Write it as owner/name.")
    return match[1]


def _project(text: str) -> str:
    """As owner/number, or the number alone for a project of the repository's owner."""
    if not (match := _PROJECT.fullmatch(text)):
        raise ValueError(f"`{text}` is not a project. Give its URL, or write it as owner/number.")
    return "/".join(filter(None, match.groups()))


def _zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        try:
            return choose(name.replace(" ", "_"), available_timezones())
        except ValueError:
            raise ValueError(f"`{name}` is not a time zone. Use a name such as America/Denver.") from None


def _model(name: str) -> str:
    if not re.fullmatch(r"\w[\w.:@/\[\]-]*(?<![.:])", name, re.ASCII):
        raise ValueError(f"`{name}` is not a model. Use haiku, sonnet, opus or a full model id.")
    return "sonnet" if name.lower() == "inherit" else name.lower()


def _time_of_day(text: object) -> time:
    found = re.fullmatch(r"([01]?\d|2[0-3])(?:[:.]([0-5]\d))? ?(?:([ap])\.?m\.?)?", str(text).lower())
    if not found or not (found[2] or found[3]):
        raise ValueError(f"`{text}` is not a time of day. Write it as 07:30 or 18:00.")
    return time(
        int(found[1]) % 12 + 12 * (found[3] == "p") if found[3] else int(found[1]), int(found[2] or 0)
    )


def _argv(value: object) -> object:
    return shlex.split(value) if isinstance(value, str) else value


def _absolute(path: Path) -> Path:
    if not (path.parts[:1] == ("~",) or path.is_absolute()):
        raise ValueError(f"`{path}` is relative. Start it with / or ~/.")
    return path.expanduser().resolve()


class FolderEntry(Schema):
    """A path, or a path with what its files carry."""

    path: Annotated[Path, AfterValidator(_absolute)]
    origin: Annotated[str, one_of(*Origin)] = Origin.OWNER
    audience: Annotated[str, one_of(*Audience)] = Audience.PRIVATE

    @model_validator(mode="before")
    @classmethod
    def _bare_path(cls, value: object) -> object:
        return {"path": value} if isinstance(value, str) else value

    @property
    def labels(self) -> Labels:
        return Labels(Origin(self.origin), Audience(self.audience))


Seconds = Annotated[float, Field(gt=0, le=86_400)]
ModelName = Annotated[str, AfterValidator(_model)]
_HonchoId = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,100}$")]
_TimeOfDay = Annotated[time, BeforeValidator(_time_of_day)]
_Agent = Annotated[str, AfterValidator(as_id)]
_Id = Annotated[int, Field(gt=0)]


class Owner(Schema):
    name: str = ""
    timezone: Annotated[str, AfterValidator(_zone)] | None = None

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone) if self.timezone else get_localzone()

    def local(self, moment: float) -> datetime:
        """That moment in the owner's zone, which defaults to the machine's."""
        return datetime.fromtimestamp(moment, self.zone)


class Discord(Schema):
    owner_ids: Several[_Id] = ()
    guild_id: _Id | None = None
    owner_only: bool = False
    commands_bot: _Agent = "senior-pm"


class Telegram(Schema):
    owner_ids: Several[_Id] = ()
    owner_only: bool = False


class Council(Schema):
    advisors: Several[_Agent] = ("loid", "luna")


class Voice(Schema):
    model: str = "base"
    language: Annotated[str, AfterValidator(str.lower)] | None = None
    keep_process: Annotated[float, Field(ge=0, le=3_600)] = 300
    say_command: Annotated[tuple[str, ...], BeforeValidator(_argv)] = ()


class GitHub(Schema):
    weekly_summary: bool = True
    repos: Several[Annotated[str, AfterValidator(_repo)]] = ()
    project: Annotated[str, AfterValidator(_project)] = ""


class CheckIns(Schema):
    morning: _TimeOfDay | None = None
    evening: _TimeOfDay | None = None


class Memory(Schema):
    folders: Several[FolderEntry] = ()
    recall_characters: Annotated[int, Field(ge=0, le=50_000)] = 4_000
    model: ModelName = "sonnet"
    semantic: bool = True
    voice_profile: bool = False


class Honcho(Schema):
    url: Annotated[str, Field(pattern=r"^https?://\S+$")] | None = None
    workspace: _HonchoId = "neural-bridge"
    peer: _HonchoId = "owner"
    private: bool = False


class Mesh(Schema):
    agents: Several[_Agent] | None = None
    max_per_hour: Annotated[int, Field(ge=1, le=1_000_000)] = 60


class Web(Schema):
    private_hosts: Several[Annotated[str, AfterValidator(str.lower)]] = ()


class Claude(Schema):
    auth: Annotated[str, one_of("auto", "login", "api_key")] = "auto"
    stall_timeout: Seconds = 300
    keep_process: Annotated[float, Field(ge=0, le=3_600)] = 180


class Settings(Schema):
    owner: Owner = Field(default_factory=Owner)
    discord: Discord = Field(default_factory=Discord)
    telegram: Telegram = Field(default_factory=Telegram)
    github: GitHub = Field(default_factory=GitHub)
    memory: Memory = Field(default_factory=Memory)
    honcho: Honcho = Field(default_factory=Honcho)
    check_ins: CheckIns = Field(default_factory=CheckIns)
    council: Council = Field(default_factory=Council)
    voice: Voice = Field(default_factory=Voice)
    mesh: Mesh = Field(default_factory=Mesh)
    web: Web = Field(default_factory=Web)
    claude: Claude = Field(default_factory=Claude)
    turn_budget: Annotated[int, Field(ge=0, le=100)] = 5
    max_parallel_turns: Annotated[int, Field(ge=1, le=100)] = 12
    default_agent: _Agent = "luna"
    agents: dict[str, Any] = Field(default_factory=dict)
    mcp_servers: dict[str, Any] = Field(default_factory=dict)
    # Not `Several`, since a URL may hold a comma.
    calendar: Annotated[tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)] = ()
    synapse_db: Annotated[Path, AfterValidator(_absolute)] | None = None

    def owner_alone_reads(self, conversation: Conversation) -> bool:
        """Whether private material may be shown there."""
        alone = {"terminal": True, "discord": self.discord.owner_only, "telegram": self.telegram.owner_only}
        return bool(conversation.bot) or conversation == TO_OWNER or alone.get(conversation.transport, False)


# Leaving one of these sections out only switches its feature off, so a mistake there need not stop the
# rest. Elsewhere a default could be the opposite of what the owner meant.
_SEPARABLE: dict[str, type[Schema]] = {
    "discord": Discord,
    "telegram": Telegram,
    "github": GitHub,
    "honcho": Honcho,
    "web": Web,
    "voice": Voice,
}


@dataclass(frozen=True, slots=True)
class Config:
    settings: Settings
    document: Document
    problems: dict[str, str]
    """What is wrong with each section that was left out."""

    @classmethod
    def load(cls, path: Path) -> Self:
        document = Document(path, read_text(path) if path.exists() else "")
        problems = {}
        for name, schema in _SEPARABLE.items():
            try:
                document.check(schema, document.data.get(name, {}), (name,))
            except Fixable as problem:
                problems[name] = str(problem)
        sound = {name: value for name, value in document.data.items() if name not in problems}
        return cls(document.check(Settings, sound), document, problems)
