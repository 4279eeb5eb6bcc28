"""A draft pull request: the diff that it would have, and opening it at most once.

No branch is ever moved. The only one written is new, so nobody's commits can be lost.
"""

import asyncio
import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from neural_bridge.errors import Fixable
from neural_bridge.github.client import Client, Invalid, NotFound
from neural_bridge.github.trees import PLAIN_FILE, Snapshot
from neural_bridge.github.writing import OutcomeUnknown, create_once, find_marked, persist, repeatable
from neural_bridge.markdown import literal
from neural_bridge.model import Action
from neural_bridge.redaction import MASK, redact

_BOM = "\ufeff"
_TAKEN = "That branch exists already. Choose another name."


@dataclass(frozen=True, slots=True)
class Change:
    """All that a commit will hold. It builds on a fixed commit, so its diff cannot drift."""

    base: str
    parent: str
    base_tree: str
    files: tuple[dict[str, str], ...]

    @property
    def touches_workflows(self) -> bool:
        return any(file["path"].lower().startswith(".github/workflows/") for file in self.files)


async def plan(client: Client, repo: str, branch: str, files: Mapping[str, str]) -> tuple[Change, str]:
    """The change that gives these paths these contents, and its diff against the default branch."""
    base = await Snapshot.of_default_branch(client, repo)
    if branch.casefold() == base.branch.casefold():
        raise Fixable("That is the default branch. Choose a new one.")
    if await _head(client, repo, branch):
        raise Fixable(_TAKEN)
    entries, diffs = [], []
    for path, new in files.items():
        entry = await base.entry(path)
        old = await base.text(path, entry) if entry else None
        if old and MASK in new and redact(old) != old:
            raise Fixable(f"{literal(path)} holds a secret, which this would replace with `{MASK}`.")
        if (new := _saved_like(old or "", new)) != old:
            mode = entry["mode"] if entry else PLAIN_FILE
            entries.append({"path": path, "mode": mode, "type": "blob", "content": new})
            diffs.append(await asyncio.to_thread(diff, path, old, new))
    if not entries:
        raise Fixable("The files have that content already.")
    return Change(base.branch, base.commit, base.tree, tuple(entries)), redact("".join(diffs))


def _is_crlf(text: str) -> bool:
    return 0 < text.count("\r\n") == text.count("\n")


def _saved_like(old: str, new: str) -> str:
    """A model sees neither a file's carriage returns nor its byte order mark, so it cannot keep them."""
    if _is_crlf(old) and "\r" not in new:
        new = new.replace("\n", "\r\n")
    return _BOM + new.removeprefix(_BOM) if old.startswith(_BOM) else new


def diff(path: str, old: str | None, new: str) -> str:
    """As git writes it, less the carriage returns of a file that has them before and after."""
    if old and _is_crlf(old) and _is_crlf(new):
        old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    before, after = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (old or "", new))
    hunks = list(difflib.unified_diff(before, after))[2:]
    lines = (line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in hunks)
    return f"--- {'/dev/null' if old is None else f'a/{path}'}\n+++ b/{path}\n{''.join(lines)}"


async def open_draft(
    client: Client,
    action: Action,
    repo: str,
    change: Change,
    *,
    branch: str,
    message: str,
    title: str,
    body: str,
) -> dict[str, Any]:
    path, ours = f"repos/{repo}/pulls", {"state": "all", "head": f"{repo.partition('/')[0]}:{branch}"}
    try:
        # By now it may even be merged, and its branch deleted.
        if action.started_at and (found := await persist(lambda: find_marked(client, action, path, ours))):
            return found
    except Fixable as error:
        raise OutcomeUnknown(f"{error} Look on GitHub before asking again.") from error
    await _push(client, repo, change, branch, message)
    fields = {"title": title, "body": body, "head": branch, "base": change.base, "draft": True}
    try:
        return await create_once(client, action, path, fields, ours)
    except Fixable as error:
        raise type(error)(f"{error}\nThe commit is on the new branch {literal(branch)}.") from error


async def _push(client: Client, repo: str, change: Change, branch: str, message: str) -> None:
    """Trees and commits that no branch names do no harm, so a second try simply makes them again."""
    git = f"repos/{repo}/git"
    try:
        fields = {"base_tree": change.base_tree, "tree": change.files}
        tree = (await repeatable(client, "POST", f"{git}/trees", fields))["sha"]
    except NotFound as error:
        scope = ", and workflows need `gh auth refresh -s workflow`" * change.touches_workflows
        raise Fixable(f"GitHub refused the files. gh's login must have push access{scope}.") from error
    commit = await repeatable(
        client, "POST", f"{git}/commits", {"message": message, "tree": tree, "parents": [change.parent]}
    )
    try:
        await repeatable(client, "POST", f"{git}/refs", {"ref": f"refs/heads/{branch}", "sha": commit["sha"]})
    except Invalid as refusal:
        if not (head := await _head(client, repo, branch)):
            raise
        there = await repeatable(client, "GET", f"{git}/commits/{head}")
        if (there["tree"]["sha"], [each["sha"] for each in there["parents"]]) != (tree, [change.parent]):
            raise Fixable(_TAKEN) from refusal


async def _head(client: Client, repo: str, branch: str) -> str | None:
    try:
        ref = await repeatable(client, "GET", f"repos/{repo}/git/ref/heads/{quote(branch)}")
    except NotFound:
        return None
    return str(ref["object"]["sha"])
