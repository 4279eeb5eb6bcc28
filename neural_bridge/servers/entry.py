"""One entry of `mcp_servers` in config.yaml. docs/tools.md describes each key."""

import re
import shlex
from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import BeforeValidator, Field

from neural_bridge.config import Config, Seconds
from neural_bridge.errors import Fixable
from neural_bridge.model import Audience, Labels, Origin
from neural_bridge.redaction import learn, redact
from neural_bridge.schema import Schema, Several, one_of
from neural_bridge.variables import VARIABLE, expanded

_SECRET = re.compile(r"token|key|pass|secret|authorization|cookie|credential", re.IGNORECASE)
_PLACE = re.compile(r"_(file|path|dir)$", re.IGNORECASE)
_Words = Annotated[tuple[str, ...], BeforeValidator(lambda v: shlex.split(v) if isinstance(v, str) else v)]


class Entry(Schema):
    command: _Words = ()
    args: _Words = ()
    env: dict[str, str] = Field(default_factory=dict, repr=False)
    url: str = Field(default="", repr=False)
    headers: dict[str, str] = Field(default_factory=dict, repr=False)
    connector: str = ""
    reads: Several[str] = ()
    writes: Several[str] | None = None
    audience: Annotated[str, one_of(*Audience)] = Audience.PRIVATE
    timeout: Seconds = 60

    @classmethod
    def load(cls, config: Config, name: str) -> Self:
        """With its variables filled in, and its secrets known to the redaction."""
        key = ("mcp_servers", name)
        entry, where = (
            config.document.check(cls, config.settings.mcp_servers[name], key),
            config.document.where(*key),
        )
        if not re.fullmatch(r"(?!team$|claude_ai_|.{21})[a-z0-9]+([_-][a-z0-9]+)*", name):
            raise Fixable(
                f"{where}: name the server with up to 20 letters, digits and hyphens, and not `team`."
            )
        if sum(map(bool, (entry.command, entry.url, entry.connector))) != 1:
            raise Fixable(f"{where}: give one of `command`, `url` and `connector`.")
        # The config's keys are read in lower case.
        env = {name.upper(): value for name, value in _filled(entry.env).items()}
        entry = entry.model_copy(
            update={"env": env, "headers": _filled(entry.headers), "url": _url(entry.url)}
        )
        if entry.url and not entry.url.lower().startswith(("http://", "https://")):
            raise Fixable(f"{where}: `url` must start with http:// or https://.")
        if any(VARIABLE.search(word) or redact(word) != word for word in (*entry.command, *entry.args)):
            raise Fixable(
                f"{where}: other users can read a command line. Put secrets and variables under `env`."
            )
        return entry

    def offers(self, tool: str) -> bool:
        return self.writes is None or tool in (*self.reads, *self.writes)

    @property
    def labels(self) -> Labels:
        return Labels(Origin.OUTSIDE, Audience(self.audience))


def _filled(values: Mapping[str, str]) -> dict[str, str]:
    filled = {name: expanded(value) for name, value in values.items()}
    for name, value in filled.items():
        if _SECRET.search(name) and not _PLACE.search(name):
            # After "Bearer", for one.
            learn(value.rpartition(" ")[2])
            learn(value)
    return filled


def _url(url: str) -> str:
    for variable in VARIABLE.finditer(url):
        learn(expanded(variable[0]))
    return expanded(url)
