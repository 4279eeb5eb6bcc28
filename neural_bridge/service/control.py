"""Install, restart, stop and uninstall. Each is safe to repeat, and reports what it saw."""

import asyncio
import os
import re
import sys
import time
from collections.abc import Callable, Iterator

from neural_bridge import env_file, tokens
from neural_bridge.agents import Roster
from neural_bridge.config import Config, Settings
from neural_bridge.errors import Fixable
from neural_bridge.home import Home
from neural_bridge.locks import Lock
from neural_bridge.service.inside import errors_log
from neural_bridge.service.launchd import Launchd
from neural_bridge.service.manager import Manager, write
from neural_bridge.service.systemd import Systemd
from neural_bridge.store import Store
from neural_bridge.store.health import Kind
from neural_bridge.transports import PLATFORMS
from neural_bridge.variables import VARIABLE

MANAGERS: dict[str, type[Manager]] = {"launchd": Launchd, "systemd": Systemd}
NATIVE = "launchd" if sys.platform == "darwin" else "systemd"
START_SECONDS = 15.0
# By then a daemon that has bots is trying them.
SETTLE_SECONDS = 3.0

# Not all of CLAUDE_*: a shell inside Claude Code has some that belong to that one session.
_NEEDED = re.compile(
    r"NB_(?!HOME$|SERVICE$)\w+|(ANTHROPIC|GH|EH|HF)_\w+|GITHUB_TOKEN|REDIS_(URL|PASSWORD)|HONCHO_API_KEY"
    r"|CLAUDE_CONFIG_DIR|CLAUDE_CODE_(OAUTH_TOKEN|MAX_RETRIES|(USE|DISABLE|CLIENT)_\w+)|SYNAPSE_DB_PATH"
    r"|(?i:(https?|all|no)_proxy)|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|XDG_(CONFIG|CACHE)_HOME|TZ"
    r"|PYTHON_KEYRING_BACKEND"
)


def installed(home: Home) -> Manager | None:
    return next((manager for kind in MANAGERS.values() if (manager := kind(home)).path.exists()), None)


def manager_for(home: Home, kind: str | None = None) -> Manager:
    return MANAGERS[kind](home) if kind else installed(home) or MANAGERS[NATIVE](home)


def unshared(home: Home, settings: Settings) -> dict[str, str]:
    """The variables that the daemon reads, and that this shell has and the service would not."""
    named = set(VARIABLE.findall(repr((settings.mcp_servers, settings.calendar))))
    # Every process has its own.
    named -= {"HOME", "PATH", "USER", "LOGNAME", "TMPDIR", "NB_HOME"}
    kept = env_file.read(home)
    return {
        name: value
        for name, value in sorted(os.environ.items())
        if (name in named or _NEEDED.fullmatch(name)) and value.strip() and kept.get(name) != value
    }


def install(manager: Manager) -> Iterator[str]:
    home = manager.home
    if os.getuid() == 0 and os.environ.get("SUDO_USER"):
        raise Fixable("The service runs as you, with your logins. Run this without sudo.")
    # All that can be refused comes before the running service is stopped.
    config, text = _sound_config(home), manager.render()
    _refuse_a_second_daemon(manager)
    if variables := unshared(home, config.settings):
        env_file.update(home, variables)
        yield f"Copied from this shell to {env_file.path(home)}: {', '.join(variables)}."
    if manager.starts_before_login and (stored := _in_keyring(home, config)):
        env_file.update(home, stored)
        yield f"The keyring is locked after a reboot, so the bots' tokens are in {env_file.path(home)} too."
    manager.stop()
    write(manager.path, text)
    yield f"Installed {manager.path}."
    yield _watching(home, manager.start)
    yield from (f"⚠️ {caution}" for caution in manager.cautions())


def restart(manager: Manager) -> str:
    if not manager.path.exists():
        raise Fixable("The service is not installed. Run `neural-bridge service install`.")
    _sound_config(manager.home)
    _refuse_a_second_daemon(manager)
    return _watching(manager.home, manager.restart)


def stop(manager: Manager) -> str:
    manager.stop()
    _refuse_a_second_daemon(manager)
    if not manager.path.exists():
        return "The service is not installed."
    return "The service is stopped. `neural-bridge service restart` starts it, and so does a reboot."


def uninstall(manager: Manager) -> str:
    if not (manager.path.exists() or manager.loaded()):
        return "The service is not installed."
    manager.remove()
    return f"The service is stopped and removed. {manager.home.root} is as it was."


def last_words(home: Home, since: int = 0) -> str:
    log = errors_log(home)
    said = log.read_bytes() if log.exists() else b""
    # A log that is shorter than it was has been rotated.
    return said[since if since <= len(said) else 0 :][-1_000:].decode(errors="replace").strip()


def daemon_lock(home: Home) -> Lock:
    return Lock(home.daemon_lock)


def _sound_config(home: Home) -> Config:
    """A daemon that works is not traded for one that cannot start, or that leaves a section out."""
    if (config := Config.load(home.config)).problems:
        raise Fixable("\n".join(config.problems.values()))
    return config


def _in_keyring(home: Home, config: Config) -> dict[str, str]:
    agents = Roster(home.agents, config, actions=()).addressable()
    return {
        name: token.value
        for platform in PLATFORMS
        for agent, token in asyncio.run(tokens.find_tokens(platform, agents))[0].items()
        if not os.environ.get(name := tokens.variable(platform, agent), "").strip()
    }


def _refuse_a_second_daemon(manager: Manager) -> None:
    lock = daemon_lock(manager.home)
    if not manager.loaded() and lock.taken():
        raise Fixable(f"A daemon (process {lock.holder()}) already serves {manager.home.root}. Stop it.")


def _watching(home: Home, start: Callable[[], None]) -> str:
    """A manager reports success as soon as it has started a process, whatever becomes of it."""
    lock, log, conditions = daemon_lock(home), errors_log(home), Store(home.database).conditions
    earlier, said, began = lock.holder(), log.stat().st_size if log.exists() else 0, time.time()
    start()
    deadline, up_since = time.monotonic() + START_SECONDS, 0.0
    while time.monotonic() < deadline:
        if (came := lock.holder() != earlier) and lock.taken():
            up_since = up_since or time.monotonic()
            bots = [each for each in conditions.all() if each.kind == Kind.BOT]
            if any(bot.state == "connected" and (bot.succeeded_at or 0) > began for bot in bots):
                return f"The daemon is running, as process {lock.holder()}."
            if not bots and time.monotonic() - up_since > SETTLE_SECONDS:
                break
        elif last_words(home, said):
            # It may be in the middle of saying why, or the words may be a mere warning.
            deadline = min(deadline, time.monotonic() + (0.2 if came else SETTLE_SECONDS))
        time.sleep(0.05)
    if lock.holder() != earlier and lock.taken():
        return (
            f"⚠️ The daemon is running, as process {lock.holder()}, but no bot has connected. "
            "`neural-bridge doctor` looks for the reason."
        )
    if words := last_words(home, said):
        raise Fixable(f"The service could not start. Mend this, and restart it:\n{words}")
    return "⚠️ The daemon has not started yet. `neural-bridge doctor` looks for the reason."
