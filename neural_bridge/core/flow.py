"""What a workflow works with. After a restart it runs from the top, and each named step happens once."""

import asyncio
import json
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar, cast

from pydantic import BaseModel, ValidationError

from neural_bridge.actions.base import Request, Services
from neural_bridge.core import approvals
from neural_bridge.core.health import Health
from neural_bridge.errors import Explained, Fixable, Retryable
from neural_bridge.markdown import printable
from neural_bridge.model import (
    CLEAN,
    DAEMON,
    Conversation,
    Job,
    JobState,
    Labels,
    Message,
    PostKind,
    Transport,
)
from neural_bridge.store.jobs import CLOCK_PRIORITY, OWNER_PRIORITY

FORM = "form"
"""The step under which a turn leaves what it filled in."""

_Form = TypeVar("_Form", bound=BaseModel)
_Result = TypeVar("_Result")
_POLL = 0.05
_OUTAGE_PAUSE = 30
_CONTEXT_SECONDS = 15 * 60
_ACT = "actions"
"""The workflow of a job that only carries actions."""


@dataclass(frozen=True, slots=True)
class Workflow:
    run: Callable[["Flow"], Awaitable[None]]
    summary: str = ""
    """For the menus. Without one, its command works and is not listed."""
    takes: str = ""
    optional: bool = False
    """It may be given nothing."""
    host: str = ""
    """The agent that it speaks as."""
    task: str = ""
    """Its name among the background jobs in `status`."""


@dataclass(frozen=True, slots=True)
class Filled(Generic[_Form]):
    form: _Form
    job: Job


class Flows:
    """Runs the workflows' jobs for the worker."""

    def __init__(
        self,
        workflows: Mapping[str, Workflow],
        services: Services,
        transports: Mapping[str, Transport],
        health: Health,
        wake: Callable[[], None],
    ) -> None:
        self.services = services
        self.transports = transports
        self.wake = wake
        self.moved = asyncio.Event()
        self._workflows = workflows
        self._health = health

    def look_again(self) -> None:
        """A job may have ended."""
        self.moved.set()
        self.moved = asyncio.Event()

    async def run(self, job: Job) -> None:
        """Bring it to `replied`."""
        store = self.services.store
        if job.workflow != _ACT:
            workflow, flow = self._workflows[job.workflow], Flow(job, self)
            # The owner's words for an agent, but not a bare number.
            if workflow.host and not job.unasked and any(map(str.isalpha, flow.text)):
                store.entries.add(flow.request, workflow.host)
            with self._health.watching(workflow.task):
                await workflow.run(flow)
        with store.transaction():
            if store.jobs.get(job.id).stopping:
                raise asyncio.CancelledError
            store.jobs.replied(job)


class Flow:
    def __init__(self, job: Job, flows: Flows) -> None:
        self.job = job
        self.services = flows.services
        self.store = flows.services.store
        self.request = self.store.conversations.requests(job)[0]
        self.labels = job.labels
        """The worst of all that it has seen."""
        self._flows = flows
        self._done = self.store.steps.of(job.id)

    @property
    def text(self) -> str:
        """What followed the command."""
        return self.request.text

    @property
    def conversation(self) -> Conversation:
        return self.job.conversation

    @property
    def owner_alone_reads(self) -> bool:
        return self.services.settings.owner_alone_reads(self.conversation)

    def once(self, name: str, change: Callable[[], _Result]) -> _Result:
        """A change to the store, committed together with the note that it was made."""
        if name not in self._done:
            with self.store.transaction():
                self.store.steps.save(self.job.id, name, result := change())
            self._done[name] = result
            self._flows.wake()
        return cast(_Result, self._done[name])

    async def step(self, name: str, work: Callable[[], Awaitable[_Result]]) -> _Result:
        """Work that is safe to repeat, and whose result, which must be JSON, has to stay the same."""
        result = cast(_Result, self._done[name]) if name in self._done else await work()
        return self.once(name, lambda: result)

    def tell(self, name: str, text: str, kind: PostKind = PostKind.REPLY) -> int:
        """Post something for the owner alone. No agent sees it."""
        return self.once(name, lambda: self.store.outbox.add(self.job, kind, printable(text)))

    def say(self, name: str, text: str, by: Filled[Any] | None = None) -> None:
        """Post an agent's words, which colleagues see and the team remembers."""
        store, job, text = self.store, by.job if by else self.job, printable(text)
        job = replace(job, conversation=self.conversation)
        said = (job.agent, text, job.labels if by else self.labels, time.time())
        message = Message(self.conversation, f"said-{self.job.id}-{name}", *said, job=job.id)

        def post() -> int:
            store.conversations.add(message)
            store.entries.add(message, job.agent)
            return store.outbox.add(job, PostKind.REPLY, text)

        self.once(f"said {name}", post)

    async def act(self, name: str, requests: Sequence[Request]) -> None:
        """Run these as a reply's actions would be, up to their receipts or their card."""
        store, agent = self.store, self.services.roster.get(self.job.agent)
        message = Message(
            self.conversation, f"step-{self.job.id}-{name}", DAEMON, "", self.labels, time.time()
        )

        def queue() -> int | None:
            store.conversations.add(message)
            job = store.jobs.get(store.jobs.add(message, agent.id, parent=self.job.id, workflow=_ACT) or 0)
            store.jobs.relabel(job, self.labels, secrets.token_hex(8))
            for request in requests:
                store.actions.add(job, request.model_dump_json(exclude_unset=True), request.refusal(agent))
            return job.id

        await self.ended(self.once(name, queue))

    async def ended(self, job_id: int | None) -> Job:
        assert job_id
        while (job := self.store.jobs.get(job_id)).state is not JobState.DONE:
            await self._flows.moved.wait()
        return job

    def offer(self, name: str, question: str, requests: Sequence[Request], *, says_all: bool = False) -> int:
        """Put a card to the owner, and go on. Unless the question `says_all`, each field is shown."""
        where, job = self.conversation, self.job
        return self.once(
            name,
            lambda: (
                approvals.offer(
                    self.store,
                    where,
                    question,
                    requests,
                    self.labels,
                    agent=job.agent,
                    parent=job.id,
                    says_all=says_all,
                ).id
            ),
        )

    async def turn(
        self, name: str, agent: str, brief: str, form: type[_Form], labels: Labels = CLEAN
    ) -> Filled[_Form]:
        """A real turn here, which posts nothing. `labels` are those of what the brief quotes."""
        store, where = self.store, self.conversation
        # With these it is shown all that the workflow has posted, and no stubs.
        labels |= self.labels | where.labels
        message = Message(
            where, f"step-{self.job.id}-{name}", DAEMON, printable(brief), labels, time.time(), agent
        )

        def queue() -> int | None:
            store.conversations.add(message)
            priority = CLOCK_PRIORITY if self.job.unasked else OWNER_PRIORITY
            return store.jobs.add(
                message, agent, priority, self.job.id, form=json.dumps(form.model_json_schema())
            )

        job = await self.ended(self.once(name, queue))
        if (data := store.steps.of(job.id).get(FORM)) is None:
            raise Explained
        self.labels |= job.labels
        try:
            return Filled(form.model_validate(data), job)
        except ValidationError as invalid:
            raise Fixable(
                f"{self.services.roster.name(agent)} gave an answer that cannot be used."
            ) from invalid

    async def open_thread(self, heading: str, title: str) -> None:
        """Go on in a thread on the heading. Where there can be none, it would only echo the owner."""
        transport = self._flows.transports.get(self.conversation.transport)
        if self.conversation.bot or not (transport and transport.has_threads):
            self._move(self.conversation.key)
            return
        post = self.tell("heading", heading)

        async def thread() -> str:
            while not self.store.outbox.is_delivered(post):
                await asyncio.sleep(_POLL)
            if (shown := self.store.outbox.get(post)).conversation != self.conversation:
                return self.conversation.key
            # A request may be only a file, and a thread must have a name.
            return (await transport.thread(shown, title or heading.rstrip(": "))).key

        self._move(await self.step("thread", thread))
        if self.conversation != self.request.conversation:
            since = self.request.at - _CONTEXT_SECONDS
            self.once(
                "context", lambda: self.store.conversations.carry_over(self.request, self.conversation, since)
            )

    async def go_to_owner(self, agent: str) -> None:
        """Go on where the owner would answer that agent in private. An outage is waited out."""

        async def chat() -> str:
            while True:
                chats, outage = [], False
                for transport in self._flows.transports.values():
                    try:
                        chats.append(await transport.owner_chat(agent))
                    except (Retryable, Fixable) as error:
                        outage |= isinstance(error, Retryable)
                best = min(filter(None, chats), key=lambda chat: (chat.bot != agent, not chat.bot))
                if best.bot or not outage:
                    return best.key
                await asyncio.sleep(_OUTAGE_PAUSE)

        self._move(await self.step("chat", chat))

    def _move(self, key: str) -> None:
        with self.store.transaction():
            self.store.jobs.move(self.job, where := Conversation.from_key(key))
            if not self.job.unasked:
                self.store.conversations.set_last_agent(where, self.job.agent)
        self.job = replace(self.job, conversation=where)
