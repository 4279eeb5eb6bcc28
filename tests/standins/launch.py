"""Runs the product's command line with discord.py aimed at the stand-in, and any long waits shortened."""

import json
import os
import pkgutil
import signal
import sys
from pathlib import Path

from neural_bridge import cli

# The product does so before it imports any of what follows.
cli.lighten_imports()

kept = Path(os.environ.get("NB_HOME", ""), "secrets.env").exists() or (Path.home() / "keyring.json").exists()
has_bots = kept or any(name.startswith("NB_DISCORD") or name == "PYTHONPATH" for name in os.environ)
if "setup" in sys.argv or (has_bots and {"run", "doctor"} & set(sys.argv)):
    import discord
    import yarl

    discord.http.Route.BASE = os.environ["STANDIN_DISCORD_API"]
    discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(os.environ["STANDIN_DISCORD_GATEWAY"])

    async def identify_at_once(self, shard_id, *, initial=False):
        """discord.py waits five seconds before each later session."""

    discord.Client.before_identify_hook = identify_at_once

for name, value in json.loads(os.environ.get("STANDIN_CONSTANTS", "{}")).items():
    owner, _, attribute = name.rpartition(".")
    target = pkgutil.resolve_name(f"neural_bridge.{owner}")
    getattr(target, attribute)
    setattr(target, attribute, value)

if name := os.environ.get("STANDIN_KILL_AFTER"):
    # kill -9 as that function first returns, for a moment that no stand-in can hold.
    owner, _, attribute = name.rpartition(".")
    function = getattr(target := pkgutil.resolve_name(f"neural_bridge.{owner}"), attribute)
    setattr(target, attribute, lambda *a, **k: (function(*a, **k), os.kill(os.getpid(), signal.SIGKILL)))

cli.main()
