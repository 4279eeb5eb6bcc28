"""Times signed, durable handoffs beside bare redis-py, on a loopback Redis with its append-only file on.

.venv/bin/python -m scripts.bench.mesh
"""

import multiprocessing
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from neural_bridge import NeuralBridge
from tests.meshes import KEY, named_home
from tests.standins.redis import RedisServer

ROUNDS, MANY, CAPABILITIES = 2_000, 20_000, 1_000
TEXT = "Compare these two drafts and say which reads better. " * 4


def task(description: str = TEXT) -> dict[str, object]:
    return {"sourceAgent": "luna", "targetAgent": "parrot", "task": {"description": description}}


def hub(folder: Path, name: str, url: str, password: str) -> NeuralBridge:
    return NeuralBridge(url, password, key=KEY, home=named_home(folder / name, name))


def medians(*steps: Callable[[], object], rounds: int = ROUNDS) -> list[float]:
    """In milliseconds. The steps take turns, so that a busy moment costs each the same."""
    times: list[list[float]] = [[] for _ in steps]
    for _ in range(rounds):
        for step, taken in zip(steps, times, strict=True):
            start = time.perf_counter()
            step()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken) * 1000 for taken in times]


def round_trip(sender: NeuralBridge, worker: NeuralBridge | None, text: str = TEXT) -> None:
    sent = sender.handoff_task(task(text))
    if worker:
        handoff = worker.accept_handoff("parrot")
        worker.complete_handoff(handoff, handoff.task.description)
    assert sender.wait_for_handoff(sent).state.result == text


def work(*where: object) -> None:
    worker = hub(*where)
    while True:
        for handoff in worker.accept_handoffs("parrot"):
            worker.complete_handoff(handoff, handoff.task.description)


def across_processes(sender: NeuralBridge, *where: object) -> tuple[float, float]:
    """A round trip's milliseconds, and how many a second are sent, accepted, completed and read back."""
    worker = multiprocessing.get_context("spawn").Process(target=work, args=where)
    worker.start()
    try:
        [trip] = medians(lambda: round_trip(sender, None))
        start = time.perf_counter()
        for sent in [sender.handoff_task(task()) for _ in range(MANY)]:
            assert sender.wait_for_handoff(sent).state.result == TEXT
        return trip, MANY / (time.perf_counter() - start)
    finally:
        worker.kill()
        worker.join()


def measure(folder: Path, server: RedisServer) -> bool:
    on_redis, client = (server.url, server.password), server.client
    sender, worker = hub(folder, "attic", *on_redis), hub(folder, "barn", *on_redis)
    client.xgroup_create("bare", "group", "0", mkstream=True)

    def bare() -> None:
        client.xadd("bare", {"text": TEXT})
        assert client.xreadgroup("group", "reader", {"bare": ">"}, count=1)

    one_way, whole = medians(bare, lambda: round_trip(sender, worker))
    print(f"Bare XADD and XREADGROUP: {one_way:.3f} ms")
    print(f"Send, accept, complete, read the result: {whole:.3f} ms, {whole / one_way:.1f} times (target 4)")
    [large] = medians(lambda: round_trip(sender, worker, TEXT * 2_500), rounds=20)
    print(f"The same with 530 KB each way: {large:.1f} ms")
    trip, rate = across_processes(sender, folder, "barn", *on_redis)
    print(f"Between two processes: {trip:.3f} ms, and {rate:,.0f} a second (target 2,000)")
    trip, local_rate = across_processes(hub(folder, "alone", "", ""), folder, "alone", "", "")
    print(f"Between two processes on SQLite: {trip:.3f} ms, and {local_rate:,.0f} a second")

    for number in range(CAPABILITIES):
        sender.register_script_capability(f"cap:{number}", "echo done", f"Report on topic{number} by mail")
    worker.approve_capability("cap:7")
    suggest, script = medians(
        lambda: worker.suggest("mail a report on topic7"),
        lambda: worker.invoke_capability("cap:7"),
        rounds=20,
    )
    print(f"Catch up with {CAPABILITIES:,} capabilities and rank them: {suggest:.0f} ms")
    print(f"A script in the sandbox: {script:.0f} ms")
    return whole <= 4 * one_way and rate >= 2_000


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        server = RedisServer(Path(scratch))
        server.start()
        try:
            sys.exit(0 if measure(Path(scratch), server) else 1)
        finally:
            server.kill()


if __name__ == "__main__":
    main()
