"""Check-ins: the agent is handed the day's facts, and writes to the owner if they are worth it."""

import asyncio
import time

from neural_bridge import agenda
from neural_bridge.clock import day_and_time
from neural_bridge.core.flow import Flow
from neural_bridge.errors import Fixable
from neural_bridge.model import CLEAN, CardState, Labels
from neural_bridge.model.turn import Reading
from neural_bridge.schema import Schema
from neural_bridge.workflows.chores import CHECK_IN_STALE_AFTER
from neural_bridge.workflows.wording import brief

_DAY = 86_400
_EVENING = 15
_OPEN_FOR = 7 * _DAY
_MOST_QUESTIONS = 8


class _CheckIn(Schema):
    message: str


async def check_in(flow: Flow) -> None:
    if not flow.job.unasked:
        return await _check_in(flow)
    try:
        # An outage or a usage limit can hold it up until it is of no use.
        async with asyncio.timeout(flow.request.at + CHECK_IN_STALE_AFTER - time.time()):
            await flow.go_to_owner(flow.job.agent)
            return await _check_in(flow)
    except TimeoutError as error:
        raise Fixable("It could not be made in time, and was skipped.") from error


async def _check_in(flow: Flow) -> None:
    agent, late = flow.job.agent, flow.services.settings.owner.local(flow.request.at).hour >= _EVENING
    kind = (
        flow.text.lower() if flow.text.lower() in ("morning", "evening") else "evening" if late else "morning"
    )
    facts = [await _agenda(flow, days=1 if kind == "morning" else 2), await _open_threads(flow)]
    asked = brief("check-in", kind=kind, facts="\n\n".join(fact.text for fact in facts).strip())
    filled = await flow.turn("check-in", agent, asked, _CheckIn, facts[0].labels | facts[1].labels)
    if message := filled.form.message.strip():
        flow.say("check-in", message, filled)
        flow.store.conversations.set_last_agent(flow.conversation, agent)
    elif not flow.job.unasked:
        flow.tell("silent", "Nothing needs you now.")


async def _agenda(flow: Flow, days: int) -> Reading:
    # Or the agent would ask for a calendar twice a day.
    if not flow.services.settings.calendar:
        return Reading("", CLEAN)
    if not flow.owner_alone_reads:
        return Reading("The agenda is private, so it is not shown here.", CLEAN)
    try:
        return await agenda.for_days(flow.services.settings, flow.services.children, days=days)
    except Fixable as problem:
        return Reading(f"No agenda could be fetched. {problem}", CLEAN)


async def _open_threads(flow: Flow) -> Reading:
    """Only what adds no outside text to the turn. Of the rest it is told that there is some."""
    store, owner, now = flow.store, flow.services.settings.owner, time.time()
    labels, lines = CLEAN, []

    def add(line: str, its: Labels) -> None:
        nonlocal labels
        if not its.outside and (flow.owner_alone_reads or not its.private):
            labels |= its
            lines.append(line)

    for each in store.schedules.all(due_by=now + _DAY).values():
        when = f"Scheduled for {day_and_time(each.due_at, owner)}"
        add(
            *(
                (when, each.conversation.labels)
                if each.labels.outside
                else (f"{when}: {each.text}", each.labels)
            )
        )
    recent = [
        each for each in store.entries.newest(_MOST_QUESTIONS, "Open questions") if now - each.at < _OPEN_FOR
    ]
    for entry in await flow.services.memory.capture.read_back(recent):
        add(f"Left open with {entry.agent} on {owner.local(entry.at):%A}:\n{entry.text}", entry.labels)
    if cards := store.cards.having(CardState.WAITING):
        lines.append(f"Cards that wait for the owner's tap in /inbox: {len(cards)}")
    return Reading("\n".join(["Open threads:", *(lines or ["None."])]), labels)
