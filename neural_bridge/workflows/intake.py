"""`/pm-task`: from a request, through at most two questions and a preview, to an issue."""

import time
from typing import Literal

from pydantic import Field, ValidationError

from neural_bridge.actions.task import FileTask
from neural_bridge.core import approvals
from neural_bridge.core.flow import Flow
from neural_bridge.errors import Fixable
from neural_bridge.markdown import literal
from neural_bridge.model import Card, CardState, Job
from neural_bridge.schema import Schema
from neural_bridge.workflows.wording import Label, brief, destination

_MORE = "pm-task-more"
# Without a thread, the conversation soon turns to other things.
_WAIT_IN_THE_OPEN = 15 * 60
_WAIT_IN_A_THREAD = 30 * 86_400


class _Draft(Schema):
    title: str = Field(pattern=r"\S", max_length=256)
    body: str
    labels: list[Label] = Field(max_length=5)


class _FirstDraft(_Draft):
    questions: list[str] = Field(max_length=2)


class _Redraft(_Draft):
    intent: Literal["detail", "go_ahead", "cancel", "unrelated"]


async def start(flow: Flow) -> None:
    repo = flow.services.github.repo(None)
    await flow.open_thread(f"📋 New task: {literal(flow.text, 150)}", flow.text)
    intake = _Intake(flow, flow.job)
    flow.once("begun", intake.begin)
    filled = await flow.turn(
        "draft", flow.job.agent, brief("intake", repo=repo, words=flow.text), _FirstDraft
    )
    if questions := [f"{number}. {question}" for number, question in enumerate(filled.form.questions, 1)]:
        flow.say("questions", "\n".join([*questions, "\nAnswer here, or say “skip”."]), filled)
    else:
        await intake.preview(filled.form)


async def go_on(flow: Flow) -> None:
    """The owner has written again while a task is being drafted."""
    store = flow.store
    if not (first := store.marks.get(f"intake.{flow.conversation.key}", 0)):
        raise Fixable("No task is being drafted here. Start one with /pm-task.")
    intake = _Intake(flow, store.jobs.get(first))
    for earlier in intake.jobs()[:-1]:
        await flow.ended(earlier.id)
    if intake.is_over():
        return intake.pass_on()
    said, repo = "\n\n".join(intake.words(intake.jobs()[:-1])), flow.services.github.repo(None)
    asked = brief("redraft", repo=repo, words=said, latest=flow.text)
    draft = (await flow.turn("draft", flow.job.agent, asked, _Redraft)).form
    card = intake.card()
    if flow.once("intent", lambda: draft.intent) == "unrelated" or intake.is_over():
        intake.pass_on()
    elif draft.intent == "cancel":
        flow.once("dropped", intake.drop)
        flow.tell("told", "Dropped. Nothing was filed.")
    elif draft.intent == "go_ahead" and card and intake.is_on(card):
        flow.tell("told", f"Tap Approve on card {card.id} to file it.")
    else:
        await intake.preview(draft)
    return None


class _Intake:
    """One task, across the jobs of its command and of the owner's later messages."""

    def __init__(self, flow: Flow, first: Job) -> None:
        self._flow = flow
        self._store = flow.store
        self._first = first
        self._in_thread = flow.store.conversations.requests(first)[0].conversation != flow.conversation

    def begin(self) -> None:
        self._store.marks.set(f"intake.{self._flow.conversation.key}", self._first.id)
        self._listen()

    def jobs(self) -> list[Job]:
        """Up to this one."""
        later = self._store.jobs.following(self._first, _MORE)
        return [job for job in (self._first, *later) if job.id <= self._flow.job.id]

    def words(self, jobs: list[Job]) -> list[str]:
        """A message whose turn failed counts as detail, so that it is not lost."""
        details = (job for job in jobs if self._store.steps.of(job.id).get("intent", "detail") == "detail")
        return [text for job in details if (text := self._store.conversations.requests(job)[0].text)]

    def card(self) -> Card | None:
        """The newest that an earlier job has offered."""
        offered = [self._store.steps.of(job.id).get("preview") for job in self.jobs()[:-1]]
        return self._store.cards.get(max(filter(None, offered), default=0))

    def is_on(self, card: Card) -> bool:
        """Whether it has all that the owner has said."""
        steps = (self._store.steps.of(job.id) for job in self.jobs() if job.id > card.job)
        return all("intent" in each for each in steps)

    def is_over(self) -> bool:
        if "preview" in self._store.steps.of(self._flow.job.id):
            return False
        dropped = any("dropped" in self._store.steps.of(job.id) for job in self.jobs()[:-1])
        return dropped or bool((card := self.card()) and card.state is not CardState.WAITING)

    def pass_on(self) -> None:
        """The message gets the ordinary turn that it would have had."""
        flow = self._flow
        agent = flow.conversation.bot or flow.job.agent
        if not (self._in_thread or self.card()):
            self._store.conversations.wait_for(flow.conversation, "", 0)
        flow.once("passed on", lambda: self._store.jobs.add(flow.request, agent, parent=flow.job.id))

    def drop(self) -> None:
        self._store.conversations.wait_for(self._flow.conversation, "", 0)
        if card := self.card():
            approvals.withdraw(self._store, card.id, "Dropped")

    async def preview(self, draft: _Draft) -> None:
        flow, repo = self._flow, self._flow.services.github.repo(None)
        question = f"File this in {await destination(flow, repo)}? To change it, reply with what to add."
        # By code, so that no detail depends on the model's keeping it.
        quoted = "\n\n".join("> " + text.replace("\n", "\n> ") for text in self.words(self.jobs()))
        body, labels = f"{draft.body.strip()}\n\n**As requested**\n\n{quoted}", tuple(draft.labels)
        try:
            task = FileTask(
                action="file_task",
                repo=repo,
                title=draft.title,
                body=body,
                labels=labels,
                binds=self._in_thread,
            )
        except ValidationError as invalid:
            raise Fixable("That is more than an issue can hold. Ask again, with less.") from invalid
        if self.is_over():
            return self.pass_on()
        with self._store.transaction():
            if card := self.card():
                approvals.withdraw(self._store, card.id, "Replaced by a newer draft")
            self._listen(flow.offer("preview", question, [task]))
        return None

    def _listen(self, card: int | None = None) -> None:
        until = time.time() + (_WAIT_IN_A_THREAD if self._in_thread else _WAIT_IN_THE_OPEN)
        self._store.conversations.wait_for(self._flow.conversation, _MORE, until, card)
