"""GitHub issues. Every receipt is made from what GitHub answered."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from neural_bridge.actions.base import Context, Request, Tap
from neural_bridge.errors import Fixable
from neural_bridge.github import board
from neural_bridge.github.client import Client
from neural_bridge.github.writing import MAX_BODY, create_once, repeatable
from neural_bridge.markdown import literal
from neural_bridge.model import Labels, Receipt
from neural_bridge.schema import Several, one_of


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number.")
    return value.removeprefix("#") if isinstance(value, str) else value


def _label(name: str) -> str:
    # As the last step of a URL, dots would name the issue's whole list of labels, or the issue.
    if not name.strip("."):
        raise ValueError("a label needs a name.")
    return name


Title = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=256)]
Text = Annotated[str, Field(max_length=MAX_BODY)]
_Label = Annotated[str, StringConstraints(strip_whitespace=True, max_length=50), AfterValidator(_label)]
_Labels = Annotated[Several[_Label], Field(max_length=20, description="list")]


def _names(labels: Iterable[str]) -> str:
    return ", ".join(map(literal, labels))


def _absent(wanted: Iterable[str], labels: Iterable[Mapping[str, Any]]) -> list[str]:
    present = {label["name"].casefold() for label in labels}
    return [name for name in wanted if name.casefold() not in present]


class InRepo(Request):
    tap: ClassVar[Tap] = Tap.IF_OUTSIDE

    repo: str | None = None

    @property
    def repository(self) -> str:
        return self.repo or ""

    def pinned(self, github: Client) -> Self:
        return self.model_copy(update={"repo": github.repo(self.repo)})

    def issues(self, context: Context) -> str:
        return f"repos/{context.github.repo(self.repo)}/issues"


class _OnIssue(InRepo):
    issue_number: Annotated[int, BeforeValidator(_number), Field(gt=0, lt=2**31)]

    def path(self, context: Context) -> str:
        return f"{self.issues(context)}/{self.issue_number}"

    async def fetch(self, context: Context) -> Any:
        return await repeatable(context.github, "GET", self.path(context))

    async def post_comment(self, context: Context, body: str) -> dict[str, Any]:
        path = f"{self.path(context)}/comments"
        comment = await create_once(context.github, context.action, path, {"body": body})
        context.leave_labels_on(comment["html_url"])
        return comment


class CreateIssue(InRepo):
    """File a GitHub issue."""

    title: Title
    body: Text
    labels: _Labels = ()

    @property
    def aim(self) -> str:
        return f"file the issue “{literal(self.title)}”"

    async def run(self, context: Context) -> Receipt:
        fields = {"title": self.title, "body": self.body, "labels": self.labels}
        issue = await create_once(context.github, context.action, self.issues(context), fields)
        context.leave_labels_on(issue["html_url"])
        text = f"Filed #{issue['number']}: {literal(issue['title'])}\n{issue['html_url']}"
        if dropped := _absent(self.labels, issue["labels"]):
            text += f"\nGitHub left off {_names(dropped)}: labels need push access to the repository."
        return Receipt(True, text)


class Comment(_OnIssue):
    """Comment on an issue or a pull request."""

    body: Annotated[Text, Field(pattern=r"\S")]

    @property
    def aim(self) -> str:
        return f"comment on #{self.issue_number}"

    async def run(self, context: Context) -> Receipt:
        comment = await self.post_comment(context, self.body)
        return Receipt(True, f"Commented on #{self.issue_number}\n{comment['html_url']}")


class AddLabel(_OnIssue):
    """Add labels to an issue."""

    labels: Annotated[_Labels, Field(min_length=1)]

    @property
    def aim(self) -> str:
        return f"add {_names(self.labels)} to #{self.issue_number}"

    async def run(self, context: Context) -> Receipt:
        issue = await self.fetch(context)
        # A label's name can carry a steered model's words. It is too little to make the issue private.
        context.store.provenance.label(issue["html_url"], Labels(origin=context.job.labels.origin))
        now = await repeatable(
            context.github, "POST", f"{self.path(context)}/labels", {"labels": self.labels}
        )
        if missing := _absent(self.labels, now):
            raise Fixable(f"GitHub did not apply {_names(missing)}.")
        return Receipt(True, f"Added {_names(self.labels)} to #{self.issue_number}\n{issue['html_url']}")


class RemoveLabel(_OnIssue):
    """Take labels off an issue."""

    labels: Annotated[_Labels, Field(min_length=1)]

    @property
    def aim(self) -> str:
        return f"remove {_names(self.labels)} from #{self.issue_number}"

    async def run(self, context: Context) -> Receipt:
        issue = await self.fetch(context)
        absent = _absent(self.labels, issue["labels"])
        present = [name for name in self.labels if name not in absent]
        for name in present:
            await board.take_off(context.github, self.path(context), name)
        said = [f"Removed {_names(present)} from #{self.issue_number}"] if present else []
        said += [f"#{self.issue_number} does not have {_names(absent)}"] if absent else []
        return Receipt(True, "\n".join([*said, issue["html_url"]]))


class MoveIssue(_OnIssue):
    """Set an issue's one state label, and move its project card."""

    state: Annotated[str, one_of(*board.STATES), Field(description="|".join(board.STATES))]

    @property
    def aim(self) -> str:
        return f"move #{self.issue_number} to {self.state}"

    async def run(self, context: Context) -> Receipt:
        github, number, issue = context.github, self.issue_number, await self.fetch(context)
        repo, text = github.repo(self.repo), f"Moved #{number} to {self.state}"
        await board.set_state(github, repo, number, self.state)
        try:
            if github.project:
                text += f", and its card to {await board.move_card(github, repo, issue, self.state)}"
        except Fixable as error:
            return Receipt(False, f"Labelled #{number} {self.state}, but its card is not confirmed. {error}")
        return Receipt(True, f"{text}\n{issue['html_url']}")


class CloseIssue(_OnIssue):
    """Close an issue."""

    comment: Text = ""

    @property
    def aim(self) -> str:
        return f"close #{self.issue_number}"

    async def run(self, context: Context) -> Receipt:
        issue = await self.fetch(context)
        if "pull_request" in issue:
            raise Fixable("It is a pull request, not an issue.")
        if issue["state"] == "closed" and not context.action.started_at:
            unsaid = ", so the comment was not posted" if self.comment.strip() else ""
            return Receipt(True, f"#{self.issue_number} was closed already{unsaid}\n{issue['html_url']}")
        # Closing first, so that no comment announces a closing that GitHub then refuses.
        issue = await repeatable(context.github, "PATCH", self.path(context), {"state": "closed"})
        if issue["state"] != "closed":
            raise Fixable("GitHub left it open.")
        # Without its title, which may be a stranger's words: the agent reads its receipts.
        text = f"Closed #{self.issue_number}\n{issue['html_url']}"
        try:
            if self.comment.strip():
                await self.post_comment(context, self.comment)
        except Fixable as error:
            return Receipt(False, f"{text}\nIts closing comment is not confirmed. {error}")
        return Receipt(True, text)
