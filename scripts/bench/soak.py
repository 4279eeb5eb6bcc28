"""Runs many turns through one daemon that may open 256 descriptors, as under launchd, and watches its size.

Exits with 1 if memory, descriptors or child processes grow.
"""

import argparse
import asyncio
import os
import resource
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from tests.standins.discord.world import Thread
from tests.standins.model import Request, actions, use
from tests.world import THIRTEEN, Running, World, until

DESCRIPTORS = 256
_SAMPLES = 10
# Allowed from the second sample, by which everything is loaded, to the last. SQLite's caches fill meanwhile.
_SLACK_MIB = 6
_SLACK_DESCRIPTORS = 8


class Sample(NamedTuple):
    turns: int
    mib: float
    descriptors: int
    children: int
    threads: int
    seconds: float


class Soak:
    """Mostly follow-ups. Among them are new threads, tool calls, handoffs and GitHub writes."""

    def __init__(self, world: World, bots: Sequence[str] = THIRTEEN, kept: int = 12) -> None:
        self.world = world
        self._kept = kept
        self.most_descriptors = 0
        self._sent = 0
        world.add_bots(*bots)
        world.add_telegram_bots("luna", "loid")
        world.model.otherwise = self._answer
        self._places = [world.discord.add_channel(f"room-{number}") for number in range(4)]

    async def start(self) -> Running:
        # The child inherits it.
        ours = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, ours[1]))
        try:
            self.daemon = await self.world.start()
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, ours)
        self._process = psutil.Process(self.daemon.process.pid)
        return self.daemon

    def _answer(self, request: Request) -> Any:
        self.world.model.requests.clear()
        asked = request.prompt.rpartition("<request")[2]
        if "please search" in asked:
            return use("mcp__team__memory_search", query="garden notes")
        if "please file" in asked:
            return "Filing it." + actions({"action": "create_issue", "title": "A task", "body": "Do it."})
        if "please hand" in asked:
            return "Passing it on." + actions({"action": "handoff", "to": "echo", "task": "Check it."})
        return "Noted, and here are a few more words about that."

    async def _round(self, number: int) -> None:
        discord, telegram = self.world.discord, self.world.telegram
        if number % 5 == 0:
            # Discord archives an idle thread, and only then does discord.py forget it.
            if isinstance(idle := self._places[number // 5 % 4], Thread):
                idle.archived = True
            self._places[number // 5 % 4] = discord.add_thread(discord.general, f"thread-{number}")
        # A real transcript is replaced as it grows. The scripted model reports no growth.
        if number % 25 == 24:
            await self._say(telegram, telegram.dm("luna"), "/new")
        wish = {1: "search", 4: "file", 7: "hand"}.get(number % 10, "note")
        for index, place in enumerate(self._places):
            await self._say(discord, place, f"@luna please {'note' if index else wish} garden plan {number}")
        await self._say(telegram, telegram.dm("luna"), f"please note private plan {number}")
        await self._settle()

    async def _say(self, service: Any, place: Any, text: str) -> None:
        self._sent += 1
        await service.say(place, text)

    async def _settle(self) -> None:
        def settled() -> bool:
            self.most_descriptors = max(self.most_descriptors, self._process.num_fds())
            [(heard, busy)] = self.world.sql(
                "SELECT (SELECT count(*) FROM messages WHERE author = 'owner'), "
                "EXISTS (SELECT 1 FROM jobs INDEXED BY open_jobs WHERE state != 'done') "
                "OR EXISTS (SELECT 1 FROM outbox WHERE final AND NOT delivered)"
            )
            return heard == self._sent and not busy

        try:
            await until(settled, 120, every=0.04)
        except AssertionError:
            print(f"Stuck after {self._sent} messages.", file=sys.stderr)
            for sql in (
                "SELECT count(*) FROM messages WHERE author = 'owner'",
                "SELECT * FROM jobs WHERE state != 'done'",
                "SELECT * FROM outbox WHERE NOT delivered",
            ):
                print(sql, self.world.sql(sql), file=sys.stderr)
            print(self.daemon.err[-4000:], file=sys.stderr)
            raise

    async def fill(self, conversations: int) -> None:
        """With 24, the most processes that default settings allow: twelve kept and twelve at work."""
        for number in range(conversations):
            place = self.world.discord.add_channel(f"crowd-{number}")
            await self._say(self.world.discord, place, f"@{THIRTEEN[number % 13]} please note this")
        await self._settle()

    def turns(self) -> int:
        return int(self.world.sql("SELECT count(*) FROM jobs WHERE outcome = 'succeeded'")[0][0])

    async def run(self, turns: int, samples: int = _SAMPLES) -> list[Sample]:
        taken, number = [], 0
        for sample in range(1, samples + 1):
            began = time.monotonic()
            while self.turns() < turns * sample / samples:
                await self._round(number := number + 1)
            seconds, process = time.monotonic() - began, self._process
            # Processes that were dropped take a moment to exit.
            await until(lambda: len(self.daemon.children()) <= self._kept)
            memory = process.memory_info()
            sizes = (
                # Less the pages of libraries, which the system takes back as it likes, hiding any growth.
                (memory.rss - getattr(memory, "shared", 0)) / 2**20,
                process.num_fds(),
                len(process.children(recursive=True)),
            )
            taken.append(Sample(self.turns(), *sizes, process.num_threads(), seconds))
            print("{:>7} {:>9.1f} {:>12} {:>9} {:>8} {:>8.1f}".format(*taken[-1]), flush=True)
        return taken

    def problems(self, first: Sample, last: Sample) -> list[str]:
        failed = self.world.sql("SELECT count(*) FROM jobs WHERE outcome = 'failed' OR attempts > 1")[0][0]
        checks = {
            "memory grew": last.mib - first.mib > _SLACK_MIB,
            "descriptors grew": last.descriptors - first.descriptors > _SLACK_DESCRIPTORS,
            "child processes grew": last.children > first.children + 1,
            "turns failed": failed,
            "the log has a traceback": "Traceback" in self.world.logs(),
        }
        return [name for name, found in checks.items() if found]


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=5000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        async with World(Path(folder)) as world:
            soak = Soak(world)
            daemon = await soak.start()
            await soak.fill(24)
            print("  turns       MiB  descriptors  children  threads  seconds")
            samples = await soak.run(options.turns)
            problems = soak.problems(samples[1], samples[-1])
            await daemon.stop()
            print(f"Most descriptors at once: {soak.most_descriptors} of {DESCRIPTORS}")
            print(f"state.db: {(world.home / 'state.db').stat().st_size / 2**20:.1f} MiB")
            print(f"Load average: {os.getloadavg()[1]:.1f}")
            print(f"FAILED: {', '.join(problems)}\n{daemon.err[-4000:]}" if problems else "Flat.")
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
