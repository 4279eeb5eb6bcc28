"""`review` and `audit`."""

import json
from typing import Annotated

import typer

_Cards = Annotated[list[int] | None, typer.Option(metavar="CARD", help="Decide this card without asking.")]


def review(approve: _Cards = None, reject: _Cards = None, allow_more: _Cards = None) -> None:
    """Approve or reject the cards that wait, from any conversation."""
    import asyncio

    from neural_bridge.cli.opening import open_hub
    from neural_bridge.model import Choice
    from neural_bridge.transports.terminal import CHAT, session

    given = {Choice.APPROVE: approve, Choice.MORE: allow_more, Choice.REJECT: reject}
    choices = {card: choice for choice, cards in given.items() for card in cards or ()}
    hub = open_hub()

    async def go_through() -> int:
        async with hub.standing_in():
            return await session.review(hub.desk(CHAT), hub.roster, choices)

    raise typer.Exit(asyncio.run(go_through()))


def audit(
    last: Annotated[int, typer.Option(min=0, max=10**9, help="Only the newest so many; 0 for all.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with each action's fields.")] = False,
) -> None:
    """List each action with its agent, labels, approver and result."""
    from neural_bridge.cli.opening import open_hub

    hub = open_hub()
    entries = hub.store.actions.audit(last)
    for entry in entries:
        entry["at"] = hub.config.settings.owner.local(entry["at"]).isoformat(timespec="seconds")
    if as_json:
        print(json.dumps(entries, indent=2))
        return
    for entry in entries:
        who = f"{entry['agent']}  {entry['action']}  {entry['origin']}/{entry['audience']}"
        result = " ".join(entry["result"].split())
        print(
            f"{entry['at'][:16]}  {who}  approver: {entry['approver'] or 'none'}  {entry['status']}: {result}"
        )
    if not entries:
        print("No actions yet.")
