"""The roster: the bundled charters, then the owner's, which win. It follows the files as they change."""

import asyncio
import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, ValidationInfo

from neural_bridge.config import Config, FolderEntry, ModelName, Seconds
from neural_bridge.errors import Fixable
from neural_bridge.home import BUNDLED_CHARTERS, replace_text
from neural_bridge.markdown import FRONT_MATTER, as_id, literal
from neural_bridge.model import ATTACHMENT, DAEMON, OWNER, Agent, Folder
from neural_bridge.schema import Document, Schema, Several, choose, nearest, one_of, read_text

LOOKUPS = ("github", "vault", "voice_profile", "agenda", "journal", "schedules", "capabilities")
TOOLS = ("Read", "Write", "Edit", "Glob", "Grep", "WebSearch", "WebFetch")

_ID = re.compile(r"(?=.{1,40}$)[a-z0-9]+(-[a-z0-9]+)*")
_RESERVED = {OWNER, DAEMON, ATTACHMENT, "everyone", "here"}
# Keys of a Claude Code agent file that mean nothing to a turn here.
_IGNORED = {"background", "hooks", "initialprompt", "isolation", "maxturns", "mcpservers", "memory"}
_IGNORED |= {"permissionmode"}
# Obsidian's own properties, since the home opens as a vault.
_IGNORED |= {"aliases", "cssclasses", "tags"}


def _id(name: str) -> str:
    if not _ID.fullmatch(name := as_id(name)) or name in _RESERVED:
        raise ValueError(
            f"use up to 40 letters, digits and hyphens, and none of: {', '.join(sorted(_RESERVED))}."
        )
    return name


def _tool(name: str) -> str:
    if name.lower().startswith("bash"):
        raise ValueError("agents never get a shell. Remove Bash.")
    return choose(name, TOOLS)


Id = Annotated[str, AfterValidator(_id)]
Tool = Annotated[str, AfterValidator(_tool)]


def _offered(name: str, info: ValidationInfo) -> str:
    assert info.context is not None
    return choose(name, info.context[info.field_name])


class _FrontMatter(Schema):
    name: str = ""
    description: str = ""
    display_name: Annotated[str, Field(max_length=40)] = ""
    color: str = ""
    avatar: Annotated[str, Field(pattern=r"^https://\S+$")] = ""
    model: ModelName = "sonnet"
    effort: Annotated[str, one_of("low", "medium", "high", "xhigh", "max")] = "medium"
    tools: Several[Tool] = ()
    disallowedtools: Several[str] = ()
    lookups: Several[Annotated[str, AfterValidator(_offered)]] = ()
    actions: Several[Annotated[str, AfterValidator(_offered)]] = ("handoff",)
    folders: Several[FolderEntry] = ()
    mcp_servers: Several[Annotated[str, AfterValidator(str.lower)]] = ()
    skills: Several[str] | None = None
    timeout: Seconds = 900


class Roster:
    """An agent whose charter is unsound stays addressable and answers with the problem.

    It never falls back on the bundled charter, which may grant what the owner meant to take away. An agent is
    retired for as long as a file `<id>.retired` lies among the owner's charters.
    """

    def __init__(self, folder: Path, config: Config, *, actions: Collection[str]) -> None:
        self._folder = folder
        self._config = config
        self._offers = {"actions": actions, "lookups": LOOKUPS}
        self._bundled = _files(BUNDLED_CHARTERS, ".md")
        self._team: list[str] = []
        self._watchers: list[Callable[[], object]] = []
        self._hiring = asyncio.Lock()
        self._loaded: dict[tuple[str, int, int], Agent | str] = {}

    def under(self, config: Config) -> "Roster":
        """The team as it would be with another config."""
        return Roster(self._folder, config, actions=self._offers["actions"])

    def ids(self) -> list[str]:
        return list(self._entries())

    def addressable(self) -> list[str]:
        """The retired too. A mention of one is answered with that, and its bot still serves the others."""
        return list(self._everyone())

    def folders(self) -> list[Folder]:
        """What a charter says of a folder stays true when its agent retires."""
        return [
            folder for each in self._everyone().values() if isinstance(each, Agent) for folder in each.folders
        ]

    def watch(self, changed: Callable[[], object]) -> None:
        """It is called, in any thread, when the team is found to have other members."""
        self._watchers.append(changed)

    def agents(self) -> list[Agent]:
        return [entry for entry in self._entries().values() if isinstance(entry, Agent)]

    def get(self, agent_id: str) -> Agent:
        entries = self._entries()
        entry = entries.get(agent_id)
        if entry is None:
            self._refuse_retired(agent_id)
            raise Fixable(f"There is no agent named {literal(agent_id)}. {nearest(agent_id, entries)}")
        if isinstance(entry, str):
            raise Fixable(entry)
        return entry

    def name(self, agent_id: str) -> str:
        entry = self._entries().get(agent_id)
        return entry.display_name if isinstance(entry, Agent) else agent_id

    def problems(self) -> list[str]:
        entries, known = self._entries(), self.addressable()
        settings, where = self._config.settings, self._config.document.where
        named = {name: where("agents", name) for name in settings.agents}
        named |= {name: where("council", "advisors") for name in settings.council.advisors}
        named[settings.default_agent] = where("default_agent")
        strays = [
            f"{place}: there is no agent `{name}`. {nearest(name, entries)}"
            for name, place in named.items()
            if as_id(name) not in known
        ]
        return [entry for entry in entries.values() if isinstance(entry, str)] + strays

    def candidate(self, agent_id: str, charter: str) -> Agent:
        """The agent that this charter would add, unless it is unsound or would take another's place."""
        self._refuse_retired(agent_id)
        if agent_id in self.addressable():
            raise Fixable(f"There is an agent `{agent_id}` already. Choose another id, or edit its charter.")
        agent = self._parse(agent_id, self._folder / f"{agent_id}.md", charter)
        for other in self._everyone().values():
            if isinstance(other, Agent) and other.display_name.casefold() == agent.display_name.casefold():
                raise Fixable(f"`{other.id}` goes by that name already. Choose another.")
        return agent

    async def hire(self, agent_id: str, charter: str) -> Path:
        """Write a new agent's charter. Safe to repeat."""
        path = self._folder / f"{agent_id}.md"
        async with self._hiring:
            if not (path.exists() and read_text(path) == charter):
                self.candidate(agent_id, charter)
                await self._write(path, charter)
        return path

    def check_may_retire(self, agent_id: str) -> None:
        if agent_id not in self.ids():
            self.get(agent_id)
        if agent_id == self._config.settings.default_agent:
            raise Fixable(
                "It answers when nobody is named. First set another `default_agent` in config.yaml."
            )

    async def retire(self, agent_id: str) -> str:
        """Returns words for the owner. Safe to repeat."""
        if agent_id not in (retired := self._retired()):
            self.check_may_retire(agent_id)
            await self._write(
                self._folder / f"{agent_id}.retired", f"Delete this file to bring {agent_id} back.\n"
            )
            retired = self._retired()
        return retired[agent_id]

    async def _write(self, path: Path, text: str) -> None:
        try:
            await asyncio.to_thread(replace_text, path, text)
        except OSError as error:
            raise Fixable(f"Cannot write {path}: {error.strerror}.") from error
        # So that the watchers hear of it now.
        self._entries()

    def _retired(self) -> dict[str, str]:
        return {
            agent_id: f"{agent_id} is retired. To bring it back, delete `{path}`."
            for agent_id, (path, *_) in _files(self._folder, ".retired").items()
        }

    def _refuse_retired(self, agent_id: str) -> None:
        if words := self._retired().get(agent_id):
            raise Fixable(words)

    def _entries(self) -> dict[str, Agent | str]:
        retired = self._retired()
        entries = {agent_id: entry for agent_id, entry in self._everyone().items() if agent_id not in retired}
        if (
            team := [agent_id for agent_id, entry in entries.items() if isinstance(entry, Agent)]
        ) != self._team:
            self._team = team
            for changed in self._watchers:
                changed()
        return entries

    def _everyone(self) -> dict[str, Agent | str]:
        files = dict(sorted((self._bundled | _files(self._folder, ".md")).items()))
        self._loaded = {
            version: self._loaded.get(version) or self._load(agent_id, Path(version[0]))
            for agent_id, version in files.items()
        }
        return {agent_id: self._loaded[version] for agent_id, version in files.items()}

    def _load(self, agent_id: str, path: Path) -> Agent | str:
        try:
            return self._parse(agent_id, path, read_text(path))
        except Fixable as problem:
            return str(problem)

    def _parse(self, agent_id: str, path: Path, text: str) -> Agent:
        if not _ID.fullmatch(agent_id) or agent_id in _RESERVED:
            raise Fixable(
                f"{path}: `{agent_id}` cannot be an agent's id. Rename the file, with up to 40 letters, "
                f"digits and hyphens, and none of: {', '.join(sorted(_RESERVED))}."
            )
        if not (parts := FRONT_MATTER.match(text)):
            raise Fixable(
                f"{path}, line 1: no front matter. Put its keys between two `---` lines at the top."
            )
        # Or the keys would pass for instructions, and the agent would lack its grants without a word.
        if not parts[2].strip() and re.match(r"\s*\w+:", parts[3]):
            raise Fixable(f"{path} has two `---` lines above its keys. Remove one.")
        document = Document(path, parts[2], first_line=parts[1].count("\n") + 2)
        ours = {key: value for key, value in document.data.items() if key not in _IGNORED}
        front = self._overridden(agent_id, document.check(_FrontMatter, ours, context=self._offers))
        if front.name and as_id(front.name) != agent_id:
            raise Fixable(
                f"{document.where('name')}: `name` is `{front.name}`, but the file's name makes it "
                f"`{agent_id}`. Make them agree."
            )
        if not parts[3].strip():
            raise Fixable(f"{path} has nothing below its front matter. Write the agent's instructions there.")
        withheld = {tool.lower() for tool in front.disallowedtools}
        return Agent(
            id=agent_id,
            display_name=front.display_name or agent_id.replace("-", " ").title(),
            description=" ".join(front.description.split()),
            charter=parts[3].strip(),
            model=front.model,
            effort=front.effort,
            tools=tuple(tool for tool in TOOLS if tool in front.tools and tool.lower() not in withheld),
            lookups=tuple(dict.fromkeys(front.lookups)),
            actions=tuple(dict.fromkeys(front.actions)),
            folders=tuple(Folder(entry.path, entry.labels) for entry in front.folders),
            skills=front.skills,
            timeout=front.timeout,
            avatar=front.avatar,
            path=path,
            mcp_servers=tuple(dict.fromkeys(front.mcp_servers)),
        )

    def _overridden(self, agent_id: str, front: _FrontMatter) -> _FrontMatter:
        for name, data in self._config.settings.agents.items():
            if as_id(name) == agent_id:
                given = self._config.document.check(_FrontMatter, data, ("agents", name), self._offers)
                front = front.model_copy(update={key: getattr(given, key) for key in given.model_fields_set})
        return front


def _files(folder: Path, suffix: str) -> dict[str, tuple[str, int, int]]:
    """The path, change time and size of each file with that suffix, by id."""
    found = {}
    for entry in os.scandir(folder) if folder.is_dir() else ():
        if entry.name.lower().endswith(suffix) and not entry.name.startswith("."):
            try:
                status = entry.stat()
                version = (entry.path, status.st_ctime_ns, status.st_size)
            except OSError:
                # A broken link, or an editor in the middle of saving. Reading it gives the reason.
                version = (entry.path, 0, 0)
            found[as_id(entry.name[: -len(suffix)])] = version
    return found
