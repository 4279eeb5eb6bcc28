"""`chat` and `ask`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from neural_bridge.errors import Fixable


def chat() -> None:
    """Talk to the team in the terminal."""
    import asyncio

    from neural_bridge.cli.opening import open_hub
    from neural_bridge.engine.login import NO_LOGIN, has_credentials, log_in
    from neural_bridge.transports.terminal import CHAT, session

    hub = open_hub()
    settings = hub.config.settings
    # A daemon has an environment of its own, which may hold a key that this shell lacks.
    if not hub.daemon_is_up() and not asyncio.run(has_credentials(settings.claude.auth)):
        offer = sys.stdin.isatty() and typer.confirm("Claude is not logged in. Log in now?", default=True)
        if not (offer and log_in()):
            raise Fixable(NO_LOGIN)

    async def talk() -> None:
        async with hub.standing_in(lasting=True):
            history = hub.home.run / "chat-history"
            await session.chat(hub.desk(CHAT), hub.roster, hub.router, settings.default_agent, history)

    asyncio.run(talk())


def ask(
    agent: Annotated[str, typer.Argument(help="An agent's id, such as luna.")],
    text: Annotated[list[str], typer.Argument(help="The request, or - to read it from stdin.")],
    file: Annotated[
        list[Path] | None, typer.Option(exists=True, dir_okay=False, help="Send a file with it.")
    ] = None,
) -> None:
    """Make one request, and print the replies and receipts."""
    import asyncio

    from neural_bridge.cli.opening import open_hub
    from neural_bridge.core.routing import MAX_MESSAGE, QUEUE_FULL, TOO_LONG
    from neural_bridge.locks import Lock
    from neural_bridge.markdown import as_id
    from neural_bridge.transports.terminal import ASK, session
    from neural_bridge.transports.terminal.plain import PlainScreen

    hub = open_hub()
    if as_id(agent) in hub.roster.ids() and all(sound.id != as_id(agent) for sound in hub.roster.agents()):
        raise Fixable(f"{as_id(agent)} cannot answer until that is mended.")
    agent, desk = hub.roster.get(as_id(agent)).id, hub.desk(ASK)
    request = sys.stdin.read(MAX_MESSAGE + 1) if text == ["-"] else " ".join(text)
    if not request.strip() or len(request) > MAX_MESSAGE:
        raise Fixable(TOO_LONG if request.strip() else "There is nothing to ask: the text is empty.")
    if hub.router.is_full():
        raise Fixable(QUEUE_FULL)

    async def talk() -> int:
        async with hub.standing_in():
            return await session.ask(desk, hub.roster, agent, request, file or ())

    askers = Lock(hub.home.run / "askers.lock")
    askers.share()
    status = asyncio.run(talk())
    # With no other `ask` running, an unread reply belongs to one that was killed.
    if askers.take():
        desk.print_unread(PlainScreen(sys.stderr))
    raise typer.Exit(status)
