"""The owner's hold on what is scheduled: `/schedules` and `/snooze`."""

import re
import time
from collections.abc import Mapping
from functools import reduce
from operator import or_
from typing import Any

from neural_bridge.clock import day_and_time, in_words
from neural_bridge.config import Owner
from neural_bridge.core.commands import Scene
from neural_bridge.core.scheduler import BELL, LATE
from neural_bridge.markdown import literal
from neural_bridge.model import CLEAN, Post, PostKind
from neural_bridge.model.turn import Lookup, Prompt, Reading
from neural_bridge.store import Store
from neural_bridge.store.schedules import Schedule

SNOOZES = {"snooze-10": 10, "snooze-60": 60, "snooze-1440": 1440}
"""The minutes of each button under a reminder."""
_SNOOZED = "\n💤 Snoozed until "
_CANCEL = re.compile(r"(?:(?:cancel|delete|remove)\s*)?(#?\d{1,9}(?:[\s,]+#?\d{1,9})*)", re.IGNORECASE)
_LENGTH = re.compile(r"(\d{1,5})\s*(?:(m)(?:in(?:ute)?s?)?|(h)(?:(?:ou)?rs?)?|(d)(?:ays?)?)?", re.IGNORECASE)


def snooze(post: Post, minutes: int, store: Store, owner: Owner) -> str:
    """A second time moves it."""
    assert post.job
    job, due = store.jobs.get(post.job), time.time() + minutes * 60
    text = post.text.removeprefix(BELL).partition(LATE)[0].partition(_SNOOZED)[0]
    until = day_and_time(due, owner)
    with store.transaction():
        store.schedules.remove(store.steps.of(job.id).get("snoozed", 0))
        number = store.schedules.add(Schedule(job.conversation, job.agent, text, False, "", due, job.labels))
        store.steps.save(job.id, "snoozed", number)
        store.outbox.rewrite(post, PostKind.SNOOZED, f"{BELL}{text}{_SNOOZED}{until}")
    return f"💤 {literal(text, 80)} will come again on {until}."


def snooze_last(scene: Scene) -> None:
    if not (length := _LENGTH.fullmatch(scene.message.text or "10")):
        scene.say("Say how long, such as `/snooze 30`, `/snooze 2h` or `/snooze 1d`.")
    elif post := scene.store.outbox.last_reminder(scene.conversation):
        minutes = int(length[1]) * (60 if length[3] else 1440 if length[4] else 1)
        scene.say(snooze(post, minutes, scene.store, scene.settings.owner))
    else:
        scene.say("There is no reminder here to snooze.")


def _line(number: int, schedule: Schedule, owner: Owner) -> str:
    when = day_and_time(schedule.due_at, owner) + (
        f", then {in_words(schedule.cron)}" if schedule.cron else ""
    )
    return (
        f"- **{number}** {f'For {schedule.agent}: ' * schedule.is_task}{literal(schedule.text, 120)} ({when})"
    )


def lookup(store: Store, owner: Owner) -> Lookup:
    async def read(turn: Prompt, arguments: Mapping[str, Any]) -> Reading:
        here = {
            n: each for n, each in store.schedules.all().items() if each.conversation == turn.conversation
        }
        text = "\n".join(_line(number, each, owner) for number, each in here.items())
        return Reading(text or "None.", reduce(or_, (each.labels for each in here.values()), CLEAN))

    return Lookup(
        "schedules", "The reminders and tasks set here.", {"type": "object", "properties": {}}, read
    )


def list_or_cancel(scene: Scene) -> None:
    every, alone = scene.store.schedules.all(), scene.settings.owner_alone_reads(scene.conversation)
    shown = {
        number: each for number, each in every.items() if alone or each.conversation == scene.conversation
    }
    if cancel := _CANCEL.fullmatch(scene.message.text):
        for number in map(int, re.findall(r"\d+", cancel[1])):
            if found := shown.pop(number, None):
                scene.store.schedules.remove(number)
            scene.say(
                f"Cancelled {number}: {literal(found.text)}"
                if found
                else f"There is no schedule {number} here."
            )
        return
    lines = [_line(number, each, scene.settings.owner) for number, each in shown.items()]
    lines.append("\nTo cancel one: `/schedules cancel NUMBER`" if shown else "Nothing is scheduled here.")
    if len(shown) < len(every):
        lines.append("To see those from other conversations, ask in a direct message.")
    scene.say("\n".join(lines))
