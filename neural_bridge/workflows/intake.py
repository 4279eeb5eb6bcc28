"""`/pm-task`: from a request, through at most two questions and a preview, to an issue."""

import time

from pydantic import Field, ValidationError

from neural_bridge.actions.task import FileTask
from neural_bridge.core import approvals
from neural_bridge.core.flow import Flow
from neural_bridge.errors import Fixable
from neural_bridge.markdown import literal
from neural_bridge.model import Conversation, Job
from neural_bridge.schema import Schema
from neural_bridge.workflows.wording import brief, destination

MORE = "pm-task-more"
# Without a thread, the conversation soon turns to other things.
_WAIT_IN_THE_OPEN = 15 * 60
_WAIT_IN_A_THREAD = 30 * 86_400
_MAY_ASK = (
    "Ask `questions` only if an answer would change the issue and neither they nor memory has given it."
)


class _Draft(Schema):
    title: str = Field(min_length=1, max_length=256)
    body: str
    labels: list[str] = Field(max_length=5)


class _FirstDraft(_Draft):
    questions: list[str] = Field(max_length=2)


def _mark(where: Conversation, name: str) -> str:
    return f"intake.{name}.{where.key}"


async def start(flow: Flow) -> None:
    repo, store = flow.services.github.repo(None), flow.store
    in_thread = await flow.open_thread(f"📋 New task: {literal(flow.text, 150)}", flow.text)
    store.marks.set(_mark(flow.conversation, "job"), flow.job.id)
    asked = brief("intake", repo=repo, words=flow.text, questions=_MAY_ASK)
    filled = await flow.turn("draft", flow.job.agent, asked, _FirstDraft)
    if not filled.form.questions:
        return await _preview(flow, flow.job, filled.form)
    questions = [f"{number}. {question}" for number, question in enumerate(filled.form.questions, 1)]
    until = time.time() + (_WAIT_IN_A_THREAD if in_thread else _WAIT_IN_THE_OPEN)
    flow.once("waiting", lambda: store.conversations.wait_for(flow.conversation, MORE, until))
    flow.say("questions", "\n".join([*questions, "\nAnswer in one message, or say “skip”."]), filled)
    return None


async def go_on(flow: Flow) -> None:
    """The owner has answered the questions, or added to the preview."""
    store = flow.store
    if not (first_id := store.marks.get(_mark(flow.conversation, "job"), 0)):
        raise Fixable("No task is being drafted here. Start one with /pm-task.")
    first = store.jobs.get(first_id)
    if (
        card := store.cards.get(store.marks.get(_mark(flow.conversation, "card"), 0))
    ) and card.job > first.id:
        flow.once("withdrawn", lambda: approvals.withdraw(store, card.id, "Replaced by a newer draft"))
    asked = brief(
        "intake", repo=flow.services.github.repo(None), words="\n\n".join(_words(flow, first)), questions=""
    )
    await _preview(flow, first, (await flow.turn("draft", flow.job.agent, asked, _Draft)).form)


def _words(flow: Flow, first: Job) -> list[str]:
    conversations = flow.store.conversations
    later = conversations.owners_words(flow.conversation, first.agent, first.id)
    said = [
        *conversations.requests(first),
        *(message for workflow, message in later if workflow in ("", MORE)),
    ]
    return [each.text for each in said if each.text.strip(" .!").lower() not in ("", "skip")]


async def _preview(flow: Flow, first: Job, draft: _Draft) -> None:
    store, where, repo = flow.store, flow.conversation, flow.services.github.repo(None)
    question = f"File this in {await destination(flow, repo)}? To change it, reply with what to add."
    # By code, so that no detail depends on the model's keeping it.
    quoted = "\n\n".join("> " + text.replace("\n", "\n> ") for text in _words(flow, first))
    body, labels = f"{draft.body.strip()}\n\n**As requested**\n\n{quoted}", tuple(draft.labels)
    in_thread = store.conversations.requests(first)[0].conversation != where
    try:
        task = FileTask(
            action="file_task", repo=repo, title=draft.title, body=body, labels=labels, binds=in_thread
        )
    except ValidationError as invalid:
        raise Fixable("That is more than an issue can hold. Ask again, with less.") from invalid
    with store.transaction():
        card = flow.offer("preview", question, [task])
        store.marks.set(_mark(where, "card"), card)
        store.conversations.wait_for(
            where, MORE, time.time() + (_WAIT_IN_A_THREAD if in_thread else _WAIT_IN_THE_OPEN), card
        )
