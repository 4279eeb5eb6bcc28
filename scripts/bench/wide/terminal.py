"""The commands, the plugin's hooks and the library."""

import asyncio
import os
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial
from unittest.mock import patch

from neural_bridge import NeuralBridge
from neural_bridge.home import Home
from scripts.bench import hooks, mesh
from scripts.bench.homes import Words
from scripts.bench.wide.chat import settle
from scripts.bench.wide.figures import Figures
from tests.world import LAUNCH, World

_QUICK = [
    *("--help", "status", "usage", "agents", "audit --last 20", "audit", "review", "mesh status"),
    *("service print --kind systemd", "telemetry export-registry"),
]


class Terminal:
    def __init__(self, world: World, figures: Figures, words: Words) -> None:
        self.world = world
        self.figures = figures
        self.words = words

    async def command(self, *arguments: str, says: str = "") -> float:
        # The launcher aims the chat libraries at the stand-ins, and only `doctor` uses them.
        self.world.command = LAUNCH if arguments == ("doctor",) else [sys.executable, "-m", "neural_bridge"]
        began = time.monotonic()
        running = await self.world.spawn(*arguments)
        code, took = await running.process.wait(), time.monotonic() - began
        assert code == 0 and says in running.out, running.out + running.err
        return took

    async def commands(self) -> None:
        time, command, line = self.figures.time, self.command, self.words.line
        for arguments in _QUICK:
            await time(f"`{arguments}`", partial(command, *arguments.split()))
        await time("`recall`", lambda: command("recall", line()))
        await time("`ask`", lambda: command("ask", "luna", line(), says="Noted"))
        await time("`doctor`", lambda: command("doctor"), 1)

    async def memory(self) -> None:
        time, command = self.figures.time, self.command

        async def flush_and_compile() -> tuple[float, float]:
            await command("ask", "luna", f"{self.words.line()} {''.join(self.words.some(2))}")
            return await command("flush", says="gate: 2"), await command("compile", says="promoted")

        async def forget() -> float:
            await command("ask", "luna", word := f"secret{self.words.random.getrandbits(40)}")
            return await command("forget", "--yes", word, says="Forgotten")

        # What the rows above left is cleared with no concept coming of it.
        self.world.sql("UPDATE entries SET flushed = 1 WHERE NOT flushed")
        await time("`compile`, with nothing waiting", lambda: command("compile", says="No concepts"))
        await time("`flush` of a turn / `compile` of its two concepts", flush_and_compile)
        await time("`lint`", lambda: command("lint"), 1)
        await time("`forget --yes`", forget, 1)

    async def backup_and_restore(self) -> tuple[float, float]:
        """Into a second home, since the first is in use."""
        world, file = self.world, str(self.world.folder / "backup.zip")
        saving, second = await self.command("backup", file), world.folder / "second"
        second.mkdir()
        shutil.copy(world.home / "config.yaml", second)
        world.env["NB_HOME"] = str(second)
        restoring = await self.command("restore", file, says="Restored")
        world.env["NB_HOME"] = str(world.home)
        return saving, restoring

    async def hooks(self) -> None:
        home = Home(self.world.home)

        async def hook(title: str, event: Callable[[], hooks.Event]) -> float:
            return (await asyncio.to_thread(hooks.run, home, title, event()))[0]

        for title, event in hooks.cases(home, self.world.folder, self.words, 20).items():
            await self.figures.time(f"Hook {title}", partial(hook, title, event))
        await self.figures.time(
            "`ask`, with those sessions spooled", lambda: self.command("ask", "luna", self.words.line()), 1
        )
        await settle(self.world)

    async def library(self) -> None:
        """On the daemon's Redis. Its calls block, so they run beside the stand-ins' loop."""
        line = self.words.line

        def timed(*calls: Callable[[], object]) -> list[float]:
            return [ms / 1000 for ms in mesh.medians(*calls, rounds=20)]

        env = self.world.env
        with (
            patch.dict(os.environ, env, clear=True),
            NeuralBridge() as bridge,
            mesh.hub(self.world.folder, "barn", env["REDIS_URL"], env["REDIS_PASSWORD"]) as other,
        ):
            register = partial(
                bridge.register_script_capability, "cap:count", 'wc -w <<<"$text"', line(), ["text"]
            )
            for name, calls in {
                "open and close": [lambda: NeuralBridge().close()],
                "register / approve / invoke a script": [
                    register,
                    partial(bridge.approve_capability, "cap:count"),
                    lambda: bridge.invoke_capability("cap:count", {"text": line()}),
                ],
                "list / suggest capabilities": [bridge.list_capabilities, lambda: bridge.suggest(line())],
                "a handoff, there and back": [partial(mesh.round_trip, bridge, other)],
                "list hubs / missions": [bridge.list_hubs, bridge.list_missions],
            }.items():
                await self.figures.time(f"Library: {name}", partial(asyncio.to_thread, timed, *calls), 1)
