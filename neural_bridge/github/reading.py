"""The `github` lookup: issues, their comments and pull-request diffs, as text for a model."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from neural_bridge.errors import Fixable
from neural_bridge.github.client import Client
from neural_bridge.markdown import printable
from neural_bridge.model import OUTSIDE, Lookup, Reading

NAME = "github"
_ISSUES_A_PAGE = 50
# The CLI refuses a tool result of more than 25,000 tokens.
_CHARACTERS_A_PAGE = 24_000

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


def lookup(client: Client) -> Lookup:
    description = (
        "Read GitHub. list: issues and pull requests, newest first (by state and comma-separated labels). "
        "issue: one issue or pull request with its comments. diff: a pull request's changes."
    )
    return Lookup(NAME, description, _SCHEMA, partial(_read, client))


async def _read(client: Client, arguments: Mapping[str, Any]) -> Reading:
    repo, page = client.repo(arguments.get("repo")), int(arguments.get("page", 1))
    if arguments["read"] == "list":
        query = {key: arguments[key] for key in ("state", "labels") if key in arguments}
        items = await client.get(f"repos/{repo}/issues", **query, per_page=_ISSUES_A_PAGE, page=page)
        text, more = "\n".join(map(_headline, items)), len(items) == _ISSUES_A_PAGE
    else:
        if "number" not in arguments:
            raise Fixable("Give the `number` to read.")
        number = int(arguments["number"])
        whole = await (
            client.diff(repo, number) if arguments["read"] == "diff" else _issue(client, repo, number)
        )
        end = page * _CHARACTERS_A_PAGE
        text, more = whole[end - _CHARACTERS_A_PAGE : end], len(whole) > end
    ending = f"\n\n[There may be more: ask for page {page + 1}.]" if more else ""
    return Reading((printable(text) or "Nothing found.") + ending, OUTSIDE)


def _headline(issue: Mapping[str, Any]) -> str:
    kind = "pull request" if "pull_request" in issue else "issue"
    labels = "".join(f" [{label['name']}]" for label in issue["labels"])
    facts = f"{issue['state']} {kind} by {_author(issue)}, updated {issue['updated_at'][:10]}"
    return f"#{issue['number']} {issue['title']} ({facts}){labels}"


def _author(item: Mapping[str, Any]) -> str:
    return str(item["user"]["login"]) if item["user"] else "a deleted account"


async def _issue(client: Client, repo: str, number: int) -> str:
    issue = await client.get(f"repos/{repo}/issues/{number}")
    parts = [f"{_headline(issue)}\n{issue['html_url']}", issue["body"] or "(no description)"]
    if issue["comments"]:
        async for comment in client.each(f"repos/{repo}/issues/{number}/comments"):
            parts.append(f"--- {_author(comment)}, {comment['created_at'][:10]}\n{comment['body']}")
    return "\n\n".join(parts)
