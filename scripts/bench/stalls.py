"""Runs the product as the tests do, and logs each step of its loop that takes over 10 ms."""

import asyncio
import importlib
import sys
import time

_run = asyncio.Handle._run


def _timed(handle: asyncio.Handle) -> None:
    began = time.perf_counter()
    _run(handle)
    if (took := time.perf_counter() - began) > 0.01:
        task = getattr(handle._callback, "__self__", None)
        work = task.get_coro() if isinstance(task, asyncio.Task) else handle._callback
        print(f"stall {took:.4f} {getattr(work, '__qualname__', '?')}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    asyncio.Handle._run = _timed
    importlib.import_module("tests.standins.launch")
