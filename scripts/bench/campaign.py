"""Sends numbered messages over both platforms while it kills the daemon and breaks every service.

The seed fixes the messages, the faults and their times. Exits with 1 if a promise is broken.
"""

import argparse
import asyncio
import logging
import os
import random
import re
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from scripts.bench.verdict import Sent, Verdict, judge
from tests.standins.model import CUT, FOREVER, Refuse, Request, Say, actions, say, usage_limit
from tests.standins.redis import RedisServer
from tests.world import Running, World, said, until

_WISHES = ["chat", "chat", "file", "file", "comment", "hand"]
_MOST_ACTIONS = 5
_LONGEST_LIFE = 4.0
_LONGEST_CATCHING_UP = 10
_TARGET_SECONDS = 5


class Campaign:
    def __init__(self, world: World, redis: RedisServer, seed: int) -> None:
        self.world, self.redis = world, redis
        self.dice = random.Random(seed)
        self.sent: list[Sent] = []
        self.faults: Counter[str] = Counter()
        self._rules: list[tuple[str, Any]] = []
        self._model_faults: list[tuple[str, Say | Refuse]] = []
        self._limit_ends = 0
        world.use_subscription()
        world.add_bots("luna", "senior-pm", "echo")
        world.add_telegram_bots("luna", "senior-pm")
        # A variable's name has no hyphen.
        world.env["NB_TELEGRAM_TOKEN_SENIOR_PM"] = world.env.pop("NB_TELEGRAM_TOKEN_SENIOR-PM")
        world.env |= redis.env | {"NB_MESH_KEY": "nbk1-" + "5a" * 32}
        # Waiting messages go in as one turn, whose handoffs would share one budget.
        world.configure(turn_budget=50)
        world.github.add_issue("The one to comment on")
        world.model.otherwise = self._answer
        discord = world.discord
        self.places = [discord.general, discord.add_thread(discord.general, "work"), discord.dm("senior-pm")]
        self.places += [
            discord.add_channel("plans"),
            world.telegram.dm("luna"),
            world.telegram.dm("senior-pm"),
        ]

    def _answer(self, request: Request) -> Say | Refuse:
        """Names each request that it answers and each action that it asks for, to be counted later."""
        if time.time() < self._limit_ends:
            self.faults["usage limit refusals"] += 1
            return usage_limit(self._limit_ends)
        if self._model_faults:
            name, fault = self._model_faults.pop()
            self.faults[name] += 1
            return fault
        words, wanted = [], []
        for wish, number in re.findall(r"<request [^>]*>[^<]*?please (\w+) (\d+)", request.prompt):
            words.append(f"{'checked' if wish == 'check' else 'answered'}-{number}.")
            action = {
                "file": {"action": "create_issue", "title": f"write-{number}.", "body": "Once."},
                "comment": {"action": "comment", "issue_number": 1, "body": f"write-{number}."},
                "hand": {"action": "handoff", "to": "echo", "task": f"please check {number}"},
            }.get(wish)
            if action and len(wanted) < _MOST_ACTIONS:
                wanted.append(action)
                words.append(f"{'handing' if wish == 'hand' else 'writing'}-{number}.")
        pause = random.Random(words[0]).uniform(0, 0.6)
        return say("Let me see. ", pause, " ".join(words), actions(*wanted) if wanted else "")

    async def _send(self, place: Any, wish: str, agent: str) -> None:
        on_telegram = place in self.places[-2:]
        agent = place.bot.name if getattr(place, "bot", None) else agent
        # Luna's charter grants no comments.
        wish = "file" if (agent, wish) == ("luna", "comment") else wish
        self.sent.append(sent := Sent(len(self.sent), place, on_telegram))
        service = self.world.telegram if on_telegram else self.world.discord
        await service.say(place, f"@{agent} please {wish} {sent.number}")

    def _some_fault(self) -> Any:
        world, dice = self.world, self.dice
        status, after = dice.choice([None, 429, 500, 503]), dice.random() < 0.5
        # A 429 says that nothing was done.
        after &= status != 429
        name, service, method, path = dice.choice(
            [
                ("Discord send", world.discord, "POST", "/messages$"),
                ("Discord edit", world.discord, "PATCH", "/messages/"),
                ("Discord history", world.discord, "GET", "/messages$"),
                ("Telegram send", world.telegram, "POST", "/sendMessage"),
                ("Telegram edit", world.telegram, "POST", "/editMessageText"),
                ("Telegram poll", world.telegram, "POST", "/getUpdates"),
                ("GitHub write", world.github, "POST", "/(issues|comments)$"),
                ("GitHub read", world.github, "GET", "/(issues|comments)$"),
            ]
        )
        limited = {"headers": {"Retry-After": "1", "Via": "1.1 google"}} if status == 429 else {}
        if limited and service is world.discord:
            limited["body"] = {"message": "You are being rate limited.", "retry_after": 1, "global": False}
        kind = {None: "cut", 429: "429"}.get(status, "5xx") + (" after commit" if after else "")

        async def inject() -> None:
            self._rules.append(
                (f"{name.split()[0]} {kind}", service.fail(method, path, status, after, **limited))
            )

        return inject

    async def _drop(self, resumable: bool) -> None:
        self.faults["dropped gateway sockets"] += sum(bot.online for bot in self.world.discord.bots.values())
        await self.world.discord.drop(resumable=resumable)

    async def _break_model(self, cut: bool) -> None:
        overloaded = Refuse(529, "overloaded_error", "Overloaded")
        self._model_faults.append(
            ("model stream cut", say("Let me", CUT)) if cut else ("model 529", overloaded)
        )

    async def _reach_limit(self) -> None:
        self._limit_ends = int(time.time()) + 5

    async def _restart_redis(self) -> None:
        self.faults["Redis restarts"] += 1
        self.redis.kill()
        await asyncio.sleep(1)
        await asyncio.to_thread(self.redis.start)

    def _plan(self, messages: int, kills: int) -> list[tuple[bool, float, list[tuple[float, Any]]]]:
        """Each life of the daemon: whether it gets to start up, how long it lasts, and what happens."""
        dice, lives = self.dice, [list[Any]() for _ in range(kills)]
        for _ in range(messages):
            place, agent = dice.choice(self.places), dice.choice(["luna", "senior-pm"])
            dice.choice(lives).append(partial(self._send, place, dice.choice(_WISHES), agent))
        events = [self._some_fault() for _ in range(messages // 5)]
        events += [partial(self._drop, number % 2 == 0) for number in range(1 + kills // 4)]
        events += [partial(self._break_model, number % 2 == 0) for number in range(1 + kills // 10)]
        for event in events:
            dice.choice(lives).append(event)
        lives[kills // 3].append(self._reach_limit)
        lives[kills * 2 // 3].append(self._restart_redis)
        plan = []
        for life in lives:
            lasts = dice.uniform(0, _LONGEST_LIFE)
            # Some of it falls after the kill.
            times = sorted(dice.uniform(0, lasts * 1.2) for _ in life)
            dice.shuffle(life)
            plan.append((dice.random() > 0.15, lasts, list(zip(times, life, strict=True))))
        return plan

    async def _start(self, *, waiting: bool = True) -> Running:
        daemon = await self.world.spawn("run")
        if waiting:
            await until(
                lambda: "bot is connected" in daemon.err or daemon.process.returncode is not None, 120
            )
        return daemon

    async def _kill(self, daemon: Running, after: float = 0) -> None:
        await asyncio.sleep(after)
        assert daemon.process.returncode is None, f"The daemon ended by itself:\n{daemon.err}"
        await daemon.kill()
        self.faults["kill -9"] += 1

    def _open_jobs(self) -> int:
        return int(self.world.sql("SELECT count(*) FROM jobs WHERE state != 'done'")[0][0])

    def _is_busy(self) -> bool:
        heard = self.world.sql("SELECT count(*) FROM messages WHERE author = 'owner'")[0][0]
        return heard < len(self.sent) or bool(
            self.world.sql(
                "SELECT 1 FROM jobs WHERE state != 'done' UNION SELECT 1 FROM outbox WHERE NOT delivered "
                "UNION SELECT 1 FROM mission_jobs UNION SELECT 1 FROM mesh_outbox"
            )
        )

    async def run(self, messages: int, kills: int, patience: float) -> tuple[Verdict, Running]:
        # What is said before a home first reaches Discord is not for it to answer.
        await (await self.world.start()).stop()
        for number, (waiting, lasts, events) in enumerate(self._plan(messages, kills), 1):
            daemon = await self._start(waiting=waiting)
            if waiting and number % 2:
                # Or a backlog would build up, and a few large turns would answer everything at the end.
                with suppress(AssertionError):
                    await until(lambda: self._open_jobs() <= 3, _LONGEST_CATCHING_UP, every=0.1)
            killing, began = asyncio.create_task(self._kill(daemon, lasts)), time.monotonic()
            for at, event in events:
                await asyncio.sleep(began + at - time.monotonic())
                await event()
            await killing
            if number % 10 == 0:
                print(f"{number} kills, {len(self.sent)} messages, {self._open_jobs()} jobs open", flush=True)
        daemon = await self._start()
        # What is still not done by then is counted as lost.
        with suppress(AssertionError):
            await until(lambda: not self._is_busy(), patience, every=0.25)
        for name, rule in self._rules:
            self.faults[name] += rule.hits
            rule.clear()
        self._model_faults.clear()
        verdict = judge(self.world, self.sent)
        verdict.broken["work left unfinished"] = ["jobs, posts or mesh events"] * self._is_busy()
        return verdict, daemon

    async def cut_turns(self, daemon: Running, times: int) -> list[float]:
        """Seconds from a restart to the whole answer of the turn that the kill cut."""
        world, took = self.world, []
        for _ in range(times):
            channel = world.discord.add_channel("cut")
            world.model.script("luna", say("Half", FOREVER), "Whole.")
            await world.discord.say(channel, "@luna hi")
            await until(partial(said, channel), 120)
            await daemon.kill()
            began, daemon = time.monotonic(), await world.spawn("run")
            await until(lambda channel=channel: said(channel) == ["Whole."])
            took.append(time.monotonic() - began)
        await daemon.stop()
        return took


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--messages", type=int, default=1000)
    parser.add_argument("--kills", type=int, default=100)
    options = parser.parse_args()
    # A stand-in would print a traceback for each request whose sender was killed.
    logging.getLogger("aiohttp.server").setLevel(logging.CRITICAL)
    folder, began = Path(tempfile.mkdtemp(prefix="campaign-")), time.monotonic()
    redis = RedisServer(folder)
    redis.start()
    try:
        async with World(folder) as world:
            # The product's own waits, but for the 10 s that GitHub gets to settle, which outlast most lives.
            world.constants = {"workflows.chores.TIMES": {}, "github.writing.SETTLE_SECONDS": 2}
            world.discord.rate_limits = world.telegram.rate_limits = True
            campaign = Campaign(world, redis, options.seed)
            verdict, daemon = await campaign.run(options.messages, options.kills, patience=400)
            for name, count in [*sorted(campaign.faults.items()), *verdict.counts.items()]:
                print(f"{name:<52}{count:>7}")
            for name, cases in verdict.broken.items():
                print(f"{name:<52}{len(cases):>7}", *cases[:10], flush=True)
            took = await campaign.cut_turns(daemon, 5)
    finally:
        redis.kill()
    print(f"Restart to a cut turn's answer: {min(took):.1f} to {max(took):.1f} s, target {_TARGET_SECONDS}")
    print(f"It took {time.monotonic() - began:.0f} s. Load average: {os.getloadavg()[1]:.1f}")
    if any(verdict.broken.values()) or max(took) > _TARGET_SECONDS:
        print(f"FAILED. The home and the logs are in {folder}")
        return 1
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
