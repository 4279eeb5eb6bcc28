"""`flush`, `compile`, `lint` and `forget`. Whichever process holds the home's lock does the work."""

from typing import Annotated

import typer


def _run(command: str, *, approving: bool = False) -> None:
    import asyncio

    from neural_bridge.cli.opening import open_hub
    from neural_bridge.transports.terminal import UPKEEP, session

    hub = open_hub()

    async def follow() -> int:
        async with hub.standing_in():
            return await session.command(hub.desk(UPKEEP), hub.roster, command, approving=approving)

    raise typer.Exit(asyncio.run(follow()))


def flush() -> None:
    """Extract decisions, findings, notes and proposed concepts from all that is new."""
    _run("/flush")


def compile_concepts() -> None:
    """Put the proposed concepts through the filing gate."""
    _run("/compile")


def lint() -> None:
    """Check the wiki and write a report. Exits with 1 on a serious finding."""
    _run("/lint")


def forget(
    words: Annotated[list[str], typer.Argument(help="A line must hold all of them.")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
) -> None:
    """Show the lines that hold these words, and remove them from memory if you approve."""
    if not "".join(words).strip():
        raise typer.BadParameter("Give at least one word.")
    _run(f"/forget {' '.join(words)}", approving=yes)
