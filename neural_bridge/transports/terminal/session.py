"""`ask` and `chat`."""

import asyncio
import signal
import sys
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from neural_bridge.agents import Roster
from neural_bridge.core.routing import Router
from neural_bridge.markdown import MENTION, as_id
from neural_bridge.schema import nearest
from neural_bridge.transports.terminal.desk import Desk, Screen
from neural_bridge.transports.terminal.plain import PlainScreen

INTERRUPTED = 130


@contextmanager
def _screen(roster: Roster, asked: str | None = None) -> Iterator[Screen]:
    if not sys.stdout.isatty():
        yield PlainScreen(sys.stdout, asked)
        return
    from neural_bridge.transports.terminal.screen import RichScreen

    with RichScreen(roster) as screen:
        yield screen


async def _watch(desk: Desk, jobs: Sequence[int], screen: Screen) -> int:
    """Follow the jobs, and stop them on Ctrl-C. Returns an exit status."""
    interrupted = False

    def interrupt() -> None:
        nonlocal interrupted
        if interrupted:
            following.cancel()
        interrupted = True
        desk.stop(jobs)

    loop, previous = asyncio.get_running_loop(), signal.getsignal(signal.SIGINT)
    following = asyncio.create_task(desk.follow(jobs, screen))
    loop.add_signal_handler(signal.SIGINT, interrupt)
    try:
        await asyncio.wait([following])
    finally:
        following.cancel()
        loop.remove_signal_handler(signal.SIGINT)
        signal.signal(signal.SIGINT, previous)
    return INTERRUPTED if interrupted else 0 if following.result() else 1


async def ask(desk: Desk, roster: Roster, agent: str, text: str) -> int:
    jobs = desk.hand_in(text, [agent])
    with _screen(roster, agent) as screen:
        if jobs:
            return await _watch(desk, jobs, screen)
        desk.print_unread(screen)
    return 0


async def chat(desk: Desk, roster: Roster, router: Router, default: str, history: Path) -> None:
    def listener() -> str:
        last = router.last_to_answer(desk.conversation)
        return last if last in roster.ids() and last else default

    async def show(jobs: Sequence[int]) -> None:
        with _screen(roster) as screen:
            desk.print_unread(screen)
            status = await _watch(desk, jobs, screen)
        if status == INTERRUPTED:
            print("Stopped.")

    if sys.stdin.isatty():
        from neural_bridge.transports.terminal.keyboard import typed_lines

        print("Neural Bridge. @ picks an agent, / a command. Ctrl-C stops a turn, Ctrl-D leaves.")
        lines = typed_lines(roster, listener, history)
    else:
        lines = _piped_lines()
    await show(desk.unfinished())
    async for line in lines:
        if line.strip().lower() in ("/quit", "/exit"):
            return
        named = MENTION.match(line.strip())
        if named and as_id(named[1]) not in roster.ids():
            print(f"There is no agent named {named[1]}. {nearest(as_id(named[1]), roster.ids())}")
        elif line.strip():
            await show(desk.hand_in(line.strip(), router.addressees(line, listener())))


async def _piped_lines() -> AsyncIterator[str]:
    while line := await asyncio.to_thread(sys.stdin.readline):
        yield line
