"""`/squad-discuss`: a framing, rounds in which the members speak side by side, and a report."""

import asyncio
import re
from typing import Annotated

from pydantic import Field, create_model

from neural_bridge.actions.issues import CreateIssue
from neural_bridge.core.flow import Flow
from neural_bridge.errors import Explained, Fixable
from neural_bridge.home import replace_text
from neural_bridge.markdown import disarmed, literal
from neural_bridge.model import PostKind
from neural_bridge.schema import Schema
from neural_bridge.workflows.wording import brief, bullets, destination, one_of

ROUNDS = 3
_OPEN = "Give your own view, from your own field, with the reason that weighs most."
_ANSWER = (
    "Answer what the others and the owner have said above. Say what changed your mind, and repeat nothing."
)


class _Framing(Schema):
    frame: str
    members: list[str]


class _View(Schema):
    reply: str = Field(min_length=1)
    agrees: bool


class _Item(Schema):
    title: str = Field(pattern=r"\S", max_length=256)
    body: str = Field(max_length=10_000)


class _Report(Schema):
    decisions: list[str]
    dissent: list[str]
    open_questions: list[str]
    action_items: list[_Item] = Field(max_length=10)


async def discuss(flow: Flow) -> None:
    roster, host = flow.services.roster, flow.job.agent
    await flow.open_thread(f"👥 Squad: {literal(flow.text, 150)}", flow.text)
    choices = one_of(agent.id for agent in roster.agents() if agent.id != host)
    picks = Field(min_length=2, max_length=4, json_schema_extra={"uniqueItems": True})
    form = create_model("Framing", __base__=_Framing, members=(list[Annotated[str, choices]], picks))
    framing = await flow.turn("framing", host, brief("framing", topic=flow.text), form)
    members = framing.form.members
    seated = f"{', '.join(map(roster.name, members))}. Write here to join in, or /stop."
    flow.say("framing", f"{framing.form.frame}\n\n**Squad:** {seated}", framing)
    heard = False
    for number in range(1, ROUNDS + 1):
        spoke = flow.once(
            f"owner before {number}", lambda: flow.store.conversations.owner_last_spoke(flow.conversation)
        )
        async with asyncio.TaskGroup() as group:
            speaking = {each: group.create_task(_speak(flow, each, members, number)) for each in members}
        views = {member: view for member, task in speaking.items() if (view := task.result())}
        members, heard = list(views), heard or bool(views)
        # Nobody can agree in the first round, having heard nobody.
        settled = len(views) < 2 or (number > 1 and all(view.agrees for view in views.values()))
        if _ends(flow, number, settled=settled, spoke=spoke) or not members:
            break
    if not heard:
        raise Fixable("No member of the squad could speak, so there is no report.")
    await _close(flow)


def _ends(flow: Flow, number: int, *, settled: bool, spoke: int) -> bool:
    """What the owner has put in during a round gets another round."""
    conversations = flow.store.conversations
    return flow.once(
        f"ends after {number}", lambda: settled and conversations.owner_last_spoke(flow.conversation) == spoke
    )


async def _speak(flow: Flow, member: str, members: list[str], number: int) -> _View | None:
    name, others = f"round {number} {member}", ", ".join(each for each in members if each != member)
    task = _OPEN if number == 1 else _ANSWER
    asked = brief(
        "round", others=others or "nobody left", number=number, rounds=ROUNDS, topic=flow.text, task=task
    )
    try:
        view = await flow.turn(name, member, asked, _View)
    except (Explained, Fixable):
        flow.tell(
            f"lost {name}",
            f"⚠️ The squad goes on without {flow.services.roster.name(member)}.",
            PostKind.NOTICE,
        )
        return None
    flow.say(name, view.form.reply, view)
    return view.form


async def _close(flow: Flow) -> None:
    services = flow.services
    filled = await flow.turn("closing", flow.job.agent, brief("closing", topic=flow.text), _Report)
    report, day = filled.form, services.settings.owner.local(flow.request.at).date()
    text = bullets("Decisions", report.decisions or ["None"]) + bullets("Dissent", report.dissent)
    text += bullets("Open questions", report.open_questions)
    words = "-".join(re.findall(r"[^\W_]+", flow.text.lower()))[:40].strip("-")
    path = services.home.reports / f"squad-{day}-{words}-{flow.job.id}.md"
    saved = text + bullets("Action items", [f"{item.title}: {item.body}" for item in report.action_items])
    front = f"type: squad-report\ndate: {day}\norigin: {flow.labels.origin}\naudience: {flow.labels.audience}"
    page = disarmed(f"---\n{front}\n---\n# {' '.join(flow.text.split())}{saved}\n")
    await flow.step("saved", lambda: asyncio.to_thread(replace_text, path, page))
    text += bullets("Action items", [item.title for item in report.action_items])
    flow.say("report", f"{text.strip()}\n\nSaved as `reports/{path.name}`.", filled)
    if report.action_items and not services.github.repos:
        flow.tell("no repository", "To have the items filed as issues, add `github.repos` to config.yaml.")
    elif report.action_items:
        repo = services.github.repo(None)
        issues = [
            CreateIssue(action="create_issue", repo=repo, title=item.title, body=item.body)
            for item in report.action_items
        ]
        flow.offer("items", f"File the action items as issues in {await destination(flow, repo)}?", issues)
