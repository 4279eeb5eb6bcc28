"""What the daemon does when its store fails: it stops as if killed, tells the owner, and waits for room.

Any other way out would run code that counts on committing, while a crash is safe at every point.
"""

import asyncio
import logging
import os
import pkgutil
import sys
import tempfile
from contextlib import suppress
from itertools import count
from typing import NoReturn

import psutil

from neural_bridge import env_file
from neural_bridge.config import Config, Settings
from neural_bridge.core.sentinel import OUTAGE
from neural_bridge.errors import Fixable, Retryable
from neural_bridge.home import BUNDLED_CHARTERS, Home, replace_text
from neural_bridge.store.failures import Damaged, StoreFailure
from neural_bridge.tokens import find_tokens
from neural_bridge.transports import PLATFORMS

log = logging.getLogger(__name__)

PAUSE = 10.0
_ROOM = 8 << 20
_SEND_SECONDS = 20
TRIES = 30
_OWNERS = "owners.json"
# Carries the failure into the new process, since the disk cannot.
_VARIABLE = "NB_STORE_FAILURE"


def start_over(failure: StoreFailure) -> NoReturn:
    """Replace this process with a new one, which sits the failure out."""
    children = psutil.Process().children(recursive=True)
    for child in children:
        with suppress(psutil.Error):
            child.kill()
    psutil.wait_procs(children, timeout=1)
    kind = "store" if isinstance(failure, Damaged) else "disk"
    os.execve(
        sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {_VARIABLE: f"{kind} {failure}"}
    )


def sit_out(home: Home) -> None:
    """If the process before this one failed, return only once the store may work again."""
    if failure := os.environ.pop(_VARIABLE, ""):
        asyncio.run(_sit_out(home, *failure.split(" ", 1)))


async def _sit_out(home: Home, kind: str, problem: str) -> None:
    # Empty, so that it needs no room. It lasts until the all-clear.
    marker = home.run / f"{OUTAGE}-{kind}"
    told = marker.exists()
    waits = " The team is stopped, and goes on by itself when there is room."
    words = problem + (waits if kind == "disk" else " The team is stopped.")
    log.error("%s", words)
    has_room = False
    for tries in count(1):
        unreachable = False
        try:
            told = told or await tell_owner(home, f"⚠️ {words}")
        except Retryable:
            unreachable = True
        if told:
            with suppress(OSError):
                marker.touch()
        # A power cut may both damage the store and start the daemon before the network is up.
        if kind != "disk" and (not unreachable or tries == TRIES):
            raise Fixable(problem)
        if has_room:
            return
        await asyncio.sleep(PAUSE)
        has_room = kind == "disk" and _has_room(home)


def _has_room(home: Home) -> bool:
    """By trying, since a quota or a failing disk does not show in the free space."""
    try:
        with tempfile.TemporaryFile(dir=home.run) as probe:
            probe.write(os.urandom(_ROOM))
            probe.flush()
            os.fsync(probe)
    except OSError:
        return False
    return True


def remember_owners(home: Home, config: Config) -> None:
    """So that they can be told of a config that can no longer be read."""
    owners = config.settings.model_dump_json(include={platform: {"owner_ids"} for platform in PLATFORMS})
    path = home.run / _OWNERS
    with suppress(OSError):
        if not (config.problems or (path.exists() and path.read_text("utf-8") == owners)):
            replace_text(path, owners)


def _settings(home: Home) -> Settings:
    with suppress(Fixable):
        if not (config := Config.load(home.config)).problems.keys() & PLATFORMS:
            return config.settings
    return Config.load(home.run / _OWNERS).settings


async def tell_owner(home: Home, text: str) -> bool:
    """Through the first bot that can, and without the outbox. Retryable if one might later."""
    unreachable = False
    settings = _settings(home)
    with suppress(Fixable):
        # A mistake on another of its lines may be what there is to tell.
        env_file.load(home, strict=False)
    agents = {path.stem for folder in (BUNDLED_CHARTERS, home.agents) for path in folder.glob("*.md")}
    for platform, where in PLATFORMS.items():
        owners = getattr(settings, platform).owner_ids
        tokens, _ = await find_tokens(platform, agents if owners else ())
        for agent in sorted(tokens, key=lambda agent: agent != settings.default_agent):
            try:
                async with asyncio.timeout(_SEND_SECONDS):
                    await pkgutil.resolve_name(where).send_once(tokens[agent], owners[0], text)
                return True
            except Fixable:
                continue
            except (Retryable, TimeoutError):
                unreachable = True
                break
            except ImportError:
                # It may be the very trouble, and the other platform has a library of its own.
                break
    if unreachable:
        raise Retryable("No bot can be reached.")
    return False
