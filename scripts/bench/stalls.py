"""Runs the product as the tests do, and logs each step of its loop that takes over 10 ms.

From a SIGUSR1 on it also logs each late timer, which shows a thread that kept the interpreter to itself.
"""

import asyncio
import importlib
import signal
import sys
import time

_BEAT = 0.01
_run = asyncio.Handle._run


def _log(took: float, what: str) -> None:
    if took > 0.01:
        print(f"stall {took:.4f} {what}", file=sys.stderr, flush=True)


def _timed(handle: asyncio.Handle) -> None:
    began, spent = time.perf_counter(), time.thread_time()
    _run(handle)
    if (took := time.perf_counter() - began) > 0.01:
        task = getattr(handle._callback, "__self__", None)
        work = task.get_coro() if isinstance(task, asyncio.Task) else handle._callback
        cpu = 1000 * (time.thread_time() - spent)
        _log(took, f"{getattr(work, '__qualname__', '?')} ({cpu:.0f} ms of its own CPU)")


def _beat(due: float) -> None:
    loop = asyncio.get_running_loop()
    _log(loop.time() - due, "a late timer")
    loop.call_later(_BEAT, _beat, loop.time() + _BEAT)


if __name__ == "__main__":
    asyncio.Handle._run = _timed
    signal.signal(
        signal.SIGUSR1, lambda *_: asyncio.get_running_loop().call_soon_threadsafe(_beat, time.monotonic())
    )
    importlib.import_module("tests.standins.launch")
