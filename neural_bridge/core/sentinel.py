"""Tells the owner of trouble that lasts, once, and once more when it is over."""

import asyncio
import shutil
import time

from neural_bridge.core.health import LOGIN, Health
from neural_bridge.home import Home
from neural_bridge.markdown import literal
from neural_bridge.store import Store
from neural_bridge.store.failures import DiskFailed
from neural_bridge.store.health import Condition, Kind

LOOK_EVERY = 10.0
DOWN_SECONDS = 300.0
FAILURES = 3
STEADY_SECONDS = 60.0
"""A part has to work for this long before it counts as mended, so that one that flaps alerts once."""
LOW_DISK = 200 * 10**6
FULL_DISK = 10**6
OUTAGE = "outage"
"""Begins the name of a file in `.run/` that says that the owner was told of a stopped team."""
STARTS = "starts"
"""The file in `.run/` with the times of the starts that have not lasted."""
_DISK = "Disk space"
_STOPPED = {f"{OUTAGE}-daemon": "the daemon"}


class Sentinel:
    def __init__(self, store: Store, health: Health, home: Home) -> None:
        self._store = store
        self._health = health
        self._home = home
        self._began = time.time()
        self._low: bool | None = None

    async def run(self) -> None:
        while True:
            await asyncio.sleep(LOOK_EVERY)
            await self._measure_disk()
            conditions = self._store.conditions.all()
            self._raise_alarms(conditions)
            if time.time() - self._began >= STEADY_SECONDS:
                (self._home.run / STARTS).unlink(missing_ok=True)
                self._clear_alarms(conditions)

    async def _measure_disk(self) -> None:
        root = self._home.root
        free = (await asyncio.to_thread(shutil.disk_usage, root)).free
        if free < FULL_DISK:
            self._store.fail(DiskFailed(root, "no space is left"))
        if (low := free < LOW_DISK * (1.5 if self._low else 1)) != self._low:
            self._low = low
            words = f"The disk that holds {root} has under {LOW_DISK // 10**6} MB free. Free some space."
            self._health.advise(_DISK, f"{words} When it is full, the team stops until there is room." * low)

    def _raise_alarms(self, conditions: list[Condition]) -> None:
        now, told = time.time(), self._store.alarms.parts()
        failing = [each for each in conditions if each.failures and each.part not in told]
        bots = [each for each in failing if each.kind == Kind.BOT]
        if any(now - bot.since >= DOWN_SECONDS for bot in bots):
            # One outage takes its bots down some moments apart.
            down = [bot for bot in bots if now - bot.since >= DOWN_SECONDS / 2]
            why = " ".join(dict.fromkeys(bot.detail for bot in down))
            minutes = (now - min(bot.since for bot in down)) / 60
            self._health.sound(f"Down for {minutes:.0f} minutes: {_names(down)}. {why}".strip(), down)
        # Work that fails for want of the login is no second trouble.
        known = {each.detail for each in conditions if each.name == LOGIN}
        for each in failing:
            if each.name in (LOGIN, _DISK):
                self._health.sound(each.detail, [each])
            elif each.kind == Kind.TASK and each.detail not in known and _keeps_failing(each, now):
                self._health.sound(f"{each.name} keeps failing: {literal(each.detail)}", [each])

    def _clear_alarms(self, conditions: list[Condition]) -> None:
        now, mended = time.time(), []
        with self._store.transaction():
            for post, parts in self._store.alarms.all().items():
                # A bot whose token was taken away has no condition. Its all-clear waits for it to come back.
                about = [each for each in conditions if each.part in parts]
                if about and all(not each.failures and now - each.since >= STEADY_SECONDS for each in about):
                    self._store.alarms.end(post, about)
                    mended += about
            outages = list(self._home.run.glob(f"{OUTAGE}-*"))
            if mended or outages:
                stopped = {_STOPPED.get(each.name, "the disk and the store") for each in outages}
                self._health.all_clear(", ".join(filter(None, [_names(mended), *sorted(stopped)])))
        for outage in outages:
            outage.unlink()


def _keeps_failing(task: Condition, now: float) -> bool:
    return task.failures >= FAILURES and now - task.since >= DOWN_SECONDS


def _names(conditions: list[Condition]) -> str:
    return ", ".join(each.name for each in conditions)
