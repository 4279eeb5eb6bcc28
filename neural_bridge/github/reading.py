"""The `github` lookup: issues, their comments, pull-request diffs and files, as labelled text for a model."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import reduce
from operator import or_
from pathlib import PurePosixPath
from typing import Any

from neural_bridge.config import Settings
from neural_bridge.errors import Fixable
from neural_bridge.github.client import Client
from neural_bridge.github.trees import Snapshot
from neural_bridge.github.writing import MARKER
from neural_bridge.model import CLEAN, OUTSIDE, Conversation, Labels
from neural_bridge.model.turn import Lookup, Prompt, Reading
from neural_bridge.store.provenance import Provenance

NAME = "github"
_ISSUES_A_PAGE = 50

_SCHEMA = {
    "type": "object",
    "properties": {
        "read": {"enum": ["list", "issue", "diff", "file"]},
        "path": {"type": "string"},
        "number": {"type": "integer", "minimum": 1},
        "repo": {"type": "string"},
        "state": {"enum": ["open", "closed", "all"]},
        "labels": {"type": "string"},
        "page": {"type": "integer", "minimum": 1},
    },
    "required": ["read"],
    "additionalProperties": False,
}


def lookup(client: Client, provenance: Provenance, settings: Settings) -> Lookup:
    description = (
        "Read GitHub. list: issues and pull requests, newest first (by state and comma-separated labels). "
        "issue: one issue or pull request with its comments. diff: a pull request's changes. "
        "file: a file or a folder on the default branch."
    )
    return Lookup(NAME, description, _SCHEMA, Reader(client, provenance, settings).read)


class Reader:
    def __init__(self, client: Client, provenance: Provenance, settings: Settings) -> None:
        self._settings = settings
        self._client = client
        self._provenance = provenance

    async def read(self, turn: Prompt, arguments: Mapping[str, Any]) -> Reading:
        where = turn.conversation
        repo, page = self._client.repo(arguments.get("repo")), int(arguments.get("page", 1))
        if arguments["read"] == "list":
            query = {key: arguments[key] for key in ("state", "labels") if key in arguments}
            items = await self._client.get(
                f"repos/{repo}/issues", **query, per_page=_ISSUES_A_PAGE, page=page
            )
            listed = await self.headlines(repo, where, items)
            more = (
                f"\n\n[There may be more: ask for page {page + 1}.]" if len(items) == _ISSUES_A_PAGE else ""
            )
            return replace(listed, text=(listed.text or "Nothing found.") + more)
        if arguments["read"] == "file":
            return (await self._file(repo, arguments.get("path", ""))).page(page)
        if "number" not in arguments:
            raise Fixable("Give the `number` to read.")
        number = int(arguments["number"])
        issue = await self._client.get(f"repos/{repo}/issues/{number}")
        if arguments["read"] == "diff":
            heading = await self._labelled(repo, where, [(issue, "")], "")
            if heading.text:  # Which says why it is withheld.
                return heading
            # Whoever opened it, a pull request can carry anyone's commits.
            diff = await self._client.diff(repo, number)
            verbatim = "" if MARKER.search(issue["body"] or "") else diff
            return Reading(diff, heading.labels | OUTSIDE, verbatim).page(page)
        return (await self.issue(repo, where, issue)).page(page)

    async def headlines(self, repo: str, where: Conversation, items: Iterable[Mapping[str, Any]]) -> Reading:
        return await self._labelled(repo, where, [(item, _headline(item)) for item in items], "\n")

    async def issue(self, repo: str, where: Conversation, issue: Mapping[str, Any]) -> Reading:
        """With its comments."""
        parts = [(issue, f"{_headline(issue)}\n{issue['html_url']}\n\n{issue['body'] or '(no description)'}")]
        if issue["comments"]:
            async for comment in self._client.each(f"repos/{repo}/issues/{issue['number']}/comments"):
                parts.append(
                    (comment, f"--- {_author(comment)}, {comment['created_at'][:10]}\n{comment['body']}")
                )
        return await self._labelled(repo, where, parts, "\n\n")

    async def _file(self, repo: str, path: str) -> Reading:
        """Anyone may have written it, a model of ours too."""
        snapshot = await Snapshot.of_default_branch(self._client, repo)
        if not (entry := await snapshot.entry(str(PurePosixPath("/", path)))):
            raise Fixable("There is no such file on the default branch.")
        if entry["type"] != "tree":
            return Reading((await snapshot.text(path, entry)).removeprefix("\ufeff"), OUTSIDE)
        listing = await snapshot.listing(entry)
        return Reading("\n".join(name + "/" * (listing[name]["type"] == "tree") for name in listing), OUTSIDE)

    async def _labelled(
        self, repo: str, where: Conversation, parts: list[tuple[Mapping[str, Any], str]], gap: str
    ) -> Reading:
        """The worst labels of these issues and comments. What the team filed keeps those of its turn."""
        worst, shown, verbatim, owner = CLEAN, [], [], await self._client.login()
        public: bool | None = None
        for item, text in parts:
            ours = [self._provenance.of_action(key) or OUTSIDE for key in MARKER.findall(item["body"] or "")]
            ours += filter(None, [self._provenance.labels(item["html_url"])])
            labels = reduce(or_, ours, CLEAN if _author(item) == owner else OUTSIDE)
            if labels.private and public is None:
                public = not (await self._client.get(f"repos/{repo}"))["private"]
            if labels.private and public:
                # The owner's tap has published it.
                labels = Labels(origin=labels.origin)
            elif labels.private and not self._settings.owner_alone_reads(where):
                shown.append(f"{item['html_url']} came from a private conversation, so it is not shown here.")
                continue
            worst |= labels
            shown.append(MARKER.sub("", text).strip())
            verbatim += [] if ours else [text]
        return Reading(gap.join(shown), worst, "\n".join(verbatim))


def _headline(issue: Mapping[str, Any]) -> str:
    kind = "pull request" if "pull_request" in issue else "issue"
    labels = "".join(f" [{label['name']}]" for label in issue["labels"])
    facts = f"{issue['state']} {kind} by {_author(issue)}, updated {issue['updated_at'][:10]}"
    return f"#{issue['number']} {issue['title']} ({facts}){labels}"


def _author(item: Mapping[str, Any]) -> str:
    return str(item["user"]["login"]) if item["user"] else "a deleted account"
