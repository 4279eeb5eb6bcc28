"""The prompt line, with history and completion."""

import asyncio
import sys
import termios
import tty
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory
from prompt_toolkit.input import create_input
from prompt_toolkit.input.typeahead import clear_typeahead, store_typeahead
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys

from neural_bridge.agents import Roster
from neural_bridge.markdown import printable
from neural_bridge.workflows import MENU

_TERMINAL_ONLY = {"/attach ": "send files with your next message", "/quit": "leave"}


class _Names(Completer):
    def __init__(self, roster: Roster) -> None:
        self._roster = roster

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        word = document.get_word_before_cursor(WORD=True)
        choices = {}
        if word.startswith("@"):
            choices = {f"@{agent.id} ": agent.description for agent in self._roster.agents()}
        elif word.startswith("/") and word == document.text_before_cursor:
            choices = {f"/{name}": command.summary for name, command in MENU.items()} | _TERMINAL_ONLY
        for choice, meaning in choices.items():
            if choice.startswith(word.lower()):
                yield Completion(choice, -len(word), display_meta=meaning)


class _History(FileHistory):
    def store_string(self, string: str) -> None:
        super().store_string(printable(string))


async def answer_to(question: str) -> str:
    """Keys pressed before the question was on the screen do not answer it."""
    session: PromptSession[str] = PromptSession()
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    clear_typeahead(session.input)
    try:
        return await session.prompt_async(question)
    except (KeyboardInterrupt, EOFError):
        return ""


async def typed_lines(
    roster: Roster,
    listener: Callable[[], str],
    history: Path,
    has_news: Callable[[], bool],
    typing: Callable[[str], None],
) -> AsyncIterator[str]:
    """When there is something to print, such as a reminder, an empty prompt gives way with an empty line."""
    session: PromptSession[str] = PromptSession(history=_History(history), completer=_Names(roster))

    session.default_buffer.on_text_changed += lambda buffer: typing(buffer.text)

    async def give_way() -> None:
        while session.default_buffer.text or not has_news() or session.app.is_done:
            await asyncio.sleep(0.5)
        session.app.erase_when_done = True
        session.app.exit(result="")

    def watch() -> None:
        session.app.erase_when_done = False
        session.app.create_background_task(give_way())

    while True:
        print()
        try:
            yield await session.prompt_async([("bold", f"to {listener()} > ")], pre_run=watch)
        except KeyboardInterrupt:
            continue
        except EOFError:
            return


@contextmanager
def typing_ahead(changed: Callable[[str], None], entered: Callable[[str], None]) -> Iterator[None]:
    """Take a line while answers stream. The terminal's own echo would be drawn over, so it is off."""
    keys, line = create_input(), ""

    def read() -> None:
        nonlocal line
        for press in keys.read_keys():
            if press.key in (Keys.ControlM, Keys.ControlJ):
                finished, line = line, ""
                entered(finished)
            elif press.key is Keys.ControlH:
                line = line[:-1]
            elif not isinstance(press.key, Keys):
                line += press.data
        changed(line)

    with keys.cooked_mode(), keys.attach(read):
        tty.setcbreak(sys.stdin, termios.TCSANOW)
        yield
    # An unfinished line goes on at the prompt.
    store_typeahead(keys, [KeyPress(character) for character in line])
