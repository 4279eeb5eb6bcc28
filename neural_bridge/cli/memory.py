"""`flush`, `compile`, `lint` and `forget`, which the holder of the home's lock runs, and `evaluate-gate`."""

from typing import Annotated, Any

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


def evaluate_gate(
    cases: Annotated[int, typer.Option(min=2, help="Use only so many. Each costs a model call.")] = 1000,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Run the filing gate on its model-labelled cases, with your own login, and report both error rates."""
    import asyncio
    import json
    import sys

    from neural_bridge.app import wiring
    from neural_bridge.cli.opening import open_hub
    from neural_bridge.errors import Fixable, UsageLimit
    from neural_bridge.memory import evaluation

    hub, chosen = open_hub(), evaluation.sample(evaluation.cases(), cases)

    async def run() -> dict[str, Any]:
        async with wiring.asker(hub) as asker:
            with typer.progressbar(length=len(chosen), file=sys.stderr) as bar:
                return await evaluation.evaluate(asker, chosen, lambda: bar.update(1))

    try:
        report: dict[str, Any] = {"model": hub.config.settings.memory.model} | asyncio.run(run())
    except* UsageLimit as limit:
        raise Fixable("Claude's usage limit is reached. Run this again when it has reset.") from limit
    if as_json:
        print(json.dumps(report, indent=2))
        return
    for mistake in report["mistakes"]:
        print("{slug}: {verdict}, where {expected} was expected. {reason}".format(**mistake))
    print(f"Model: {report['model']}. Cases that could not be judged: {report['not_judged']}.")
    for title in ("unsound_promoted", "sound_refused"):
        errors, total, rate = report[title].values()
        print(f"{title.replace('_', ' but ').capitalize()}: {errors} of {total} ({rate or 0:.0%})")
