"""The actions that a reply may ask for. A new one is a `Request` subclass and a line in ACTIONS."""

import pkgutil
from functools import cache
from typing import cast

from pydantic import ValidationError
from pydantic_core import from_json

from neural_bridge.actions.base import Request
from neural_bridge.errors import Fixable
from neural_bridge.schema import explain, nearest

# By name, since most commands need only the names, and importing them all would double their time.
ACTIONS = {
    "create_issue": "issues:CreateIssue",
    "comment": "issues:Comment",
    "add_label": "issues:AddLabel",
    "remove_label": "issues:RemoveLabel",
    "move_issue": "issues:MoveIssue",
    "close_issue": "issues:CloseIssue",
    "open_pr_with_changes": "pulls:OpenPullRequest",
    "create_agent": "recruiting:CreateAgent",
    "retire_agent": "recruiting:RetireAgent",
    "add_journal_entry": "journal:AddJournalEntry",
    "attach_file": "attach:AttachFile",
    "remind": "schedule:Remind",
    "schedule_task": "schedule:ScheduleTask",
    "cancel_schedule": "schedule:CancelSchedule",
    "propose_concept": "memory:ProposeConcept",
    "rebuild_index": "rebuild_index:RebuildIndex",
    "invoke_capability": "mesh:InvokeCapability",
    "handoff": "handoff:Handoff",
}
# No model can ask for these.
_DAEMONS = {
    "use_tool": "tool_call:ToolCall",
    "file_task": "task:FileTask",
    "file_concept": "memory:FileConcept",
    "add_to_owner_card": "memory:AddToOwnerCard",
    "forget": "memory:Forget",
    "run_capability": "mesh:RunCapability",
    "approve_capability": "mesh:ApproveCapability",
    "handoff_to_hub": "mesh:HandoffToHub",
    "send_answer": "mesh:SendAnswer",
}

MAX_ACTIONS = 5


@cache
def kind(name: str) -> type[Request]:
    return cast(type[Request], pkgutil.resolve_name(f"{__name__}.{(ACTIONS | _DAEMONS)[name]}"))


@cache
def usage(names: tuple[str, ...]) -> str:
    return "\n".join(f"- `{name}`: {kind(name).usage()}" for name in names)


@cache
def any_in_repo(names: tuple[str, ...]) -> bool:
    return any("repo" in kind(name).model_fields for name in names)


def parse_block(block: str) -> list[Request]:
    """The requests in an actions block. One bad item rejects them all."""
    try:
        items = from_json(block, allow_inf_nan=False)
    except ValueError as error:
        raise Fixable(f"it is not valid JSON: {error}.") from error
    if not isinstance(items, list):
        raise Fixable("it must hold one JSON array of objects.")
    if len(items) > MAX_ACTIONS:
        raise Fixable(f"it holds {len(items)} actions, and the most is {MAX_ACTIONS}.")
    return [_request(item, f"item {number}") for number, item in enumerate(items, 1)]


def stored(request: str) -> Request:
    fields = from_json(request)
    return kind(fields["action"]).model_validate(fields)


def _request(item: object, where: str) -> Request:
    if not isinstance(item, dict) or not isinstance(name := item.get("action"), str):
        raise Fixable(f"{where} must be an object with an `action` field.")
    if name not in ACTIONS:
        raise Fixable(f"{where}: there is no action `{name[:50]}`. {nearest(name[:50], ACTIONS)}")
    try:
        return kind(name).model_validate({key: value for key, value in item.items() if value is not None})
    except ValidationError as invalid:
        problems = " ".join(explain(error, kind(name)) for error in invalid.errors()[:5])
        raise Fixable(f"{where} ({name}): {problems}") from invalid
