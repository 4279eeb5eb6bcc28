"""The only difference between the two forms of the library: whether a wait yields to a loop or blocks."""

import asyncio
import selectors
import time
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

_Result = TypeVar("_Result")


class Yielding:
    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def readable(self, descriptor: int, seconds: float) -> None:
        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(descriptor, ready.set)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await ready.wait()
        finally:
            loop.remove_reader(descriptor)

    async def on_a_loop(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        return await work


class Blocking(Yielding):
    """None of these ever suspends, so a coroutine built on them runs to its end in one step."""

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def readable(self, descriptor: int, seconds: float) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(descriptor, selectors.EVENT_READ)
            selector.select(seconds)

    async def on_a_loop(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        # In a thread, since this one may be running a loop already, as a notebook's does.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, work).result()


def finish(work: Coroutine[Any, Any, _Result]) -> _Result:
    """The result of a coroutine whose waits all block."""
    try:
        work.send(None)
    except StopIteration as done:
        result: _Result = done.value
        return result
    raise RuntimeError("A blocking call tried to yield.")


class Deadline:
    """Cuts a wait, which may be endless, into spells."""

    def __init__(self, seconds: float | None) -> None:
        self._end = float("inf") if seconds is None else time.monotonic() + seconds

    def spell(self, longest: float) -> float:
        return max(0.0, min(longest, self._end - time.monotonic()))

    @property
    def passed(self) -> bool:
        return time.monotonic() >= self._end
