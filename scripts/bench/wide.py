"""Times each command and chat feature on a new home, a year's home and ten times that.

A year is 20,000 turns, 2,000 concepts and a 10,000-note vault, of made-up words.
"""

import argparse
import asyncio
import re
import sqlite3
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import Any

from neural_bridge.home import Home
from scripts.bench.recall import Words, fill
from tests.standins.model import actions
from tests.world import ROOT, THIRTEEN, World, until

_COMMANDS = ["--help", "status", "usage", "agents", "audit --last 20", "audit", "review", "mesh status"]
_CHAT = ["/help", "/status", "/usage", "/inbox", "/schedules", "/agents", "/new"]


def _history(path: Path, turns: int, words: Words, place: str) -> None:
    """As finished turns leave the store. Half are in one conversation, and one in twenty has an action."""
    now, clean = time.time(), "owner team"
    with closing(sqlite3.connect(path)) as store, store:
        for job in range(1, turns + 1):
            where = place if job % 2 else f"discord:{job % 300}:"
            at, asked, reply = now - 80 * 86_400 * (1 - job / turns) - 86_400, words.line(), words.line()
            store.execute("INSERT OR IGNORE INTO conversations (key) VALUES (?)", (where,))
            said = "INSERT INTO messages (conversation,id,author,text,labels,at,job) VALUES (?,?,?,?,?,?,?)"
            seq = store.execute(said, (where, f"old-{job}", "owner", asked, clean, at, None)).lastrowid
            store.execute(said, (where, f"reply-{job}", "luna", reply, clean, at, job))
            store.execute(
                "INSERT INTO jobs (conversation, message, agent, labels, priority, state, outcome) "
                "VALUES (?, ?, 'luna', ?, 2, 'done', 'succeeded')",
                (where, seq, clean),
            )
            store.execute(
                "INSERT INTO outbox (conversation, job, agent, kind, text, final, delivered) "
                "VALUES (?, ?, 'luna', 'reply', ?, 1, 1)",
                (where, job, reply),
            )
            store.execute("INSERT INTO parts VALUES (?, 0, '', ?, ?, '', 'luna', ?)", (job, at, reply, job))
            store.execute("INSERT INTO usage VALUES (?, 'luna', 100, 3000, 50)", (at,))
            for speaker in ("owner", "luna"):
                row = (f"{speaker}{job}", where, speaker, clean, at)
                store.execute(
                    "INSERT INTO entries VALUES (NULL, ?, 'luna', ?, ?, ?, ?, NULL, 'gone', 1, 0)", row
                )
            if job % 20 == 0:
                store.execute(
                    "INSERT INTO actions (job,position,request,key,at,ok,receipt) VALUES (?,0,?,?,?,1,?)",
                    (job, '{"action": "comment"}', job, at, reply),
                )


class Wide:
    def __init__(self, world: World, runs: int) -> None:
        self.world = world
        self.runs = runs
        self.words = Words()
        self.figures: dict[str, float] = {}

    async def time(self, name: str, measure: Callable[[], Awaitable[float]], runs: int = 0) -> None:
        self.figures[name] = median([await measure() for _ in range(runs or self.runs)])

    async def command(self, *arguments: str) -> float:
        self.world.command = [sys.executable, "-m", "neural_bridge"]
        began = time.monotonic()
        running = await self.world.spawn(*arguments)
        assert await running.process.wait() == 0, running.err
        return time.monotonic() - began

    async def answered(self, act: Awaitable[Any]) -> float:
        """Seconds to the next message in the channel."""
        channel = self.world.discord.general
        count, began = len(channel.messages), time.monotonic()
        await act
        new = await until(
            lambda: [each for each in channel.messages[count:] if each.author != "owner"], 600, 0.1
        )
        await self.world.quiet()
        await asyncio.sleep(0.2)
        return float(new[0].versions[0][0] - began)

    async def chat(self, text: str) -> float:
        return await self.answered(self.world.discord.say(self.world.discord.general, text))

    async def tap(self) -> float:
        retire = {"action": "retire_agent", "agent_id": "ux-designer"}
        (self.world.home / "agents/ux-designer.retired").unlink(missing_ok=True)
        self.world.model.script("recruiter", "Yes." + actions(retire))
        await self.chat("@recruiter hi")
        return await self.answered(self.world.discord.press(self.world.cards()[-1], "Approve"))

    async def run(self, years: int) -> None:
        world, words, vault = self.world, self.words, self.world.folder / "vault"
        vault.mkdir()
        world.configure(memory={"folders": [str(vault)]})
        world.env["PYTHONPATH"] = str(ROOT)
        await self.command("status")
        if years:
            fill(Home(world.home), vault, words, 100_000 * years)
            _history(world.home / "state.db", 20_000 * years, words, f"discord:{world.discord.general.id}:")
        await self.time("recall, building its index", lambda: self.command("recall", words.line()), 1)

        world.command, began = [sys.executable, "-m", "scripts.bench.stalls"], time.monotonic()
        daemon = await world.start(*THIRTEEN)
        self.figures["run, to ready"] = time.monotonic() - began
        await asyncio.sleep(3)
        started = len(daemon.err)
        await self.time("A conversation's first turn", lambda: self.chat("@luna hi"), 1)
        await self.time('A follow-up "hi"', lambda: self.chat("@luna hi"))
        await self.time("A follow-up with recall", lambda: self.chat(f"@luna {words.line()}"))
        for text in _CHAT:
            await self.time(text, lambda text=text: self.chat(text))
        for text in ("/recall", "/remember"):
            await self.time(text, lambda text=text: self.chat(f"{text} {words.line()}"))
        await self.time("A card's tap, to its receipt", self.tap)
        await self.chat("/remember the zeppelin")
        await self.time("/forget, to its card", lambda: self.chat("/forget zeppelin"), 1)
        approve = world.discord.press(world.cards()[-1], "Approve")
        await self.time("/forget, from the tap", lambda: self.answered(approve), 1)

        for line in _COMMANDS:
            await self.time(line, lambda line=line: self.command(*line.split()))
        await self.time("recall", lambda: self.command("recall", words.line()))
        await self.time("ask", lambda: self.command("ask", "luna", "hi"))
        await self.time("compile, with nothing waiting", lambda: self.command("compile"))
        await self.time("lint", lambda: self.command("lint"), 1)
        await self.time("backup", lambda: self.command("backup", str(world.folder / "backup.zip")), 1)
        stalls = sorted(re.findall(r"^stall (\S+) (.*)", daemon.err[started:], re.MULTILINE), reverse=True)
        self.figures["The loop's longest stall (0 is under 10 ms)"] = float(stalls[0][0]) if stalls else 0
        for took, what in stalls[:5]:
            print(f"{years} years: {took} s in {what}", file=sys.stderr)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("years", type=int, nargs="*", default=[0, 1, 10])
    parser.add_argument("--runs", type=int, default=5, help="each figure is the median of this many")
    options, columns = parser.parse_args(), []
    for years in options.years:
        with tempfile.TemporaryDirectory() as folder:
            async with World(Path(folder)) as world:
                await (wide := Wide(world, options.runs)).run(years)
        columns.append(wide.figures)
    print("| ms |" + "".join(f" {years} years |" for years in options.years))
    for name in columns[0]:
        print(f"| {name} |" + "".join(f" {column[name] * 1000:,.0f} |" for column in columns))


if __name__ == "__main__":
    asyncio.run(main())
