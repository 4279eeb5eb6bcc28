"""Times the daemon, with fifteen bots, memory, the mesh and telemetry, against the loopback stand-ins.

Exits with 1 if a figure misses its "must".
"""

import argparse
import asyncio
import platform
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from itertools import cycle
from math import inf
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from neural_bridge.engine.login import cli_path
from tests.memory import agree_to_everything
from tests.standins.model import Say, fill, say
from tests.standins.redis import RedisServer
from tests.world import THIRTEEN, Running, World, alive, said, until

# Before each message. It keeps clear of Discord's limit of five sends in five seconds.
_PAUSE = 1.3
_THINGS = ["budget", "garden", "launch", "holiday", "roof"]


def long_answer(_request: object) -> Say:
    """300 words: the first after 0.5 s, the last at 5.5 s, by the clock so that no drift builds up."""
    loop, pieces = asyncio.get_running_loop(), []
    for number in range(300):
        due = asyncio.Event()
        loop.call_later(0.5 + 5 * number / 299, due.set)
        pieces += [due, f"w{number} "]
    return say(*pieces)


async def start(world: World) -> tuple[Running, float]:
    """A daemon, and the seconds until every bot listens."""
    bots, pollers = world.discord.bots.values(), world.telegram.bots.values()
    await until(lambda: not any(bot.online for bot in bots))
    polls = {bot.name: bot.polls for bot in pollers}
    began = time.monotonic()
    daemon = await world.spawn("run")
    await until(lambda: all(bot.online for bot in bots), every=0.005)
    await until(lambda: all(bot.polls > polls[bot.name] for bot in pollers), every=0.005)
    return daemon, time.monotonic() - began


class Bench:
    def __init__(self, world: World, agent: str, runs: int) -> None:
        self.world = world
        self.agent = agent
        self.runs = runs
        self.jobs = 0
        self.missed = False

    def row(
        self, name: str, value: float, unit: str, bare: float = 0, must: float = inf, aim: float = inf
    ) -> None:
        """With `bare`, the targets are shares of it."""
        judged = value / bare if bare else value
        targets = {"must": must, "aim": aim}
        verdict = ", ".join(
            f"{kind} {target:g}: {'met' if judged <= target else 'MISSED'}"
            for kind, target in targets.items()
            if target < inf
        )
        self.missed |= judged > must
        shown = f"{value * 1000:,.0f}" if unit == "ms" else f"{value:,.1f}"
        print(
            f"{name:<56}{shown:>7} {unit:<5}{f'{judged:.3f} of bare' if bare else '':<16}{verdict}",
            flush=True,
        )

    async def middle(self, measure: Callable[[], Awaitable[Any]]) -> list[float]:
        """The median of each figure that `measure` returns."""
        return [median(column) for column in zip(*[await measure() for _ in range(self.runs)], strict=True)]

    async def bare(self) -> tuple[float]:
        began = time.monotonic()
        process = await asyncio.create_subprocess_exec(
            *(cli_path(), "-p", "hi"),
            env=self.world.env,
            cwd=self.world.folder / "tmp",
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.DEVNULL,
        )
        assert await process.wait() == 0
        return (time.monotonic() - began,)

    async def beside_bare(self) -> tuple[float, ...]:
        """A bare command and a first turn, taken in turn, since the speed of a machine drifts."""
        await asyncio.sleep(_PAUSE)
        return *await self.bare(), *await self.turn()

    async def restart(self) -> tuple[float]:
        daemon, took = await start(self.world)
        await daemon.stop()
        return (took,)

    async def mention(self, channel: Any, text: str = "hi") -> None:
        self.jobs += 1
        if channel is self.world.telegram.dm(self.agent):
            await self.world.telegram.say(channel, text)
        else:
            await self.world.discord.say(channel, f"{self.world.discord.bots[self.agent].mention} {text}")

    async def turn(
        self, channel: Any = None, text: str = "hi", *, typed: bool = False
    ) -> tuple[float, float, float, float]:
        """Seconds to the model request, the first text and the last text, and the request's KB."""
        channel = channel or self.world.discord.add_channel("new")
        if typed:
            self.world.discord.start_typing(channel)
        await asyncio.sleep(_PAUSE)
        began, count = time.monotonic(), len(channel.messages)
        await self.mention(channel, text)
        await until(lambda: len(channel.messages) > count + 1, every=0.25)
        await self.world.settled(self.jobs)
        request, versions = self.world.model.requests[-1], channel.messages[-1].versions
        return request.at - began, versions[0][0] - began, versions[-1][0] - began, request.size / 1000

    async def burst(self) -> tuple[float]:
        channels = [self.world.discord.add_channel("burst") for _ in range(10)]
        await asyncio.sleep(1)
        began = time.monotonic()
        for channel in channels * 3:
            await self.mention(channel)
        await asyncio.sleep(2)
        await self.world.settled(self.jobs)
        return (max(channel.messages[-1].versions[-1][0] for channel in channels) - began,)

    async def squad(self) -> tuple[float]:
        """Three members and two rounds, from the command to the report."""
        model, members = self.world.model, ["research", "content", "social"]
        report = fill(1.0, decisions=["Ship"], dissent=[], open_questions=[], action_items=[])
        model.script("senior-pm", fill(1.0, frame="Ship?", members=members), report)
        for member in members * 2:
            model.script(member, fill(1.0, reply="Yes.", agrees=True))
        await asyncio.sleep(5)
        began, self.jobs = time.monotonic(), self.jobs + 9
        await self.world.discord.say(self.world.discord.add_channel("squad"), "/squad-discuss the launch")
        await asyncio.sleep(4)
        await self.world.settled(self.jobs)
        return (list(self.world.discord.channels.values())[-1].messages[-1].versions[-1][0] - began,)

    async def calls(self) -> int:
        """With the flush and the gate."""
        model, channel = self.world.model, self.world.discord.add_channel("calls")
        agree_to_everything(self.world)
        agreeing, model.otherwise = model.otherwise, fill()
        await self.world.tell(channel, "/flush")
        model.otherwise, before, self.jobs = agreeing, len(model.requests), self.jobs + 1
        concept = {"slug": "the-plan", "summary": "The plan", "quotes": ["the budget stays"]}
        model.script("flush", fill(concepts=[concept]))
        for thing in _THINGS * 2:
            await self.turn(channel, f"the {thing} stays as it is")
        for command in ("/flush", "/compile"):
            await self.world.tell(channel, command)
        model.otherwise, self.jobs = "Hello.", self.jobs + 2
        return len(model.requests) - before

    async def ask(self) -> tuple[float]:
        self.jobs += 1
        return await self.command("ask", self.agent, "hi")

    async def stop(self) -> tuple[float]:
        """From `/stop` to the end of the turn's process."""
        channel, asked = self.world.discord.add_channel("stop"), len(self.world.model.requests)
        self.world.model.script(self.agent, say(asyncio.Event()))
        await self.mention(channel)
        await until(lambda: len(self.world.model.requests) > asked)
        claude = max(self.world.started[-1].children(), key=lambda child: (child.create_time(), child.pid))
        began = time.monotonic()
        await self.world.discord.say(channel, "/stop")
        await until(lambda: said(channel) and not alive(claude), every=0.005)
        return (time.monotonic() - began,)

    async def command(self, *arguments: str) -> tuple[float]:
        # Not through the launcher, which imports the chat libraries to aim them at the stand-ins.
        self.world.command = [sys.executable, "-m", "neural_bridge"]
        began = time.monotonic()
        assert (await self.world.cli(*arguments)).code == 0
        return (time.monotonic() - began,)

    async def recovery(self, daemon: Running) -> Running:
        model, discord = self.world.model, self.world.discord
        cut, missed = discord.add_channel("cut"), discord.add_channel("missed")
        model.script(self.agent, say("Half", asyncio.Event()))
        await self.mention(cut)
        await until(lambda: said(cut))
        await daemon.kill()
        await self.mention(missed)
        began = time.monotonic()
        daemon, _ = await start(self.world)
        await self.world.settled(self.jobs)
        for name, channel in (("kill -9 mid-turn", cut), ("Message sent while down", missed)):
            assert said(channel) == ["Hello."]
            self.row(f"{name}: restart to its one answer", channel.messages[-1].versions[-1][0] - began, "ms")
        return daemon

    async def run(self) -> None:
        world, row = self.world, self.row
        world.model.otherwise = "Hello."
        await self.bare()
        [back_to_back] = await self.middle(self.bare)
        row('Bare claude -p, "hi", back to back', back_to_back, "ms")
        row("  its request", world.model.requests[-1].size / 1000, "KB")
        world.model.otherwise = long_answer
        [bare_long] = await self.middle(self.bare)
        row("Bare claude -p, 300 words", bare_long, "ms")

        await self.restart()
        row("Start to ready", *await self.middle(self.restart), "ms", must=1.3, aim=0.6)
        daemon, _ = await start(self.world)
        calls = len(world.model.requests)
        await asyncio.sleep(8)
        memory = [
            each.memory_full_info() for each in (psutil.Process(daemon.process.pid), *daemon.children())
        ]
        kind = "pss" if hasattr(memory[0], "pss") else "rss"
        row(
            f"Idle {kind.upper()}",
            sum(getattr(each, kind) for each in memory) / 2**20,
            "MiB",
            must=150,
            aim=100,
        )
        row("Idle model calls", len(world.model.requests) - calls, "", must=0)

        world.model.otherwise = "Hello."
        bare_hi, request, _, reply, size = await self.middle(self.beside_bare)
        row('Bare claude -p, "hi", after the same pause as a message', bare_hi, "ms")
        # It drifts, and the shares should not gain by a slow spell.
        bare_hi = min(bare_hi, back_to_back)
        row('First "hi" in a conversation, to the model request', request, "ms")
        row("  to the reply", reply, "ms", bare_hi, must=1.5)
        row("  its request", size, "KB")
        _, _, reply, _ = await self.middle(lambda: self.turn(typed=True))
        row("  to the reply, when the owner was seen typing", reply, "ms", bare_hi, aim=0.25)
        ten = [await self.turn(world.discord.general) for _ in range(10)]
        request, _, reply, _ = map(median, zip(*ten[1:], strict=True))
        row('Follow-up "hi", to the model request', request, "ms")
        row("  to the reply", reply, "ms", bare_hi, must=0.15, aim=0.10)
        row("  its request on turn 10", ten[-1][3], "KB", must=25, aim=12)
        questions = (f"what did we settle about the {thing} last week?" for thing in cycle(_THINGS))
        _, _, reply, _ = await self.middle(lambda: self.turn(world.discord.general, next(questions)))
        row("  a question, which is searched for in memory", reply, "ms", bare_hi)
        await self.turn(telegram := world.telegram.dm(self.agent))
        _, _, reply, _ = await self.middle(lambda: self.turn(telegram))
        row("  to the reply, on Telegram", reply, "ms", bare_hi, must=0.15, aim=0.10)

        world.model.otherwise = long_answer
        _, first, last, _ = await self.middle(lambda: self.turn(world.discord.general))
        row("300 words as a follow-up, first text", first, "ms", bare_long, must=0.10, aim=0.092)
        row("  last text", last, "ms", bare_long, must=1, aim=0.975)
        _, first, last, _ = await self.middle(lambda: self.turn(telegram))
        row("  first text, on Telegram", first, "ms", bare_long, must=0.10, aim=0.092)
        row("  last text, on Telegram", last, "ms", bare_long, must=1, aim=0.975)
        _, first, _, _ = await self.middle(self.turn)
        row("300 words in a new conversation, first text", first, "ms", bare_long)
        _, first, _, _ = await self.middle(lambda: self.turn(typed=True))
        row("  when the owner was seen typing", first, "ms", bare_long, must=0.10)
        world.model.otherwise = say(1.0, "Hello.")
        row(
            "30 messages in 10 chats, 1 s answers",
            *await self.middle(self.burst),
            "ms",
            bare_long,
            must=0.65,
            aim=0.42,
        )

        row("A squad of three, two rounds, 1 s answers", *await self.middle(self.squad), "ms", must=8)

        world.model.otherwise = "Hello."
        row("/stop, to the end of the turn and its process", *await self.middle(self.stop), "ms")
        row("Model calls for ten messages that yield one concept", await self.calls(), "")
        daemon = await self.recovery(daemon)
        row("ask, with the daemon up", *await self.middle(self.ask), "ms", bare_hi)
        await daemon.stop()
        row("ask, with no daemon", *await self.middle(self.ask), "ms", bare_hi)


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agent", default="luna", choices=THIRTEEN)
    parser.add_argument("--runs", type=int, default=5, help="each figure is the median of this many")
    options = parser.parse_args()
    print(f"{platform.platform(terse=True)}, {psutil.cpu_count()} cores, Python {platform.python_version()}")
    with tempfile.TemporaryDirectory() as folder:
        (redis := RedisServer(Path(folder))).start()
        try:
            async with World(Path(folder)) as world:
                world.constants = {}
                world.discord.rate_limits = world.telegram.rate_limits = True
                world.env |= redis.env | {"NB_MESH_KEY": "a-dummy-mesh-key-of-some-length-0"}
                world.env["NB_AGENT_TELEMETRY_PATH"] = str(world.folder / "telemetry/snapshot.json")
                world.add_telegram_bots(options.agent, "loid")
                world.add_bots(*THIRTEEN)
                bench = Bench(world, options.agent, options.runs)
                await bench.run()
        finally:
            redis.kill()
    return int(bench.missed)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
