"""Measures recall, through the `recall` command.

python -m scripts.bench.recall quality FOLDER [--semantic]
    Each folder in FOLDER has `notes/` and `questions.jsonl`, whose lines have a `question` and its
    `evidence`. The score is the share of the evidence that comes back within 4,000 characters.
python -m scripts.bench.recall speed LINES [--semantic]
    On a made-up home of about that many lines.
"""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from neural_bridge.app.hub import Hub
from neural_bridge.home import Home
from neural_bridge.memory import daily_log
from neural_bridge.memory.recall import Recall
from scripts.bench.homes import LINES_A_YEAR, Words, fill

_PASSED_ON = ("HF_", "SSL_CERT_", "PYTHONPATH")
_HOOK = (
    "import sys; from neural_bridge.home import Home; from neural_bridge.memory.recall import search_team; "
    "search_team(Home.open(), sys.argv[1], 4000)"
)


class Bench:
    def __init__(self, folder: Path, notes: Path, *, semantic: bool) -> None:
        self.home = Home(folder / "home")
        self.home.root.mkdir(parents=True)
        self.home.config.write_text(json.dumps({"memory": {"folders": [str(notes)], "semantic": semantic}}))
        self._env = {"HOME": str(folder), "NB_HOME": str(self.home.root), "LANG": "C.UTF-8"}
        self._env |= {"HF_HOME": str(Path(sys.prefix, "models", "hub"))}
        self._env |= {name: value for name, value in os.environ.items() if name.startswith(_PASSED_ON)}

    def python(self, *argv: str, stdin: str = "") -> tuple[str, float]:
        began = time.perf_counter()
        out = subprocess.check_output([sys.executable, *argv], input=stdin, text=True, env=self._env)
        return out, time.perf_counter() - began

    def ask(self, queries: Sequence[str]) -> tuple[list[dict[str, Any]], float]:
        stdin = "".join(f"{' '.join(query.split())}\n" for query in queries)
        out, seconds = self.python(
            "-m", "neural_bridge", "recall", "-", "--budget", "4000", "--json", stdin=stdin
        )
        return [json.loads(line) for line in out.splitlines()], seconds


def quality(scratch: Path, data: Path, *, semantic: bool) -> None:
    scores: dict[str, list[float]] = defaultdict(list)
    for path in sorted(data.resolve().glob("*/questions.jsonl")):
        name, questions = path.parent.name, [json.loads(line) for line in path.read_bytes().splitlines()]
        bench = Bench(scratch / name, path.parent / "notes", semantic=semantic)
        answers, _ = bench.ask([each["question"] for each in questions])
        for question, answer in zip(questions, answers, strict=True):
            text = " ".join(answer["text"].split())
            score = statistics.mean(" ".join(each.split()) in text for each in question["evidence"])
            for group in {name, name.rstrip("0123456789").removesuffix("-")}:
                scores[group].append(score)
    for name, each in sorted(scores.items()):
        print(f"{name}: {statistics.mean(each):.1%} of {len(each)} questions")


def _spread(ms: Sequence[float]) -> str:
    return f"median {statistics.median(ms):.1f} ms, p95 {statistics.quantiles(ms, n=20)[-1]:.1f} ms"


def speed(scratch: Path, lines: int, *, semantic: bool) -> None:
    words, vault = Words(2), scratch / "vault"
    bench = Bench(scratch, vault, semantic=semantic)
    fill(bench.home, vault, lines / LINES_A_YEAR)
    bench.python("-m", "neural_bridge", "status")
    print(f"First build: {bench.ask(['anything'])[1]:.1f} s")
    print(f"Index: {sum(path.stat().st_size for path in bench.home.root.glob('.index/*')) / 1e6:.0f} MB")
    notes = [path.read_text().split("\n\n")[-2] for path in sorted(vault.rglob("*.md"))[:300]]
    kinds = {
        "A question on a note": [" ".join(line.split()[:7] + words.line().split()[:2]) for line in notes],
        "A sentence on nothing": [words.line() for _ in range(300)],
        "200,000 characters": [" ".join(words.line() for _ in range(2_300)) for _ in range(20)],
    }
    for kind, queries in kinds.items():
        print(f"{kind}: {_spread([answer['ms'] for answer in bench.ask(queries)[0]])}")
    print(f"The whole command: {_spread([1000 * bench.ask([line])[1] for line in notes[:9]])}")
    print(f"A hook's process: {_spread([1000 * bench.python('-c', _HOOK, line)[1] for line in notes[:9]])}")
    if not semantic:
        asyncio.run(_in_the_daemon(bench.home, words))


async def _in_the_daemon(home: Home, words: Words) -> None:
    hub, ms, stalls = Hub(home), [], [0.0]
    recall = Recall(home, hub.config.settings, hub.roster)
    log = max(home.daily_logs.glob("*/*.md"))
    for _ in range(100):
        daily_log.append(log, [words.entry(speaker, words.line()) for speaker in ("owner", "luna")])
        began = time.perf_counter()
        await recall.changed(log)
        ms.append(1000 * (time.perf_counter() - began))
    print(f"Adding a turn: {_spread(ms)}")
    keeping_up = asyncio.create_task(recall.keep_up(lambda _: None))
    await asyncio.sleep(10)
    began = time.process_time()
    await asyncio.sleep(30)
    print(f"Idle: {(time.process_time() - began) / 30:.2%} of a core")
    began = time.perf_counter()
    await recall.purge()
    print(f"Purge: {time.perf_counter() - began:.1f} s")

    async def watch() -> None:
        while True:
            began = time.perf_counter()
            await asyncio.sleep(0.005)
            stalls.append(time.perf_counter() - began - 0.005)

    watching, ms = asyncio.create_task(watch()), []
    (home.root / ".index" / "recall.db").unlink()
    for _ in range(50):
        began = time.perf_counter()
        await recall.search(words.line(), private=True)
        ms.append(1000 * (time.perf_counter() - began))
        await asyncio.sleep(0.05)
    print(f"During a rebuild: slowest search {max(ms):.0f} ms, longest stall {1000 * max(stalls):.0f} ms")
    watching.cancel()
    keeping_up.cancel()
    await recall.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["quality", "speed"])
    parser.add_argument("input", metavar="FOLDER|LINES")
    parser.add_argument("--semantic", action="store_true")
    given = parser.parse_args()
    if given.semantic and not find_spec("numkong"):
        parser.error("--semantic needs the `semantic` extra")
    with tempfile.TemporaryDirectory() as scratch:
        if given.what == "quality":
            quality(Path(scratch).resolve(), Path(given.input), semantic=given.semantic)
        else:
            speed(Path(scratch).resolve(), int(given.input), semantic=given.semantic)


if __name__ == "__main__":
    main()
