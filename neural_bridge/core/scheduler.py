"""The clock's way in: reminders, scheduled tasks and chores. What fell due during downtime fires once."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from neural_bridge.agents import Roster
from neural_bridge.clock import day_and_time, next_time
from neural_bridge.config import Owner
from neural_bridge.core.approvals import without_turn
from neural_bridge.core.flow import Workflow
from neural_bridge.markdown import literal
from neural_bridge.model import CLEAN, DAEMON, TO_OWNER, Message, PostKind
from neural_bridge.store import Store
from neural_bridge.store.jobs import CLOCK_PRIORITY
from neural_bridge.store.schedules import Schedule

BELL = "⏰ "
LATE = "\n\n*This was due on "
_LATE_SECONDS = 300


@dataclass(frozen=True, slots=True)
class Chore:
    """A workflow that the daemon runs by itself."""

    workflow: str
    cron: str
    needed: Callable[[], object]
    """Asked when it is due. If there is nothing to do, no job is made."""
    text: str = ""
    stale_after: float = float("inf")
    """Seconds past its time at which it is no longer of use."""


class Scheduler:
    def __init__(
        self,
        store: Store,
        owner: Owner,
        roster: Roster,
        chores: Sequence[Chore] | None,
        workflows: Mapping[str, Workflow],
        transports: Collection[str],
    ) -> None:
        """Without `chores` the process is a passing one, such as `ask`, and nothing fires in it."""
        self._store = store
        self._owner = owner
        self._roster = roster
        self._workflows = workflows
        self._transports = transports
        self._passing = chores is None
        self._chores = {chore: store.marks.get(_mark(chore), 0.0) for chore in chores or ()}

    def next_due(self) -> float | None:
        dues = [] if self._passing else [self._store.schedules.next_due(), *self._chores.values()]
        return min(filter(None, dues), default=None)

    def fire(self) -> None:
        store, now = self._store, time.time()
        for number, schedule in () if self._passing else store.schedules.all(due_by=now).items():
            with store.transaction():
                if self._fire(number, schedule, now) and schedule.cron:
                    store.schedules.postpone(number, next_time(schedule.cron, now, self._owner))
                else:
                    store.schedules.remove(number)
        for chore, due in self._chores.items():
            if due <= now:
                with store.transaction():
                    if due and now - due < chore.stale_after:
                        self._queue(chore, now)
                    self._chores[chore] = next_time(chore.cron, now, self._owner)
                    store.marks.set(_mark(chore), self._chores[chore])

    def _queue(self, chore: Chore, now: float) -> None:
        store = self._store
        begun = any(job.workflow == chore.workflow and job.unasked for job in store.jobs.open())
        if not begun and chore.needed():
            message = Message(
                TO_OWNER, f"{chore.workflow}-{chore.text}-{now}", DAEMON, chore.text, CLEAN, now
            )
            store.conversations.add(message)
            store.jobs.add(
                message, self._workflows[chore.workflow].host, CLOCK_PRIORITY, workflow=chore.workflow
            )

    def _fire(self, number: int, schedule: Schedule, now: float) -> bool:
        """Returns whether it can ever fire again."""
        store, agent, labels = self._store, schedule.agent, schedule.labels
        # A terminal is rarely open when its reminder falls due.
        unwatched = schedule.conversation.transport == "terminal" and len(self._transports) > 1
        chats = store.conversations.direct_chats() if unwatched else []
        chats = sorted(
            (each for each in chats if each.transport in self._transports), key=lambda it: it.bot != agent
        )
        where = chats[0] if chats else schedule.conversation
        if schedule.is_task and agent not in self._roster.ids():
            words = f"⚠️ Task {number} is cancelled, since {agent} has left: {literal(schedule.text, 100)}"
            store.outbox.add(store.jobs.get(without_turn(store, where, "", labels)), PostKind.NOTICE, words)
            return False
        if schedule.is_task:
            text = f"It is time for task {number}, which was scheduled for you:\n{schedule.text}"
            message = Message(where, f"task-{number}-{now}", DAEMON, text, labels | where.labels, now, agent)
            store.conversations.add(message)
            store.conversations.reset_budget(where)
            store.jobs.add(message, agent, CLOCK_PRIORITY)
            return True
        late = now - schedule.due_at > _LATE_SECONDS
        text = BELL + schedule.text + f"{LATE}{day_and_time(schedule.due_at, self._owner)}.*" * late
        job = store.jobs.get(without_turn(store, where, agent, labels))
        post = store.outbox.add(job, PostKind.REMINDER, text)
        if unwatched and not chats:
            store.outbox.readdress(store.outbox.get(post), TO_OWNER, text)
        # So that the agent knows what an answer such as "done" is about.
        told = f"This reminder was just sent: {schedule.text}"
        store.conversations.add(
            Message(where, f"reminder-{job.id}", DAEMON, told, labels, now, agent, job.id)
        )
        return True


def _mark(chore: Chore) -> str:
    return f"chore.{chore.workflow}.{chore.text}.{chore.cron}"
