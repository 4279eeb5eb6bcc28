"""An issue's state: a label, and the column of its card when there is a project."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from neural_bridge.errors import Fixable
from neural_bridge.github.client import Client, Invalid, NotFound
from neural_bridge.github.writing import persist, repeatable
from neural_bridge.markdown import literal


@dataclass(frozen=True, slots=True)
class State:
    color: str
    meaning: str
    columns: tuple[str, ...]
    """What GitHub's own templates call it, for a board with no column of the state's name."""


STATES = {
    "agent-inbox": State("d4c5f9", "Not yet triaged", ("inbox", "backlog", "todo")),
    "agent-ready": State("c2e0c6", "Could be started without a question", ("ready", "todo")),
    "agent-running": State("fbca04", "Someone has taken it", ("running", "in progress")),
    "needs-human": State("d93f0b", "Waits on the owner", ("blocked",)),
    "agent-review": State("1d76db", "There is a result to check", ("review", "in review")),
    "agent-done": State("0e8a16", "Its checks are met", ("done",)),
}

_PROJECT = """query($owner: String!, $number: Int!) { repositoryOwner(login: $owner) {
  ... on ProjectV2Owner { projectV2(number: $number) {
    id field(name: "Status") { ... on ProjectV2SingleSelectField { id options { id name } } } } } } }"""
# For an issue that is on the board already, this returns its card.
_ADD = """mutation($project: ID!, $issue: ID!) {
  addProjectV2ItemById(input: {projectId: $project, contentId: $issue}) { item { id } } }"""
_MOVE = """mutation($project: ID!, $item: ID!, $field: ID!, $column: String!) {
  updateProjectV2ItemFieldValue(input: {
    projectId: $project, itemId: $item, fieldId: $field, value: {singleSelectOptionId: $column}
  }) { projectV2Item { id } } }"""


async def take_off(client: Client, issue_path: str, label: str) -> None:
    try:
        await repeatable(client, "DELETE", f"{issue_path}/labels/{quote(label, '')}")
    except NotFound:
        # Either a try whose answer was lost has removed it, or this login may not.
        if label.casefold() in _names((await repeatable(client, "GET", issue_path))["labels"]):
            raise


async def set_state(client: Client, repo: str, number: int, state: str) -> None:
    """Leave the issue with this state's label and no other state's. Safe to repeat."""
    path = f"repos/{repo}/issues/{number}"
    await _provide(client, repo, state)
    # Added first, so that an interruption never leaves it with no state.
    now = _names(await repeatable(client, "POST", f"{path}/labels", {"labels": [state]}))
    if state not in now:
        raise Fixable(f"GitHub did not apply {state}.")
    for other in sorted((now & STATES.keys()) - {state}):
        await take_off(client, path, other)


async def _provide(client: Client, repo: str, state: str) -> None:
    try:
        await repeatable(client, "GET", f"repos/{repo}/labels/{state}")
    except NotFound:
        label = {"name": state, "color": STATES[state].color, "description": STATES[state].meaning}
        try:
            await repeatable(client, "POST", f"repos/{repo}/labels", label)
        except Invalid as refusal:
            if "already_exists" not in str(refusal):
                raise


async def move_card(client: Client, repo: str, issue: Mapping[str, Any], state: str) -> str:
    """Put the issue on `client.project`, in the state's column, whose name is returned. Safe to repeat."""

    async def ask(query: str, **variables: str | int) -> Any:
        return await persist(lambda: client.graphql(query, variables), writes=query.startswith("mutation"))

    owner, _, number = client.project.rpartition("/")
    found = await ask(_PROJECT, owner=owner or repo.partition("/")[0], number=int(number))
    if not (project := (found["repositoryOwner"] or {}).get("projectV2")):
        raise Fixable(f"GitHub knows no project {client.project}. Check `github.project` in config.yaml.")
    columns = {_plain(each["name"]): each for each in (project["field"] or {}).get("options", ())}
    wanted = map(_plain, (state, *STATES[state].columns))
    if not (column := next((columns[name] for name in wanted if name in columns), None)):
        raise Fixable(f"The project's Status field has no column for it. Add one named {state}.")
    added = await ask(_ADD, project=project["id"], issue=issue["node_id"])
    item = added["addProjectV2ItemById"]["item"]["id"]
    await ask(_MOVE, project=project["id"], item=item, field=project["field"]["id"], column=column["id"])
    return literal(column["name"], 50)


def _names(labels: list[dict[str, Any]]) -> set[str]:
    return {label["name"].casefold() for label in labels}


def _plain(name: str) -> str:
    """Columns are often written with capitals, spaces and a picture."""
    return re.sub(r"[^a-z]", "", name.lower())
