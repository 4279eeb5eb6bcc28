"""Reminders and scheduled tasks."""

import time
from datetime import datetime
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from neural_bridge.actions.base import Context, Request, Tap
from neural_bridge.clock import day_and_time, in_words, next_time
from neural_bridge.errors import Fixable
from neural_bridge.markdown import literal, printable
from neural_bridge.model import Receipt
from neural_bridge.store.schedules import Schedule

MAX_SCHEDULES = 200
_GRACE_SECONDS = 120


def _moment(text: object) -> object:
    try:
        if isinstance(text, str) and ":" in text:
            return datetime.fromisoformat(text)
    except ValueError:
        pass
    raise ValueError("write a day and a time, such as 2030-01-31T09:00.")


def _five_fields(cron: str) -> str:
    if len(cron.split()) != 5:
        raise ValueError("write five fields: minute, hour, day, month and weekday.")
    return " ".join(cron.split())


class Remind(Request):
    """Post the text here then, as it is. Give `at` or `cron`, in the owner's zone."""

    tap: ClassVar[Tap] = Tap.NEVER
    is_task: ClassVar[bool] = False
    shortest_gap: ClassVar[int] = 5 * 60

    text: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4_000)]
    at: Annotated[datetime, BeforeValidator(_moment)] | None = Field(None, description="ISO 8601")
    cron: Annotated[str, AfterValidator(_five_fields)] = ""

    @model_validator(mode="after")
    def _one_time(self) -> Self:
        if bool(self.at) == bool(self.cron):
            raise ValueError("give either `at` or `cron`.")
        return self

    @property
    def aim(self) -> str:
        return f"set the reminder “{literal(self.text, 80)}”"

    def particulars(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True, exclude={"action"})

    async def run(self, context: Context) -> Receipt:
        job, store, owner, due = context.job, context.store, context.settings.owner, self._first(context)
        if len(store.schedules.all()) >= MAX_SCHEDULES:
            raise Fixable(f"There are {MAX_SCHEDULES} schedules already. Cancel some with /schedules.")
        schedule = Schedule(
            job.conversation, job.agent, printable(self.text), self.is_task, self.cron, due, job.labels
        )
        when = day_and_time(due, owner) + (f", then {in_words(self.cron)}" if self.cron else "")
        if job.conversation.transport == "terminal":
            when += ". It fires only while the daemon or a chat is running."
        with store.transaction():
            number = store.schedules.add(schedule)
            receipt = Receipt(True, f"{'Task' if self.is_task else 'Reminder'} {number} is set for {when}")
            store.actions.finish(context.action, receipt)
        return receipt

    def _first(self, context: Context) -> float:
        owner, now = context.settings.owner, time.time()
        if self.at:
            due = self.at.replace(tzinfo=self.at.tzinfo or owner.zone).timestamp()
            # One that was set just before a crash is late, not wrong.
            if due < context.store.conversations.requests(context.job)[0].at - _GRACE_SECONDS:
                raise Fixable("That time has passed.")
            if due > now + 100 * 365 * 86_400:
                raise Fixable("That is over a hundred years away.")
            return due
        times = [now]
        for _ in range(8):
            times.append(next_time(self.cron, times[-1], owner))
        if min(later - earlier for earlier, later in pairwise(times[1:])) < self.shortest_gap:
            raise Fixable(f"It may repeat at most every {self.shortest_gap // 60} minutes.")
        return times[1]


class ScheduleTask(Remind):
    """Get a turn here then, with the text as your brief. Give `at` or `cron`."""

    tap: ClassVar[Tap] = Tap.IF_OUTSIDE
    is_task: ClassVar[bool] = True
    shortest_gap: ClassVar[int] = 15 * 60

    @property
    def aim(self) -> str:
        return f"schedule the task “{literal(self.text, 80)}”"


class CancelSchedule(Request):
    """Cancel a reminder or a task that was set here."""

    tap: ClassVar[Tap] = Tap.IF_OUTSIDE

    number: Annotated[int, Field(gt=0, lt=2**31)]

    @property
    def aim(self) -> str:
        return f"cancel schedule {self.number}"

    async def run(self, context: Context) -> Receipt:
        store, labels = context.store, context.job.labels
        found = store.schedules.all().get(self.number)
        if not found or found.conversation != context.job.conversation:
            raise Fixable("There is none of that number here.")
        # The agent reads its receipts, under its own labels.
        what = f": {literal(found.text, 80)}" if labels | found.labels == labels else ""
        receipt = Receipt(True, f"Cancelled schedule {self.number}{what}")
        with store.transaction():
            store.schedules.remove(self.number)
            store.actions.finish(context.action, receipt)
        return receipt
