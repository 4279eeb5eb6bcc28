"""The bundled CLI, its environment, and which account pays."""

import asyncio
import importlib.util
import subprocess
from pathlib import Path

from neural_bridge.children import environment
from neural_bridge.errors import Fixable

KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
NO_LOGIN = "Claude is not logged in. Run `neural-bridge login` (in a clone, `./scripts/start login`)."
_DEFAULTS = {
    "CLAUDE_CODE_MAX_RETRIES": "3",
    # The CLI's note on its surroundings is mostly advice on a shell, which no agent has.
    "CLAUDE_CODE_DISABLE_ENVIRONMENT_INFO": "1",
}


def cli_path() -> Path:
    spec = importlib.util.find_spec("claude_agent_sdk")
    assert spec and spec.origin
    path = Path(spec.origin).parent / "_bundled" / "claude"
    if not path.is_file():
        raise Fixable(
            "This install of claude-agent-sdk has no bundled `claude`. Reinstall it from a wheel, "
            "on macOS or Linux."
        )
    return path


async def claude_environment(auth: str) -> dict[str, str]:
    """The CLI prefers an API key to a login, which would bill the owner for what their plan covers."""
    env = _DEFAULTS | environment("ANTHROPIC_", "CLAUDE_") | {"DISABLE_AUTOUPDATER": "1"}
    keyless = {name: value for name, value in env.items() if name not in KEYS}
    if auth == "api_key" and env == keyless:
        raise Fixable("config.yaml has `claude.auth: api_key`, but ANTHROPIC_API_KEY is not set. Set it.")
    if auth == "login" or (auth == "auto" and env != keyless and await _logged_in(keyless)):
        return keyless
    return env


async def has_credentials(auth: str) -> bool:
    """Whether there is a login or a key. Only a turn can tell whether it is still good."""
    env = await claude_environment(auth)
    return any(env.get(key) for key in KEYS) or await _logged_in(env)


async def _logged_in(env: dict[str, str]) -> bool:
    def status() -> int:
        argv = [str(cli_path()), "auth", "status"]
        return subprocess.run(
            argv, env=env, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, timeout=30
        ).returncode

    try:
        return await asyncio.to_thread(status) == 0
    except subprocess.TimeoutExpired as error:
        raise Fixable("`claude auth status` did not answer. Unlock the keychain and try again.") from error


def log_in() -> bool:
    """Hand the terminal to the CLI's own login."""
    env = environment("ANTHROPIC_", "CLAUDE_", "TERM", "BROWSER", "DISPLAY", "WAYLAND_DISPLAY")
    return subprocess.run([cli_path(), "auth", "login"], env=env, cwd="/").returncode == 0
