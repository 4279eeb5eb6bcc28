"""Pull requests."""

import re
from pathlib import PurePosixPath
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, Field

from neural_bridge.actions.base import Context, Tap
from neural_bridge.actions.issues import InRepo, Text, Title
from neural_bridge.github import pulls
from neural_bridge.markdown import literal
from neural_bridge.model import Receipt
from neural_bridge.redaction import redact
from neural_bridge.schema import Schema

# Narrower than git's rules, so that a name is safe in a URL and cannot pass for a tag or a commit.
_BRANCH = re.compile(r"(?!refs/|HEAD$|[0-9a-f]{40}$)\w[\w-]*+([./]\w[\w-]*+)*+", re.ASCII)


def _branch(name: str) -> str:
    if not _BRANCH.fullmatch(name) or ".lock/" in f"{name}/":
        raise ValueError("use a plain branch name, such as fix/backup-path.")
    return name


def _path(path: str) -> str:
    names = (path := path.removeprefix("./")).lower().split("/")
    if (
        not path.isprintable()
        or "\\" in path
        or any(name.strip() in ("", ".", "..", ".git") for name in names)
    ):
        raise ValueError("give a file's path from the top of the repository, such as docs/setup.md.")
    return redact(path)


class _File(Schema):
    path: Annotated[str, Field(max_length=500), AfterValidator(_path)]
    content: Annotated[str, Field(max_length=500_000), AfterValidator(redact)]


def _distinct(files: tuple[_File, ...]) -> tuple[_File, ...]:
    paths = {PurePosixPath(file.path) for file in files}
    if len(paths) < len(files) or any(paths.intersection(path.parents) for path in paths):
        raise ValueError("a path comes twice, or as both a file and a folder.")
    return files


class OpenPullRequest(InRepo):
    """Open a draft pull request from a new branch. Read a file before you replace it."""

    tap: ClassVar[Tap] = Tap.ALWAYS

    branch: Annotated[str, Field(max_length=200), AfterValidator(_branch)]
    files: Annotated[
        tuple[_File, ...],
        Field(min_length=1, max_length=30, description="[{path, content}], each file whole"),
        AfterValidator(_distinct),
    ]
    commit_message: Annotated[Text, Field(pattern=r"\S")]
    pr_title: Title
    pr_body: Text = ""
    change: Annotated[pulls.Change | None, Field(repr=False)] = None
    # For the card alone. It holds other people's text, so no aim or receipt may quote it.
    diff: Annotated[str, Field(repr=False, exclude=True)] = ""

    @property
    def aim(self) -> str:
        return f"open the draft pull request “{literal(self.pr_title)}”"

    @property
    def why_always(self) -> str:
        if self.change and self.change.touches_workflows:
            return "it changes a workflow, which may run with the repository's secrets as soon as you approve"
        return "a pull request always does"

    async def previewed(self, context: Context) -> Self:
        files = {file.path: file.content for file in self.files}
        change, diff = await pulls.plan(context.github, self.repository, self.branch, files)
        return self.model_copy(update={"change": change, "diff": diff})

    def particulars(self) -> dict[str, Any]:
        assert self.change
        return {
            "branch": f"{self.branch}, from {self.change.base} at {self.change.parent[:7]}",
            **self.model_dump(include={"commit_message", "pr_title", "pr_body"}, exclude_defaults=True),
            "diff": self.diff.removesuffix("\n"),
        }

    async def run(self, context: Context) -> Receipt:
        assert self.change
        pull = await pulls.open_draft(
            *(context.github, context.action, context.github.repo(self.repo), self.change),
            branch=self.branch,
            message=self.commit_message,
            title=self.pr_title,
            body=self.pr_body,
        )
        context.leave_labels_on(pull["html_url"])
        return Receipt(True, f"Opened the draft pull request #{pull['number']}\n{pull['html_url']}")
