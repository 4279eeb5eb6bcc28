"""`/triage`, `/pm-summary` and `/close`."""

import hashlib
import re
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import Field

from neural_bridge.actions.handoff import Handoff
from neural_bridge.actions.issues import AddLabel, CloseIssue, Comment, MoveIssue, RemoveLabel
from neural_bridge.core.flow import Flow
from neural_bridge.errors import Fixable
from neural_bridge.github.board import STATES
from neural_bridge.github.reading import Reader
from neural_bridge.markdown import as_id, literal
from neural_bridge.model import CLEAN
from neural_bridge.schema import Schema
from neural_bridge.workflows.wording import Label, brief, bullets, one_of

PRIORITIES = ("P0", "P1", "P2", "P3")
_ISSUE = re.compile(r"(?:https?://[^/]+/(.+?)/issues/|(.+/.+?)#|#)?0*([1-9]\d{0,8})(?:[#?/].*)?")
_WEEK = 7 * 86_400
_LISTED = 150
_MOST_TO_CLOSE = 20

_Item = Mapping[str, Any]


class _Triage(Schema):
    reason: str
    priority: Annotated[str, one_of(PRIORITIES)]
    state: Annotated[str, one_of(STATES)]
    labels: list[Label] = Field(max_length=5)
    gaps: list[str] = Field(max_length=6)
    specialist: str
    brief: str


class _Remark(Schema):
    number: int
    why: str


class _Summary(Schema):
    top: list[_Remark] = Field(max_length=3)
    stuck: list[_Remark] = Field(max_length=5)
    next_moves: list[str] = Field(max_length=3)


def _issues_meant(flow: Flow, most: int) -> list[tuple[str, int]]:
    """The repository and number of each. Any other word may mean that this was not meant for the command."""
    words = flow.text.replace(",", " ").split()
    found = [each for word in words if (each := _ISSUE.fullmatch(word))]
    if not 0 < len(found) == len(words) <= most:
        raise Fixable(f"Nothing was done. Give only the issue's number, as in `/{flow.job.workflow} 12`.")
    return list(
        dict.fromkeys((flow.services.github.repo(each[1] or each[2]), int(each[3])) for each in found)
    )


def _reader(flow: Flow) -> Reader:
    return Reader(flow.services.github, flow.store.provenance, flow.services.settings)


def _among(issue: _Item, names: Iterable[str]) -> list[str]:
    labels = {label["name"].casefold() for label in issue["labels"]}
    return [name for name in names if name.casefold() in labels]


async def close(flow: Flow) -> None:
    # A number gives nothing private away.
    flow.labels = CLEAN
    meant = _issues_meant(flow, _MOST_TO_CLOSE)
    await flow.act(
        "close", [CloseIssue(action="close_issue", repo=repo, issue_number=n) for repo, n in meant]
    )


async def triage(flow: Flow) -> None:
    [(repo, number)] = _issues_meant(flow, 1)
    issue, roster = await flow.services.github.get(f"repos/{repo}/issues/{number}"), flow.services.roster
    if "pull_request" in issue or issue["state"] != "open":
        raise Fixable(
            f"#{number} is {'a pull request' if 'pull_request' in issue else 'closed'}. Give an open issue."
        )
    read = (await _reader(flow).issue(repo, flow.conversation, issue)).page(1)
    if not read.text.startswith(f"#{number} "):
        raise Fixable(f"#{number} came from a private conversation. Triage it in a direct message.")
    asked = brief("triage", number=number, repo=repo, issue=read.text)
    filled = await flow.turn("triage", flow.job.agent, asked, _Triage, read.labels)
    call, on = filled.form, dict[str, Any](repo=repo, issue_number=number)
    specialist = as_id(call.specialist)
    specialist = specialist if specialist in roster.ids() and specialist != flow.job.agent else ""
    ours = {name.casefold() for name in (*STATES, *PRIORITIES)}
    labels = [call.priority, *(label for label in call.labels if label.casefold() not in ours)]
    text = (
        f"**Triage of #{number}:** {call.priority}, `{call.state}`\n{call.reason}{bullets('Gaps', call.gaps)}"
    )
    text += f"\n\nSpecialist: {roster.name(specialist)}" if specialist else ""
    flow.say("triage", text, filled)
    outdated = tuple(name for name in _among(issue, PRIORITIES) if name != call.priority)
    changes = [
        *([RemoveLabel(action="remove_label", labels=outdated, **on)] if outdated else []),
        AddLabel(action="add_label", labels=tuple(labels), **on),
        MoveIssue(action="move_issue", state=call.state, **on),
        Comment(action="comment", body=text, **on),
    ]
    await flow.act("apply", changes)
    if specialist:
        start = Handoff(action="handoff", to=specialist, task=f"{call.brief}\n{issue['html_url']}")
        running = MoveIssue(action="move_issue", state="agent-running", **on)
        question = f"Move #{number} to `agent-running`, and start **{roster.name(specialist)}** on this?\n"
        flow.offer("start", question + literal(call.brief, len(call.brief)), [running, start], says_all=True)


async def summary(flow: Flow) -> None:
    github = flow.services.github
    if flow.job.unasked:
        await flow.go_to_owner(flow.job.agent)
    for repo in [github.repo(flow.text)] if flow.text or not github.repos else github.repos:
        await _summarise(flow, repo)


async def _summarise(flow: Flow, repo: str) -> None:
    github, now = flow.services.github, time.time()
    since = datetime.fromtimestamp(now - _WEEK, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    async def issues(**query: str) -> dict[int, _Item]:
        listed = github.each(f"repos/{repo}/issues", **query)
        return {item["number"]: item async for item in listed if "pull_request" not in item}

    still_open = await issues(state="open")
    closed = [
        each for each in (await issues(state="closed", since=since)).values() if each["closed_at"] >= since
    ]
    state = hashlib.sha256(
        repr(sorted((n, each["updated_at"]) for n, each in still_open.items())).encode()
    ).hexdigest()
    mark = f"summary.{repo}"
    if flow.job.unasked and not closed and (not still_open or flow.store.marks.get(mark, "") == state):
        return
    counts = Counter((_among(each, STATES) or ["no state"])[-1] for each in still_open.values())
    text = f"**{literal(repo)}:** {len(still_open)} open, {len(closed)} closed in the last week\n"
    text += " · ".join(f"{name} {counts[name]}" for name in (*STATES, "no state") if counts[name])
    filled = None
    if still_open:

        def urgency(issue: _Item) -> tuple[str, bool, str]:
            waits = _among(issue, ("needs-human", "agent-running", "agent-review"))
            return (_among(issue, PRIORITIES) or ["P2"])[0], not waits, issue["updated_at"]

        listed = await _reader(flow).headlines(
            repo, flow.conversation, sorted(still_open.values(), key=urgency)[:_LISTED]
        )
        asked = brief("summary", counts=text, most=_LISTED, issues=listed.text)
        filled = await flow.turn(f"summary {repo}", flow.job.agent, asked, _Summary, listed.labels)
        shown = {int(number) for number in re.findall(r"^#(\d+) ", listed.text, re.MULTILINE)} & set(
            still_open
        )

        def lines(remarks: list[_Remark]) -> list[str]:
            known = (each for each in remarks if each.number in shown)
            return [
                f"#{each.number} {literal(still_open[each.number]['title'], 60)}: {each.why}"
                for each in known
            ]

        text += bullets("Top three", lines(filled.form.top)) + bullets("Stuck", lines(filled.form.stuck))
        text += bullets("Next", filled.form.next_moves)
    flow.say(f"summary {repo}", text.strip(), filled)
    flow.store.marks.set(mark, state)
