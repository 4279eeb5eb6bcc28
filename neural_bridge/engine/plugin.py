"""Installs the plugin in the owner's own Claude Code, through the bundled CLI."""

import json
import subprocess

from neural_bridge.children import environment
from neural_bridge.engine.login import cli_path
from neural_bridge.errors import Fixable
from neural_bridge.home import BUNDLED
from neural_bridge.markdown import literal

_PLUGIN = "neural-bridge-core@neural-bridge"


def is_installed() -> bool:
    return any(each["id"] == _PLUGIN for each in json.loads(_plugin("list", "--json")))


def install() -> None:
    _plugin("marketplace", "add", str(BUNDLED))
    _plugin("install", _PLUGIN)


def _plugin(*arguments: str) -> str:
    argv, failed = [str(cli_path()), "plugin", *arguments], f"`claude plugin {arguments[0]}`"
    try:
        result = subprocess.run(
            argv,
            env=environment("CLAUDE_") | {"DISABLE_AUTOUPDATER": "1"},
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
        )
    except subprocess.TimeoutExpired as error:
        raise Fixable(f"{failed} did not end. Run it yourself, as docs/plugin.md shows.") from error
    if result.returncode:
        reason = literal(result.stderr or result.stdout)
        raise Fixable(f"{failed} failed: {reason} Run it yourself, as docs/plugin.md shows.")
    return result.stdout
