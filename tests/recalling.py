"""A home to search, for the tests of recall."""

import asyncio
import json
import random
from itertools import count

import pytest

from neural_bridge.app.hub import Hub
from neural_bridge.home import Home
from neural_bridge.memory import daily_log
from neural_bridge.memory.recall import (
    Recall,
    embedder,
    service,
)
from neural_bridge.model import CLEAN
from tests.world import until

KEYS = (f"{number:012x}" for number in count(1))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


class Memory:
    """A home with a vault beside it."""

    def __init__(self, folder):
        self.home, self.vault = Home(folder / "home"), folder / "vault"
        self.vault.mkdir(parents=True)
        self.configure(str(self.vault))
        self.hub = None

    def configure(self, *folders):
        write(self.home.config, json.dumps({"memory": {"folders": folders}}))

    async def __aenter__(self):
        self.home.run.mkdir(exist_ok=True)
        self.hub = Hub(self.home)
        self.recall = Recall(self.home, self.hub.config.settings, self.hub.roster)
        self.reports = []
        return self

    async def __aexit__(self, *error):
        await self.recall.close()

    async def say(self, *texts, labels=CLEAN, day="2027-03-01", agent="luna", speaker="owner", key=None):
        path = self.home.daily_logs / agent / f"{day}.md"
        new = [
            daily_log.Entry(key or next(KEYS), "09:00", speaker, labels, "terminal:chat:", t) for t in texts
        ]
        daily_log.append(path, new)
        await self.recall.changed(path)
        return path

    async def catch_up(self):
        """One round of what the daemon does all day."""
        self.reports.clear()
        keeping_up = asyncio.create_task(self.recall.keep_up(self.reports.append))
        await until(lambda: self.reports, every=0.002)
        keeping_up.cancel()
        return self.reports[0]

    async def find(self, query, budget=4000, *, private=True, **options):
        return await self.recall.search(query, budget, private=private, **options)

    async def text(self, query, **options):
        return (await self.find(query, **options)).text


@pytest.fixture
async def memory(tmp_path, monkeypatch):
    # Or a busy machine would get the answer that a slow index gives.
    monkeypatch.setattr(service, "PATIENCE", 30)
    monkeypatch.setattr(service, "CHANGE_SECONDS", 30)
    monkeypatch.setattr(embedder, "PATIENCE", 30)
    async with Memory(tmp_path.resolve()) as memory:
        yield memory


def chatter(number, seed=1):
    rng = random.Random(seed)
    return [" ".join(f"w{rng.randrange(3000)}x" for _ in range(8)) for _ in range(number)]
