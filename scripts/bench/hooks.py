"""Times each of the plugin's hooks, shell and all: .venv/bin/python -m scripts.bench.hooks [--lines N]

Exits with 1 if a median misses its target.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from neural_bridge.home import BUNDLED, Home
from neural_bridge.memory import daily_log
from neural_bridge.model import CLEAN

TARGET_MS = 150
SCRIPT = BUNDLED / "plugins/neural-bridge-core/hooks/run.sh"
RANDOM = random.Random(1)


def sentence(words: int) -> str:
    return " ".join(f"word{int(20_000 ** RANDOM.random())}" for _ in range(words))


def fill(home: Home, lines: int) -> None:
    for log in range(lines // 100):
        said = [
            daily_log.Entry(f"{log:06}{n:02}", "09:00", "owner", CLEAN, "t:c:", sentence(15))
            for n in range(100)
        ]
        daily_log.append(
            home.daily_logs / f"luna/{2000 + log // 300}-{log % 12 + 1:02}-{log // 12 % 25 + 1:02}.md", said
        )
    home.owner_card.write_text(sentence(100))


def transcript(path: Path, megabytes: float) -> dict[str, str]:
    """As in a coding session, most of it is tool results."""
    answer, result = sentence(80), [{"type": "tool_result", "content": sentence(1_000)}]
    with path.open("w") as file:
        while (size := file.tell()) < megabytes * 1e6:
            for kind, content in (("assistant", [{"type": "text", "text": answer}]), ("user", result)):
                entry = {"type": kind, "uuid": f"{kind}{size}", "timestamp": "2027-03-01T09:00:00Z"}
                print(json.dumps(entry | {"message": {"content": content}}), file=file)
    return {"transcript_path": str(path)}


def measure(home: Home, title: str, name: str, event: dict[str, object], runs: int) -> bool:
    times, stored = [], []
    for _ in range(runs):
        (taken := home.spool / "taken").unlink(missing_ok=True)
        given = json.dumps(event | {"session_id": "bench"}).encode()
        started = time.perf_counter()
        answer = subprocess.run(["sh", SCRIPT, name], input=given, capture_output=True, check=True).stdout
        times.append((time.perf_counter() - started) * 1000)
        while not (answer or taken.exists()):
            if time.perf_counter() - started > 60:
                sys.exit(f"{title} did nothing.")
            time.sleep(0.005)
        stored.append((time.perf_counter() - started) * 1000)
    met = median(times) < TARGET_MS
    print(
        f"{title:<28}{median(times):>5.0f} ms   ({min(times):.0f} to {max(times):.0f})   "
        f"target {TARGET_MS}: {'met' if met else 'MISSED'}"
        + f"   spooled after {median(stored):.0f} ms"
        * (not answer)
    )
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=100_000, help="in the daily logs")
    parser.add_argument("--runs", type=int, default=15)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.clear()
        os.environ.update(HOME=folder, PATH="/usr/bin:/bin")
        fill(home := Home.open(), options.lines)
        home.config.write_text("memory: {semantic: false}")
        subprocess.run(
            [sys.executable, "-m", "neural_bridge", "recall", "word1"], capture_output=True, check=True
        )
        print(f"{options.lines:,} lines, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
        cases = [
            ("SessionStart", "SessionStart", {}),
            ("UserPromptSubmit", "UserPromptSubmit", {"prompt": sentence(12)}),
            ("UserPromptSubmit, long", "UserPromptSubmit", {"prompt": sentence(5_000)}),
            (
                "PreToolUse",
                "PreToolUse",
                {"tool_name": "Write", "tool_input": {"file_path": str(home.index)}},
            ),
            ("PreCompact, 1 MB", "PreCompact", transcript(Path(folder, "short"), 1)),
            ("SessionEnd, 200 MB", "SessionEnd", transcript(Path(folder, "long"), 200)),
        ]
        met = [measure(home, *case, options.runs) for case in cases]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
