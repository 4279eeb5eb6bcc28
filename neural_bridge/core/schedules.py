"""The owner's hold on what is scheduled: `/schedules` and `/snooze`."""

import re
import time

from neural_bridge.clock import day_and_time, in_words
from neural_bridge.config import Owner
from neural_bridge.core.commands import Command, Scene
from neural_bridge.core.scheduler import BELL, LATE
from neural_bridge.markdown import literal
from neural_bridge.model import Post, PostKind
from neural_bridge.store import Store
from neural_bridge.store.schedules import Schedule

SNOOZES = {"snooze-10": 10, "snooze-60": 60, "snooze-1440": 1440}
"""The minutes of each button under a reminder."""
_CANCEL = re.compile(r"(?:(?:cancel|delete|remove)\s*)?(#?\d{1,9}(?:[\s,]+#?\d{1,9})*)", re.IGNORECASE)
_LENGTH = re.compile(r"(\d{1,5})\s*(?:(m)(?:in(?:ute)?s?)?|(h)(?:(?:ou)?rs?)?|(d)(?:ays?)?)?", re.IGNORECASE)


def snooze(post: Post, minutes: int, store: Store, owner: Owner) -> str:
    assert post.job
    job, due = store.jobs.get(post.job), time.time() + minutes * 60
    text, words = (
        post.text.removeprefix(BELL).partition(LATE)[0],
        f"💤 Snoozed until {day_and_time(due, owner)}",
    )
    with store.transaction():
        store.schedules.add(Schedule(job.conversation, job.agent, text, False, "", due, job.labels))
        store.outbox.rewrite(post, PostKind.REPLY, f"{BELL}{text}\n{words}")
    return words


def _snooze(scene: Scene) -> None:
    if not (length := _LENGTH.fullmatch(scene.message.text or "10")):
        scene.say("Say how long, such as `/snooze 30`, `/snooze 2h` or `/snooze 1d`.")
    elif post := scene.store.outbox.last_reminder(scene.conversation):
        minutes = int(length[1]) * (60 if length[3] else 1440 if length[4] else 1)
        scene.say(snooze(post, minutes, scene.store, scene.settings.owner))
    else:
        scene.say("There is no reminder here to snooze.")


def _schedules(scene: Scene) -> None:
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
    lines = []
    for number, each in shown.items():
        when = day_and_time(each.due_at, scene.settings.owner) + (
            f", then {in_words(each.cron)}" if each.cron else ""
        )
        who = f"{scene.roster.name(each.agent)}: " * each.is_task
        lines.append(f"- **{number}** {who}{literal(each.text, 120)} ({when})")
    lines.append("\nTo cancel one: `/schedules cancel NUMBER`" if shown else "Nothing is scheduled here.")
    if len(shown) < len(every):
        lines.append("To see those from other conversations, ask in a direct message.")
    scene.say("\n".join(lines))


COMMANDS = {
    "schedules": Command("list reminders and tasks, or `cancel NUMBER`", _schedules, "cancel", optional=True),
    "snooze": Command("hear the last reminder again later", _snooze, "minutes", optional=True),
}
