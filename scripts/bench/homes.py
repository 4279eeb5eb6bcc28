"""Made-up homes. A year is 20,000 turns, 2,000 concepts and a 10,000-note vault."""

import itertools
import random
import sqlite3
import time
from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from neural_bridge.home import Home
from neural_bridge.memory import daily_log
from neural_bridge.memory.wiki import Filing, Ruling, Verdict, Wiki
from neural_bridge.model import CLEAN, OUTSIDE, PRIVATE, Labels
from neural_bridge.store.database import Database

LINES_A_YEAR = 220_000
"""Roughly, in the logs, the concepts and the vault together."""
BUSIEST_CHANNEL = 1_000_000_000_000_000_001
"""On Discord. Half of all turns were Luna's there."""
_OTHERS = ["research", "content", "senior-pm"]


class Words:
    """Made-up words, as unevenly common as those of English are once its stopwords are gone."""

    def __init__(self, seed: int | None = 1) -> None:
        """Every seed draws on the same vocabulary."""
        self.random = random.Random(seed)
        syllables = [first + second for first in "bdfgklmnprtvz" for second in "aiou"]
        self._words = ["".join(each) for each in itertools.product(syllables, repeat=3)][:100_000]
        random.Random(1).shuffle(self._words)
        self._weights = list(itertools.accumulate(1 / (rank + 20) for rank in range(len(self._words))))

    def some(self, count: int) -> list[str]:
        return self.random.choices(self._words, cum_weights=self._weights, k=count)

    def line(self) -> str:
        """One in thirteen is not ASCII, as happens to typed text."""
        words = self.some(self.random.randint(4, 16))
        joint = " \N{EM DASH} " if len(words) == 5 else " the "
        return joint.join(" ".join(words[at : at + 2]) for at in range(0, len(words), 2)) + "."

    def lines(self, usual: int) -> list[str]:
        """Half of the time fewer than `usual`, and once in a thousand times twenty times as many."""
        return [self.line() for _ in range(1 + int(usual * self.random.lognormvariate(0, 1)))]

    def entry(self, speaker: str, text: str, labels: Labels = CLEAN, place: str = "t:c:") -> daily_log.Entry:
        return daily_log.Entry(self.random.randbytes(6).hex(), "09:00", speaker, labels, place, text)


class _Turn(NamedTuple):
    at: datetime
    log: str
    asked: daily_log.Entry
    reply: daily_log.Entry


def fill(home: Home, vault: Path, years: float) -> None:
    """The same each time, but for the dates, which end yesterday."""
    words = Words()
    Database(home.database).close()
    vault.mkdir(parents=True, exist_ok=True)
    if turns := _logs(home, words, int(20_000 * years)):
        _history(home.database, turns)
        _concepts(home, words, turns)
        _vault(vault, words, len(turns) // 2)


def _logs(home: Home, words: Words, count: int) -> list[_Turn]:
    turns, logs, end = [], defaultdict(list), time.time() - 86_400
    for number in range(count):
        at = datetime.fromtimestamp(end - (count - number) * 365 * 86_400 / 20_000, UTC)
        agent = "luna" if number % 2 else words.random.choice(_OTHERS)
        place = f"discord:{BUSIEST_CHANNEL if number % 2 else number // 40}:"
        labels = words.random.choices([CLEAN, PRIVATE, OUTSIDE], [6, 3, 1])[0]
        asked = words.entry("owner", words.line(), CLEAN if labels.outside else labels, place)
        reply = words.entry(agent, "\n".join(words.lines(2)), labels, place)
        turns.append(_Turn(at, log := f"daily-logs/{agent}/{at:%Y-%m-%d}.md", asked, reply))
        logs[log] += asked, reply
    with patch("os.fsync"):
        for log, entries in logs.items():
            daily_log.append(home.root / log, entries)
    return turns


def _history(path: Path, turns: list[_Turn]) -> None:
    """As finished turns leave the store, with none pruned. One in twenty has an action."""
    clean = "owner team"
    with closing(sqlite3.connect(path)) as store, store:
        store.execute("PRAGMA cache_size = -200000")
        for job, (when, log, asked, reply) in enumerate(turns, 1):
            at, where, agent = when.timestamp(), asked.place, reply.speaker
            store.execute("INSERT OR IGNORE INTO conversations (key) VALUES (?)", (where,))
            for each, by in ((asked, None), (reply, job)):
                store.execute(
                    "INSERT INTO messages (conversation,id,author,text,labels,at,job) VALUES (?,?,?,?,?,?,?)",
                    (where, each.key, each.speaker, each.text, clean, at, by),
                )
                store.execute(
                    "INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?, NULL, ?, 1, 0)",
                    (each.key, agent, where, each.speaker, clean, at, log),
                )
            store.execute(
                "INSERT INTO jobs (conversation, message, agent, labels, priority, state, outcome) "
                "VALUES (?, ?, ?, ?, 2, 'done', 'succeeded')",
                (where, 2 * job - 1, agent, clean),
            )
            store.execute(
                "INSERT INTO outbox (conversation, job, agent, kind, text, final, delivered) "
                "VALUES (?, ?, ?, 'reply', ?, 1, 1)",
                (where, job, agent, reply.text),
            )
            store.execute(
                "INSERT INTO parts VALUES (?, 0, '', ?, ?, '', ?, ?)", (job, at, reply.text, agent, job)
            )
            store.execute("INSERT INTO usage VALUES (?, ?, 100, 3000, 50)", (at, agent))
            if job % 20 == 0:
                store.execute(
                    "INSERT INTO actions (job,position,request,key,at,ok,receipt) VALUES (?,0,?,?,?,1,?)",
                    (job, '{"action": "comment"}', job, at, asked.text),
                )


def _concepts(home: Home, words: Words, turns: list[_Turn]) -> None:
    """One for each ten turns, which quotes some of them and links to earlier ones. A tenth were revised."""
    slugs: list[str] = []
    home.concepts.mkdir(parents=True, exist_ok=True)
    for start in range(0, len(turns), 10):
        quoted = turns[start : start + words.random.randint(1, 3)]
        slug = "-".join(title := words.some(3))
        links = [f"[[{each}]]" for each in words.random.sample(slugs, min(len(slugs), 3))]
        parts = [f"# {' '.join(title).capitalize()}", *words.lines(3), f"Related: {', '.join(links)}"]
        evidence = tuple((turn.asked.text, f"{turn.log}#^{turn.asked.key}") for turn in quoted)
        filing = Filing(slug, "\n\n".join(parts), CLEAN, evidence, Ruling(Verdict.PROMOTE, words.line()))
        (home.concepts / f"{slug}.md").write_text(page := filing.page(quoted[-1].at), "utf-8")
        if start % 100 == 0:
            (home.history / slug).mkdir(parents=True, exist_ok=True)
            (home.history / slug / f"{quoted[0].at:%Y-%m-%d-%H%M%S}.md").write_text(page, "utf-8")
        slugs.append(slug)
    Wiki(home).list_concepts()


def _vault(vault: Path, words: Words, count: int) -> None:
    """About 25 notes a folder, up to five deep. A third have front matter, and half link to another."""
    folders, names = [vault], ["Home"]
    for number in range(count):
        if number % 25 == 0:
            parent = words.random.choice(folders)
            parent = parent if len(parent.parts) - len(vault.parts) < 5 else vault
            folders.append(parent / f"{words.some(1)[0]} {len(folders)}")
            folders[-1].mkdir()
        names.append(f"{' '.join(words.some(2)).capitalize()} {number}")
        parts = [f"---\ntags: [{', '.join(words.some(2))}]\n---"] * (number % 3 == 0)
        parts += [
            f"# {names[-1]}",
            *words.lines(4),
            *[f"See [[{words.random.choice(names)}]]."] * (number % 2),
        ]
        (words.random.choice(folders[-50:]) / f"{names[-1]}.md").write_text(
            "\n\n".join(parts) + "\n", "utf-8"
        )
