"""The routes by which a branch is read and written, and a pull request opened."""

import re

from aiohttp import web

from tests.standins.github_rules import (
    MAX_BODY,
    MAX_TITLE,
    Refusal,
    checked_choice,
    checked_text,
    invalid,
    page_of,
    read_json,
    reply,
)

BAD_REF = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(/|$)|[./]$")


class Pulls:
    """A part of `GitHub`. It has no route that moves a branch."""

    def pull_routes(self, repo):
        return [
            web.get(repo + "/branches/{branch:.+}", self._get_branch),
            web.get(repo + "/git/ref/heads/{branch:.+}", self._get_ref),
            web.get(repo + "/git/{kind:trees|blobs|commits}/{sha}", self._get_object),
            web.post(repo + "/git/trees", self._create_tree),
            web.post(repo + "/git/commits", self._create_commit),
            web.post(repo + "/git/refs", self._create_ref),
            web.get(repo + "/pulls", self._list_pulls),
            web.post(repo + "/pulls", self._create_pull),
        ]

    def _git(self, request):
        git, branch = self.git[self._repo(request)], request.match_info.get("branch")
        if (request.method == "POST" and not self.push_access) or (branch and branch not in git.branches):
            raise Refusal(404, "Not Found")
        return git

    async def _get_branch(self, request):
        git, name = self._git(request), request.match_info["branch"]
        return reply(
            {"name": name, "commit": {"sha": git.branches[name], "commit": git.commits[git.branches[name]]}}
        )

    async def _get_ref(self, request):
        return reply(self._git(request).ref_json(request.match_info["branch"]))

    async def _get_object(self, request):
        git, kind, sha = self._git(request), request.match_info["kind"], request.match_info["sha"]
        if sha not in getattr(git, kind):
            raise Refusal(404, "Not Found")
        return reply({"trees": git.tree_json, "blobs": git.blob_json, "commits": git.commits.get}[kind](sha))

    async def _create_tree(self, request):
        git, data = self._git(request), await read_json(request)
        tree = data.get("base_tree")
        if (tree and tree not in git.trees) or not data.get("tree"):
            raise Refusal(422, "Invalid tree info")
        for entry in data["tree"]:
            if {"", ".", "..", ".git"} & set(entry["path"].split("/")):
                raise Refusal(422, "tree.path contains a malformed path component")
            if entry.get("mode") not in ("100644", "100755", "120000") or entry.get("type") != "blob":
                raise Refusal(422, "Must supply a valid tree.mode")
            if entry["path"].startswith(".github/workflows/") and "workflow" not in self.scopes:
                raise Refusal(404, "Not Found")
            tree = git.put(tree, entry["path"], entry["mode"], entry["content"])
        return reply(git.tree_json(tree), 201)

    async def _create_commit(self, request):
        git, data = self._git(request), await read_json(request)
        message, parents = (
            checked_text(data.get("message"), "Commit", "message", 2**20),
            data.get("parents", []),
        )
        if data.get("tree") not in git.trees or not set(parents) <= git.commits.keys():
            raise Refusal(422, "Tree or parent SHA does not exist")
        return reply(git.commit(message, data["tree"], parents), 201)

    async def _create_ref(self, request):
        git, data = self._git(request), await read_json(request)
        branch = data["ref"].removeprefix("refs/heads/")
        if branch == data["ref"] or BAD_REF.search(data["ref"]):
            raise Refusal(422, f"{data['ref']} is not a valid ref name.")
        if data["sha"] not in git.commits:
            raise Refusal(422, "Object does not exist")
        if branch in git.branches:
            raise Refusal(422, "Reference already exists")
        if any(branch.startswith(f"{other}/") or other.startswith(f"{branch}/") for other in git.branches):
            raise Refusal(422, "Reference update failed")
        git.branches[branch] = data["sha"]
        return reply(git.ref_json(branch), 201)

    async def _list_pulls(self, request):
        state = checked_choice(request.query, "state", ("open", "closed", "all"))
        # Without its owner, GitHub ignores the filter.
        head = request.query.get("head", "").partition(":")[2]
        pulls = [each for each in self.issues(self._repo(request)) if each.diff is not None]
        found = [each for each in pulls if state in ("all", each.state) and head in ("", each.head)]
        return page_of(request, found[::-1])

    async def _create_pull(self, request):
        repo, git, data = self._repo(request), self._git(request), await read_json(request)
        title = checked_text(data.get("title"), "PullRequest", "title", MAX_TITLE)
        body = checked_text(data.get("body"), "PullRequest", "body", MAX_BODY, required=False)
        for end in ("base", "head"):
            if data.get(end) not in git.branches:
                raise invalid("PullRequest", end)
        if data.get("draft") and not self.drafts:
            raise Refusal(422, "Draft pull requests are not supported in this repository.")
        if git.branches[data["head"]] == git.branches[data["base"]]:
            raise invalid("PullRequest", "head", "custom", message="No commits between the branches")
        if any(each.head == data["head"] and each.state == "open" for each in self.issues(repo)):
            raise invalid("PullRequest", "head", "custom", message="A pull request already exists")
        pull = self.add_issue(title, body, repo=repo, diff=git.diff(data["head"]))
        pull.head, pull.base, pull.draft = data["head"], data["base"], bool(data.get("draft"))
        return reply(pull.as_json(), 201)
