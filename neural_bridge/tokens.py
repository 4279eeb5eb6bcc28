"""Bot tokens, from the environment or the keyring."""

import asyncio
import getpass
import os
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field

from neural_bridge.errors import Fixable
from neural_bridge.redaction import learn

_KEYRING_PATIENCE = 30


@dataclass(frozen=True, slots=True)
class Token:
    value: str = field(repr=False)
    source: str
    """The variable or the keyring item that holds it."""


def variable(agent_id: str) -> str:
    return "NB_DISCORD_TOKEN_" + agent_id.upper().replace("-", "_")


async def discord_token(agent_id: str) -> Token | None:
    name = variable(agent_id)
    if value := os.environ.get(name, "").strip():
        return _pasted(value, name)
    service = f"neural-bridge-discord-bot-{agent_id}"
    found: Future[str | None] = Future()
    found.set_running_or_notify_cancel()
    # A daemon thread, because a keychain prompt that nobody answers must not hold up shutdown.
    threading.Thread(target=_read_keyring, args=(service, found), daemon=True).start()
    try:
        stored = await asyncio.wait_for(asyncio.wrap_future(found), _KEYRING_PATIENCE)
    except TimeoutError as error:
        raise Fixable(
            f"The keyring did not give `{service}` within {_KEYRING_PATIENCE} seconds. If a prompt waits on "
            f"the screen, choose Always Allow and restart. Or set {name}."
        ) from error
    return _pasted(stored, service) if stored else None


def _pasted(value: str, source: str) -> Token:
    value = value.strip().strip("\"'").removeprefix("Bot ")
    learn(value)
    if not (value.isascii() and value.isprintable()) or " " in value:
        raise Fixable(f"The token in `{source}` has spaces or stray characters. Paste it again and restart.")
    return Token(value, source)


_one_at_a_time = threading.Lock()


def _read_keyring(service: str, found: Future[str | None]) -> None:
    with _one_at_a_time:
        import keyring.errors

        try:
            found.set_result(keyring.get_password(service, getpass.getuser()))
        except keyring.errors.NoKeyringError:
            found.set_result(None)
        except Exception as error:  # noqa: BLE001 (each keyring backend has errors of its own)
            found.set_exception(
                Fixable(f"The keyring would not give `{service}`: {error}. Unlock it and restart.")
            )
