"""Bot tokens, in the environment, `secrets.env` or the keyring."""

import asyncio
import getpass
import os
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field

from neural_bridge import env_file, keychain
from neural_bridge.errors import Fixable
from neural_bridge.home import Home
from neural_bridge.redaction import learn
from neural_bridge.schema import nearest

_SERVICES = {"discord": "neural-bridge-discord-bot-{}", "telegram": "neural-bridge-telegram-{}"}
_KEYRING_PATIENCE = 30


@dataclass(frozen=True, slots=True)
class Token:
    value: str = field(repr=False)
    source: str
    """The variable or the keyring item that holds it."""


async def find_tokens(platform: str, agents: Iterable[str]) -> tuple[dict[str, Token], list[str]]:
    """The token of each agent that has one, and what is wrong with those that could not be read."""
    tokens, problems = {}, []

    async def find(agent: str) -> None:
        try:
            if token := await _token(platform, agent):
                tokens[agent] = token
        except Fixable as problem:
            problems.append(str(problem))

    await asyncio.gather(*map(find, agents))
    return dict(sorted(tokens.items())), list(dict.fromkeys(problems))


def variable(platform: str, agent: str) -> str:
    return f"NB_{platform}_TOKEN_{agent}".upper().replace("-", "_")


def strays(agents: Iterable[str]) -> list[str]:
    """A problem for each token's variable that names no agent."""
    known = [variable(platform, agent) for agent in agents for platform in _SERVICES]
    starts = tuple(variable(platform, "") for platform in _SERVICES)
    return [
        f"`{name}` names no agent, so it has no bot. {nearest(name, known)}"
        for name, value in os.environ.items()
        if name.startswith(starts) and value.strip() and name not in known
    ]


def store_token(home: Home, platform: str, agent: str, value: str, *, in_keyring: bool = True) -> Token:
    """Keep it in the keyring or, where none takes it, in the home's file."""
    name, service = variable(platform, agent), _SERVICES[platform].format(agent)
    if os.environ.get(name, "").strip() and name not in env_file.loaded:
        raise Fixable(f"This shell sets `{name}`, which would win over the new token. Change or unset it.")
    if in_keyring and _write_keyring(service, value):
        # The file is read first, so an older token there would hide this one.
        env_file.update(home, {name: ""})
        os.environ.pop(name, None)
        return Token(value, service)
    env_file.update(home, {name: value})
    os.environ[name] = value
    env_file.loaded.add(name)
    return Token(value, _in_file(name))


def _any_variable() -> bool:
    return any(name.startswith(variable(platform, "")) for platform in _SERVICES for name in os.environ)


def _in_file(name: str) -> str:
    return f"{name} in {env_file.path(Home.named())}"


async def _token(platform: str, agent: str) -> Token | None:
    name = variable(platform, agent)
    if value := os.environ.get(name, "").strip():
        return pasted(value, _in_file(name) if name in env_file.loaded else name)
    if os.environ.get("NB_SERVICE") == "systemd" and _any_variable():
        # `install` has copied them all. Until somebody logs in, asking the keyring only fails or hangs.
        return None
    return await from_keyring(_SERVICES[platform].format(agent))


async def from_keyring(service: str) -> Token | None:
    found: Future[str | None] = Future()
    found.set_running_or_notify_cancel()
    # A daemon thread, because a keychain prompt that nobody answers must not hold up shutdown.
    threading.Thread(target=_read_keyring, args=(service, found), daemon=True).start()
    try:
        stored = await asyncio.wait_for(asyncio.wrap_future(found), _KEYRING_PATIENCE)
    except TimeoutError as error:
        raise Fixable(
            f"The keyring did not give every token within {_KEYRING_PATIENCE} seconds. If a prompt waits on "
            "the screen, choose Always Allow and restart."
        ) from error
    return pasted(stored, service) if stored else None


def pasted(value: str, source: str) -> Token:
    value = value.strip().strip("\"'").removeprefix("Bot ")
    learn(value)
    if not (value.isascii() and value.isprintable()) or " " in value:
        raise Fixable(f"The token in `{source}` has spaces or stray characters. Paste it again and restart.")
    return Token(value, source)


_one_at_a_time = threading.Lock()


def _get_password(service: str) -> str | None:
    if keychain.in_use():
        return keychain.get_password(service, getpass.getuser())
    with _one_at_a_time:
        import keyring.errors

        try:
            return keyring.get_password(service, getpass.getuser())
        except keyring.errors.NoKeyringError:
            return None


def _read_keyring(service: str, found: Future[str | None]) -> None:
    try:
        found.set_result(_get_password(service))
    except Exception as error:  # noqa: BLE001 (each keyring backend has errors of its own)
        found.set_exception(Fixable(f"The keyring cannot be read: {error}. Unlock it and restart."))


def _write_keyring(service: str, value: str) -> bool:
    import keyring

    try:
        ring = keychain if keychain.in_use() else keyring
        # Not through the lock, which a read that waits for a prompt may hold for good.
        if ring.get_password(service, getpass.getuser()) != value:
            ring.set_password(service, getpass.getuser(), value)
        # The null backend takes anything and keeps nothing.
        return bool(ring.get_password(service, getpass.getuser()) == value)
    except Exception:  # noqa: BLE001 (each keyring backend has errors of its own)
        return False
