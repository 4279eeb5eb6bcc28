"""GitHub's API for issues, pull requests and projects, on loopback, for the real `gh api`.

gh speaks plain HTTP to github.localhost alone, and HTTP_PROXY brings those requests here.
Nothing is ever forwarded: a request for any other host is refused.
"""

import itertools
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime

from aiohttp import web

from tests.standins.faults import Faults
from tests.standins.github_git import Git
from tests.standins.github_projects import Project
from tests.standins.github_pulls import Pulls
from tests.standins.github_rules import (
    API_HOST,
    HOST,
    MAX_BODY,
    MAX_LABEL,
    MAX_TITLE,
    Refusal,
    checked_choice,
    checked_labels,
    checked_text,
    invalid,
    page_of,
    read_json,
    reply,
    updated_since,
)

from .serving import serve

TOKEN = "dummy-github-token"
OWNER = "owner"
NOTES = "owner/notes"
SITE = "owner/site"

SORT_KEYS = {
    "created": lambda issue: (issue.created_at, issue.number),
    "updated": lambda issue: (issue.updated_at, issue.number),
    "comments": lambda issue: (len(issue.comments), issue.number),
}


def now():
    """Whole seconds, as on GitHub, so `since` meets the same ties."""
    return datetime.now(UTC).replace(microsecond=0)


@dataclass
class Comment:
    id: int
    body: str
    author: str
    url: str
    created_at: datetime = field(default_factory=now)
    updated_at: datetime = field(default_factory=now)

    def as_json(self):
        return shared_json(self)


@dataclass
class Issue:
    """An issue, or a pull request when it has a diff."""

    id: int
    repo: str
    number: int
    title: str
    body: str
    labels: list[str]
    author: str
    diff: str | None = None
    head: str | None = None
    base: str = "main"
    draft: bool = False
    state: str = "open"
    state_reason: str | None = None
    comments: list[Comment] = field(default_factory=list)
    created_at: datetime = field(default_factory=now)
    updated_at: datetime = field(default_factory=now)
    closed_at: datetime | None = None

    @property
    def url(self):
        return f"https://github.com/{self.repo}/{'issues' if self.diff is None else 'pull'}/{self.number}"

    @property
    def node_id(self):
        return f"I_{self.id}"

    def labels_json(self):
        return [{"name": name, "color": "ededed", "description": None} for name in self.labels]

    def as_json(self):
        api = f"http://{API_HOST}/repos/{self.repo}"
        data = shared_json(self) | {
            "url": f"{api}/issues/{self.number}",
            "node_id": self.node_id,
            "number": self.number,
            "title": self.title,
            "labels": self.labels_json(),
            "state": self.state,
            "state_reason": self.state_reason,
            "comments": len(self.comments),
            "closed_at": timestamp(self.closed_at),
        }
        if self.diff is not None:
            data["pull_request"] = {"url": f"{api}/pulls/{self.number}", "html_url": self.url}
        return data


def timestamp(moment):
    return moment and moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def user_json(login):
    return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


def shared_json(item):
    """What issues and comments have in common. GitHub gives null for an empty body."""
    return {
        "id": item.id,
        "html_url": item.url,
        "body": item.body or None,
        "user": user_json(item.author),
        "author_association": "OWNER" if item.author == OWNER else "NONE",
        "created_at": timestamp(item.created_at),
        "updated_at": timestamp(item.updated_at),
    }


class GitHub(Faults, Pulls):
    """Serves owner/notes and owner/site to a token that belongs to "owner"."""

    def __init__(self):
        super().__init__()
        self.env = {}
        self.requests = []  # (method, path with query), faulted and refused ones included
        self.push_access = True
        self.public = set()
        self._issues = {NOTES: [], SITE: []}
        self.scopes = {"repo", "project"}
        self.project = Project()
        self.git = {NOTES: Git(), SITE: Git()}
        self.drafts = True
        self._labels = {}
        self._ids = itertools.count(1001)
        self._runner = None

    async def start(self):
        # The largest legal body, JSON-escaped, must get as far as validation.
        app = web.Application(middlewares=[self._record, self.middleware, self._guard], client_max_size=2**24)
        repo = "/repos/{owner}/{name}"
        issue = repo + r"/issues/{number:\d+}"
        app.add_routes(
            [
                web.get("/user", self._get_user),
                web.get(repo, self._get_repo),
                web.post("/graphql", self._graphql),
                web.get(repo + "/labels/{label:[^/]+}", self._get_label),
                web.post(repo + "/labels", self._create_label),
                web.get(repo + "/issues", self._list_issues),
                web.post(repo + "/issues", self._create_issue),
                web.get(issue, self._get_issue),
                web.patch(issue, self._update_issue),
                web.get(issue + "/comments", self._list_comments),
                web.post(issue + "/comments", self._create_comment),
                web.post(issue + "/labels", self._add_labels),
                web.delete(issue + "/labels/{label:[^/]+}", self._remove_label),
                web.get(repo + r"/pulls/{number:\d+}", self._get_pull),
                *self.pull_routes(repo),
            ]
        )
        self._runner, port = await serve(app, shutdown_timeout=1)
        self.env = {
            "GH_HOST": HOST,
            "GH_TOKEN": TOKEN,
            "HTTP_PROXY": f"http://127.0.0.1:{port}",
            "NO_PROXY": "127.0.0.1",
        }

    async def stop(self):
        self.release_all()
        if runner := self._runner:
            self._runner = None
            await runner.cleanup()

    def issues(self, repo=NOTES):
        """Issues and pull requests, oldest first."""
        return list(self._issues[repo.lower()])

    def add_issue(self, title, body="", labels=(), author=OWNER, repo=NOTES, diff=None):
        repo = repo.lower()
        issues = self._issues[repo]
        issue = Issue(next(self._ids), repo, len(issues) + 1, title, body, [], author, diff)
        self._set_labels(issue, labels)
        issues.append(issue)
        return issue

    def add_comment(self, issue, body, author=OWNER):
        comment_id = next(self._ids)
        comment = Comment(comment_id, body, author, f"{issue.url}#issuecomment-{comment_id}")
        issue.comments.append(comment)
        issue.updated_at = comment.created_at
        return comment

    def label(self, name, repo=NOTES):
        return self._labels.get((repo, name.lower()))

    def _add_label(self, repo, name, color="ededed", description=None):
        """Label names ignore case, and a repository keeps the first spelling it saw."""
        label = {"name": name, "color": color, "description": description}
        return self._labels.setdefault((repo, name.lower()), label)

    def _set_labels(self, issue, names):
        spelled = (self._add_label(issue.repo, name)["name"] for name in names)
        issue.labels = list(dict.fromkeys(spelled))
        issue.updated_at = now()

    @web.middleware
    async def _record(self, request, handler):
        self.requests.append((request.method, str(request.rel_url)))
        if request.method == "CONNECT" or request.host != API_HOST:
            return Refusal(403, f"This stand-in serves only {API_HOST}").response
        return await handler(request)

    @web.middleware
    async def _guard(self, request, handler):
        try:
            if "Authorization" not in request.headers:
                raise Refusal(401, "Requires authentication")
            if request.headers["Authorization"] not in (f"token {TOKEN}", f"Bearer {TOKEN}"):
                raise Refusal(401, "Bad credentials")
            if request.match_info.http_exception:
                raise Refusal(404, "Not Found")
            return await handler(request)
        except Refusal as refusal:
            return refusal.response

    def _repo(self, request):
        repo = "{owner}/{name}".format_map(request.match_info).lower()
        if repo not in self._issues:
            raise Refusal(404, "Not Found")
        return repo

    def _issue(self, request):
        for issue in self._issues[self._repo(request)]:
            if issue.number == int(request.match_info["number"]):
                return issue
        raise Refusal(404, "Not Found")

    def _require_push_access(self):
        if not self.push_access:
            raise Refusal(403, "Must have admin rights to Repository.")

    async def _get_user(self, request):
        response = reply(user_json(OWNER))
        response.headers["X-OAuth-Scopes"] = ", ".join(sorted(self.scopes))
        return response

    async def _get_repo(self, request):
        repo = self._repo(request)
        rights = dict.fromkeys(("admin", "maintain", "push", "triage"), self.push_access)
        return reply(
            {
                "name": repo.partition("/")[2],
                "full_name": repo,
                "owner": user_json(OWNER),
                "html_url": f"https://github.com/{repo}",
                "private": repo not in self.public,
                "archived": False,
                "has_issues": True,
                "default_branch": "main",
                "permissions": rights | {"pull": True},
            }
        )

    async def _graphql(self, request):
        nodes = {issue.node_id for issues in self._issues.values() for issue in issues}
        return reply(self.project.answer(await read_json(request), OWNER, nodes, self.scopes))

    async def _get_label(self, request):
        if not (label := self.label(request.match_info["label"], self._repo(request))):
            raise Refusal(404, "Not Found")
        return reply(label)

    async def _create_label(self, request):
        repo, data = self._repo(request), await read_json(request)
        if not self.push_access:
            raise Refusal(404, "Not Found")
        name = checked_text(data.get("name"), "Label", "name", MAX_LABEL)
        description = checked_text(data.get("description"), "Label", "description", 100, required=False)
        if not re.fullmatch("[0-9a-fA-F]{6}", color := data.get("color", "ededed")):
            raise invalid("Label", "color")
        if self.label(name, repo):
            raise invalid("Label", "name", "already_exists")
        return reply(self._add_label(repo, name, color, description), 201)

    async def _list_issues(self, request):
        issues = self._issues[self._repo(request)]
        query = request.query
        state = checked_choice(query, "state", ("open", "closed", "all"))
        sort = checked_choice(query, "sort", tuple(SORT_KEYS))
        direction = checked_choice(query, "direction", ("desc", "asc"))
        wanted = {name.strip().lower() for name in query.get("labels", "").split(",")} - {""}
        found = [
            issue
            for issue in updated_since(request, issues)
            if state in ("all", issue.state) and wanted <= {name.lower() for name in issue.labels}
        ]
        return page_of(request, sorted(found, key=SORT_KEYS[sort], reverse=direction == "desc"))

    async def _create_issue(self, request):
        repo = self._repo(request)
        data = await read_json(request)
        issue = self.add_issue(
            checked_text(data.get("title"), "Issue", "title", MAX_TITLE),
            checked_text(data.get("body"), "Issue", "body", MAX_BODY, required=False),
            checked_labels(data.get("labels", [])) if self.push_access else (),
            repo=repo,
        )
        return reply(issue.as_json(), 201)

    async def _get_issue(self, request):
        return reply(self._issue(request).as_json())

    async def _update_issue(self, request):
        issue = self._issue(request)
        if issue.author != OWNER:
            self._require_push_access()
        data = {"title": issue.title, "body": issue.body, "state": issue.state} | await read_json(request)

        # Check every field first: a refused request changes nothing.
        title = checked_text(data["title"], "Issue", "title", MAX_TITLE)
        body = checked_text(data["body"], "Issue", "body", MAX_BODY, required=False)
        state = checked_choice(data, "state", ("open", "closed"))
        reasons = (None, "completed", "not_planned", "duplicate", "reopened")
        reason = checked_choice(data, "state_reason", reasons)
        if "labels" in data and self.push_access:
            self._set_labels(issue, checked_labels(data["labels"]))

        if state != issue.state:
            closing = state == "closed"
            issue.state_reason = (reason or "completed") if closing else "reopened"
            issue.closed_at = now() if closing else None
        issue.title, issue.body, issue.state, issue.updated_at = title, body, state, now()
        return reply(issue.as_json())

    async def _list_comments(self, request):
        return page_of(request, updated_since(request, self._issue(request).comments))

    async def _create_comment(self, request):
        issue = self._issue(request)
        data = await read_json(request)
        body = checked_text(data.get("body"), "IssueComment", "body", MAX_BODY)
        return reply(self.add_comment(issue, body).as_json(), 201)

    async def _add_labels(self, request):
        issue = self._issue(request)
        self._require_push_access()
        data = await read_json(request, dict | list)
        names = checked_labels(data.get("labels") if isinstance(data, dict) else data)
        if not names:
            raise Refusal(422, "Invalid request.\n\nAt least 1 item is required; only 0 were supplied.")
        self._set_labels(issue, issue.labels + names)
        return reply(issue.labels_json())

    async def _remove_label(self, request):
        issue = self._issue(request)
        self._require_push_access()
        kept = [name for name in issue.labels if name.lower() != request.match_info["label"].lower()]
        if kept == issue.labels:
            raise Refusal(404, "Label does not exist")
        self._set_labels(issue, kept)
        return reply(issue.labels_json())

    async def _get_pull(self, request):
        issue = self._issue(request)
        if issue.diff is None:
            raise Refusal(404, "Not Found")
        accept = request.headers.get("Accept", "")
        if accept in ("application/vnd.github.diff", "application/vnd.github.v3.diff"):
            return web.Response(text=issue.diff, content_type=accept)
        data = issue.as_json()
        return reply(data | data.pop("pull_request") | {"draft": issue.draft, "merged": False})
