"""`ask` and `chat`."""

import asyncio
import shlex
import signal
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from neural_bridge.agents import Roster
from neural_bridge.core.approvals import heading
from neural_bridge.core.routing import Router
from neural_bridge.errors import Fixable
from neural_bridge.markdown import MENTION, as_id
from neural_bridge.model import DAEMON, Card, Choice, Post, PostKind
from neural_bridge.schema import nearest
from neural_bridge.transports.terminal.desk import Desk, Screen
from neural_bridge.transports.terminal.plain import PlainScreen

INTERRUPTED = 130
_ANSWERS = {word: choice for choice in Choice for word in (choice.value, choice[0])}
_ANSWERS |= {"y": Choice.APPROVE, "yes": Choice.APPROVE, "n": Choice.REJECT, "no": Choice.REJECT}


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


async def _show(
    desk: Desk,
    roster: Roster,
    jobs: Sequence[int],
    asked: str | None = None,
    hand_in: Callable[[str], list[int]] | None = None,
    *,
    approving: bool = False,
) -> int:
    """Follow the jobs, then put their cards to the owner. With `hand_in`, more may be typed meanwhile."""
    jobs = list(jobs)
    with _screen(roster, asked) as screen, ExitStack() as stack:
        # Another `ask` may be following the rest.
        if not (asked and jobs):
            desk.print_unread(screen)
        if hand_in and jobs and sys.stdin.isatty() and sys.stdout.isatty():
            from neural_bridge.transports.terminal.keyboard import typing_ahead

            def entered(line: str) -> None:
                print(f"> {line}")
                jobs.extend(hand_in(line))
                desk.print_unread(screen)

            stack.enter_context(typing_ahead(screen.show_typed, entered))
        status = await _watch(desk, jobs, screen)
    for card in desk.take_cards():
        if status != INTERRUPTED and (approving or (sys.stdin.isatty() and sys.stdout.isatty())):
            choice = Choice.APPROVE if approving else await _choice(card)
            status = max(status, await _decide(desk, roster, card.id, choice))
        else:
            print(
                f"Card {card.id} waits. To approve it: neural-bridge review --approve {card.id}",
                file=sys.stderr,
            )
    return status


async def _choice(card: Card) -> Choice | None:
    options = "[a]pprove, [r]eject" + (", allow [m]ore like this" if Choice.MORE in card.choices else "")
    question = f"Card {card.id}: {options}, or Enter for later > "
    while True:
        if sys.stdin.isatty():
            from neural_bridge.transports.terminal.keyboard import answer_to

            answer = await answer_to(question)
        else:
            print(question, flush=True)
            answer = await asyncio.to_thread(sys.stdin.readline)
        choice = _ANSWERS.get(answer := answer.strip().lower())
        if choice in card.choices or not answer:
            return choice


async def _decide(desk: Desk, roster: Roster, card_id: int, choice: Choice | None) -> int:
    if choice is None:
        return 0
    try:
        card = desk.decide(card_id, choice)
    except Fixable as too_late:
        print(too_late, file=sys.stderr)
        return 1
    if choice is Choice.REJECT:
        print(f"Card {card.id} is rejected.")
        return 0
    return await _show(desk, roster, [card.job], card.agent or DAEMON)


async def review(desk: Desk, roster: Roster, choices: Mapping[int, Choice]) -> int:
    if choices:
        return max([await _decide(desk, roster, card_id, choice) for card_id, choice in choices.items()])
    status = 0
    for card in (cards := desk.waiting_cards()):
        with _screen(roster, card.agent) as screen:
            screen.print(
                Post(0, card.conversation, card.agent, PostKind.RECEIPT, heading(card), "", True, None, card)
            )
        status = max(status, await _decide(desk, roster, card.id, await _choice(card)))
    if not cards:
        print("No cards wait.")
    return status


async def ask(desk: Desk, roster: Roster, agent: str, text: str, files: Sequence[Path]) -> int:
    return await _show(desk, roster, desk.hand_in(text, [agent], files), agent)


async def command(desk: Desk, roster: Roster, line: str, *, approving: bool) -> int:
    return await _show(desk, roster, desk.hand_in(line, []), DAEMON, approving=approving)


async def chat(desk: Desk, roster: Roster, router: Router, default: str, history: Path) -> None:
    def listener() -> str:
        last = router.last_to_answer(desk.conversation)
        return last if last in roster.ids() and last else default

    def hand_in(line: str) -> list[int]:
        named = MENTION.match(line := line.strip())
        if line.lower().startswith("/attach "):
            _attach(desk, line.partition(" ")[2])
        elif named and as_id(named[1]) not in roster.addressable():
            print(f"There is no agent named {named[1]}. {nearest(as_id(named[1]), roster.ids())}")
        elif line:
            return desk.hand_in(line, router.addressees(line, listener()))
        return []

    def typing(line: str) -> None:
        # Not for a command, nor for a name that is half typed.
        if line[:1] not in ("", "/") and (
            agents := router.addressees(line, None if "@" in line else listener())
        ):
            router.typing(desk.conversation, agents[0])

    async def show(jobs: Sequence[int]) -> None:
        if await _show(desk, roster, jobs, hand_in=hand_in) == INTERRUPTED:
            print("Stopped.")

    if sys.stdin.isatty():
        from neural_bridge.transports.terminal.keyboard import typed_lines

        print("Neural Bridge. @ picks an agent, / a command. Ctrl-C stops a turn, Ctrl-D leaves.")
        lines = typed_lines(roster, listener, history, lambda: bool(desk.unread()), typing)
        await show(desk.unfinished())
    else:
        lines = _piped_lines()
    async for line in lines:
        if line.strip().lower() in ("/quit", "/exit"):
            return
        await show(hand_in(line))


def _attach(desk: Desk, names: str) -> None:
    """To nobody, so that they go with the next message. A dragged file's path comes quoted for a shell."""
    try:
        desk.hand_in("", [], [Path(name).expanduser() for name in shlex.split(names)])
    except (OSError, ValueError) as error:
        print(f"Nothing was attached: {error}")
    else:
        print("Attached to your next message.")


async def _piped_lines() -> AsyncIterator[str]:
    while line := await asyncio.to_thread(sys.stdin.readline):
        yield line
