"""Times each of the plugin's hooks, shell and all: .venv/bin/python -m scripts.bench.hooks [--lines N]

Exits with 1 if a median misses its target.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median

from neural_bridge.home import BUNDLED, Home
from scripts.bench.homes import LINES_A_YEAR, Words, fill

TARGET_MS = 150
SCRIPT = BUNDLED / "plugins/neural-bridge-core/hooks/run.sh"
Event = Mapping[str, object]


def _transcript(path: Path, megabytes: float, words: Words) -> Event:
    """As in a coding session, most of it is tool results."""
    answer = " ".join(words.some(80))
    result = [{"type": "tool_result", "content": " ".join(words.some(1_000))}]
    with path.open("w") as file:
        while (size := file.tell()) < megabytes * 1e6:
            for kind, content in (("assistant", [{"type": "text", "text": answer}]), ("user", result)):
                entry = {"type": kind, "uuid": f"{kind}{size}", "timestamp": "2027-03-01T09:00:00Z"}
                print(json.dumps(entry | {"message": {"content": content}}), file=file)
    return {"transcript_path": str(path)}


def cases(home: Home, folder: Path, words: Words, megabytes: int) -> dict[str, Callable[[], Event]]:
    """Each title begins with its hook's name."""
    short, long = _transcript(folder / "short", 1, words), _transcript(folder / "long", megabytes, words)
    return {
        "SessionStart": dict,
        "UserPromptSubmit": lambda: {"prompt": words.line()},
        "UserPromptSubmit, 5,000 words": lambda: {"prompt": " ".join(words.some(5_000))},
        "PreToolUse": lambda: {"tool_name": "Write", "tool_input": {"file_path": str(home.index)}},
        "PreCompact, 1 MB": lambda: short,
        f"SessionEnd, {megabytes} MB": lambda: long,
    }


def run(home: Home, title: str, event: Event) -> tuple[float, float]:
    """Seconds until the hook returns, and until what it leaves to a child is spooled."""
    (taken := home.spool / "taken").unlink(missing_ok=True)
    given = json.dumps({**event, "session_id": "bench"}).encode()
    env = {"HOME": str(home.root.parent), "NB_HOME": str(home.root), "PATH": "/usr/bin:/bin"}
    began = time.perf_counter()
    subprocess.run(
        ["sh", SCRIPT, title.partition(",")[0]], input=given, env=env, capture_output=True, check=True
    )
    returned = time.perf_counter() - began
    while "transcript_path" in event and not taken.exists():
        assert time.perf_counter() - began < 60, f"{title} did nothing."
        time.sleep(0.005)
    assert not (home.run / "hook-failed").exists(), (home.logs / "plugin.log").read_text()
    return returned, time.perf_counter() - began


def measure(home: Home, title: str, event: Callable[[], Event], runs: int) -> bool:
    times, stored = zip(
        *([1000 * each for each in run(home, title, event())] for _ in range(runs)), strict=True
    )
    met = median(times) < TARGET_MS
    print(
        f"{title:<32}{median(times):>5.0f} ms   ({min(times):.0f} to {max(times):.0f})   "
        f"target {TARGET_MS}: {'met' if met else 'MISSED'}"
        + f"   spooled after {median(stored):.0f} ms"
        * ("transcript_path" in event())
    )
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=100_000, help="in memory")
    parser.add_argument("--runs", type=int, default=15)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.clear()
        os.environ.update(HOME=folder, PATH="/usr/bin:/bin")
        fill(home := Home.open(), vault := Path(folder, "vault"), options.lines / LINES_A_YEAR)
        memory = {"semantic": False, "folders": [{"path": str(vault), "audience": "team"}]}
        home.config.write_text(json.dumps({"memory": memory}))
        subprocess.run(
            [sys.executable, "-m", "neural_bridge", "recall", "any"], capture_output=True, check=True
        )
        print(f"{options.lines:,} lines, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
        met = [
            measure(home, *case, options.runs) for case in cases(home, Path(folder), Words(2), 200).items()
        ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
