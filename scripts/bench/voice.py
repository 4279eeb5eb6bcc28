"""Times the transcription of a 10-second note: .venv/bin/python -m scripts.bench.voice [MODEL]

Needs the development environment and espeak-ng. Exits with 1 if a figure misses its target.
"""

import argparse
import asyncio
import io
import os
import platform
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import av
import psutil

from neural_bridge.children import Children
from neural_bridge.speech import Speech
from neural_bridge.store import Store
from tests.speech import voice_note, whisper_model

TARGET_SECONDS = 3
TEXT = (
    "Please remind me to call the doctor tomorrow morning, and then add coffee, bread and apples "
    "to the shopping list for the weekend. Thank you very much, my friend."
)


async def watch_loop(stalls: list[float]) -> None:
    while True:
        started = time.perf_counter()
        await asyncio.sleep(0.005)
        stalls.append(time.perf_counter() - started - 0.005)


async def measure(folder: Path, model: Path, language: str | None, runs: int) -> bool:
    note, store = folder / "note.ogg", Store(folder / "state.db")
    children = Children(store.children)
    times: dict[str, list[float]] = {"cold": [], "warm": []}
    stalls: list[float] = []
    watcher = asyncio.create_task(watch_loop(stalls))
    for _ in range(runs):
        speech = Speech(children, folder, model=str(model), language=language, idle=60, say_command=())
        for seconds in times.values():
            started = time.perf_counter()
            heard = await speech.transcribe(note, print)
            seconds.append(time.perf_counter() - started)
        memory = sum(psutil.Process(pid).memory_info().rss for pid in store.children.all())
        await speech.close()
    watcher.cancel()

    print(f"Heard: {heard}")
    for name, seconds in times.items():
        verdict = "met" if median(seconds) < TARGET_SECONDS else "MISSED"
        print(
            f"{f'A {name} child, median of {runs}':<32}{median(seconds):>7.2f} s   "
            f"({min(seconds):.2f} to {max(seconds):.2f})   target {TARGET_SECONDS}: {verdict}"
        )
    print(f"{'Longest stall of the loop':<32}{max(stalls) * 1000:>7.0f} ms")
    print(f"{'Memory of the warm child':<32}{memory / 1e6:>7.0f} MB")
    return all(median(seconds) < TARGET_SECONDS for seconds in times.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="base", help="tiny, base, small, or a model's folder")
    parser.add_argument("--language", help="detected if not given")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    model = Path(options.model).resolve() if Path(options.model).is_dir() else whisper_model(options.model)
    note = voice_note(TEXT)
    with av.open(io.BytesIO(note)) as container:
        length = (container.duration or 0) / av.time_base
    print(f"{model.name}, a note of {length:.1f} s, {os.cpu_count()} cores, {platform.platform()}")
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "note.ogg").write_bytes(note)
        os.environ.clear()
        os.environ.update(HOME=folder, HF_HUB_OFFLINE="1")
        return 0 if asyncio.run(measure(Path(folder), model, options.language, options.runs)) else 1


if __name__ == "__main__":
    sys.exit(main())
