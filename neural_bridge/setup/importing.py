"""An `agents.json` from another installation."""

import asyncio
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, PlainValidator, ValidationError

from neural_bridge import tokens
from neural_bridge.config import GitHub
from neural_bridge.errors import Fixable
from neural_bridge.markdown import as_id, literal
from neural_bridge.schema import explain, read_text
from neural_bridge.setup.bots import Bots
from neural_bridge.setup.session import Session

_Id = Annotated[int, Field(gt=0)]


def _repos(value: object) -> tuple[str, ...]:
    try:
        return GitHub.model_validate({"repos": value or ()}).repos
    except ValidationError:
        raise ValueError("write it as owner/name.") from None


class _Agent(BaseModel):
    """Its `client_id` is left out, since Discord tells a token's application."""

    id: str
    display_name: Annotated[str, Field(max_length=40)] | None = None
    token_keychain_service: str | None = None


class _File(BaseModel):
    authorized_user_ids: list[_Id]
    guild_id: _Id | None = None
    default_repo: Annotated[tuple[str, ...], PlainValidator(_repos)] = ()
    agents: list[_Agent] = []


def take(session: Session, bots: Bots, path: Path) -> None:
    """What config.yaml says already stays. The file and its keychain items are only read."""
    try:
        earlier = _File.model_validate_json(read_text(path))
    except ValidationError as invalid:
        reasons = " ".join(
            explain(error, _File) if error["loc"] else f"{error['msg']}." for error in invalid.errors()
        )
        raise Fixable(f"{path} is not an agents.json. {reasons}") from invalid
    for user in earlier.authorized_user_ids:
        session.add("discord", "owner_ids", user)
    if earlier.guild_id and not session.settings.discord.guild_id:
        session.put("discord", "guild_id", earlier.guild_id)
    for repo in earlier.default_repo:
        session.add("github", "repos", repo)
    session.say(f"✅ Imported the owners, the server and the repository from {path}.")
    for agent in earlier.agents:
        with session.step(f"Importing {literal(agent.id)}"):
            _take_agent(session, bots, session.roster.get(as_id(agent.id)).id, agent)


def _take_agent(session: Session, bots: Bots, agent: str, earlier: _Agent) -> None:
    name = (earlier.display_name or "").strip()
    if name and name != session.roster.name(agent) and agent not in map(as_id, session.settings.agents):
        session.put("agents", agent, {"display_name": name})
    if ("discord", agent) in bots.known or not earlier.token_keychain_service:
        return
    if not (token := asyncio.run(tokens.from_keyring(earlier.token_keychain_service))):
        # Not a failure: another bot speaks for it.
        item = literal(earlier.token_keychain_service)
        session.say(f"💡 The keyring has no {item}, so {agent} gets no bot of its own.")
        return
    bots.add(agent, token.value)
