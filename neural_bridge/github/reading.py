"""The `github` lookup: issues, their comments and pull-request diffs, as labelled text for a model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from neural_bridge.errors import Fixable
from neural_bridge.github.client import Client
from neural_bridge.github.writing import MARKER
from neural_bridge.model import CLEAN, OUTSIDE, Conversation, Lookup, Reading
from neural_bridge.store.provenance import Provenance

NAME = "github"
_ISSUES_A_PAGE = 50

_SCHEMA = {
    "type": "object",
    "properties": {
        "read": {"enum": ["list", "issue", "diff"]},
        "number": {"type": "integer", "minimum": 1},
        "repo": {"type": "string"},
        "state": {"enum": ["open", "closed", "all"]},
        "labels": {"type": "string"},
        "page": {"type": "integer", "minimum": 1},
    },
    "required": ["read"],
    "additionalProperties": False,
}


def lookup(client: Client, provenance: Provenance) -> Lookup:
    description = (
        "Read GitHub. list: issues and pull requests, newest first (by state and comma-separated labels). "
        "issue: one issue or pull request with its comments. diff: a pull request's changes."
    )
    return Lookup(NAME, description, _SCHEMA, _Reader(client, provenance).read)


class _Reader:
    def __init__(self, client: Client, provenance: Provenance) -> None:
        self._client = client
        self._provenance = provenance

    async def read(self, _conversation: Conversation, arguments: Mapping[str, Any]) -> Reading:
        repo, page = self._client.repo(arguments.get("repo")), int(arguments.get("page", 1))
        if arguments["read"] == "list":
            query = {key: arguments[key] for key in ("state", "labels") if key in arguments}
            items = await self._client.get(
                f"repos/{repo}/issues", **query, per_page=_ISSUES_A_PAGE, page=page
            )
            listed = await self._labelled([(item, _headline(item)) for item in items], "\n")
            more = (
                f"\n\n[There may be more: ask for page {page + 1}.]" if len(items) == _ISSUES_A_PAGE else ""
            )
            return replace(listed, text=(listed.text or "Nothing found.") + more)
        if "number" not in arguments:
            raise Fixable("Give the `number` to read.")
        number = int(arguments["number"])
        if arguments["read"] == "diff":
            # Whoever opened it, a pull request can carry anyone's commits.
            diff = await self._client.diff(repo, number)
            return Reading(diff, OUTSIDE, verbatim=diff).page(page)
        issue = await self._client.get(f"repos/{repo}/issues/{number}")
        parts = [(issue, f"{_headline(issue)}\n{issue['html_url']}\n\n{issue['body'] or '(no description)'}")]
        if issue["comments"]:
            async for comment in self._client.each(f"repos/{repo}/issues/{number}/comments"):
                parts.append(
                    (comment, f"--- {_author(comment)}, {comment['created_at'][:10]}\n{comment['body']}")
                )
        return (await self._labelled(parts, "\n\n")).page(page)

    async def _labelled(self, parts: list[tuple[dict[str, Any], str]], gap: str) -> Reading:
        """The worst labels of these issues and comments. What the team filed keeps those of its turn."""
        labels, verbatim, owner = CLEAN, [], await self._client.login()
        for item, text in parts:
            ours = [self._provenance.of_action(key) or OUTSIDE for key in MARKER.findall(item["body"] or "")]
            ours += filter(None, [self._provenance.labels(item["html_url"])])
            for each in [*ours, CLEAN if _author(item) == owner else OUTSIDE]:
                labels |= each
            verbatim += [] if ours else [text]
        return Reading(
            gap.join(MARKER.sub("", text).strip() for _, text in parts), labels, "\n".join(verbatim)
        )


def _headline(issue: Mapping[str, Any]) -> str:
    kind = "pull request" if "pull_request" in issue else "issue"
    labels = "".join(f" [{label['name']}]" for label in issue["labels"])
    facts = f"{issue['state']} {kind} by {_author(issue)}, updated {issue['updated_at'][:10]}"
    return f"#{issue['number']} {issue['title']} ({facts}){labels}"


def _author(item: Mapping[str, Any]) -> str:
    return str(item["user"]["login"]) if item["user"] else "a deleted account"
