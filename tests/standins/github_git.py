"""A repository's git objects and branches. Like git's, an object's name comes from its content."""

import difflib
import hashlib
import itertools
from base64 import encodebytes

FOLDER = "040000"


class Git:
    def __init__(self):
        self.blobs, self.trees, self.commits, self.branches = {}, {}, {}, {}
        self._clock = itertools.count()
        self.push("main", {"README.md": "# Notes\n"})

    def push(self, branch, files, mode="100644"):
        """Commit these contents on the branch. A new branch starts from main."""
        parent = self.branches.get(branch) or self.branches.get("main")
        tree = self.commits[parent]["tree"]["sha"] if parent else None
        for path, content in files.items():
            tree = self.put(tree, path, mode, content)
        self.branches[branch] = self.commit("By hand", tree, [parent] if parent else [])["sha"]

    def put(self, tree, path, mode, content):
        """The tree with that file in it. As on GitHub, it takes the place of whatever was there."""
        entries, (name, _, rest) = dict(self.trees.get(tree, {})), path.partition("/")
        if rest:
            entries[name] = (FOLDER, self.put(entries.get(name, (None, None))[1], rest, mode, content))
        else:
            entries[name] = (
                mode,
                _keep(self.blobs, content if isinstance(content, bytes) else content.encode()),
            )
        return _keep(self.trees, dict(sorted(entries.items())))

    def commit(self, message, tree, parents):
        commit = {"message": message, "tree": {"sha": tree}, "parents": [{"sha": sha} for sha in parents]}
        commit["author"] = {"date": next(self._clock)}
        commit["sha"] = _keep(self.commits, commit)
        return commit

    def files(self, branch):
        """The mode and content of each, by path."""
        return dict(self._walk(self.commits[self.branches.get(branch, branch)]["tree"]["sha"], ""))

    def _walk(self, tree, prefix):
        for name, (mode, sha) in self.trees[tree].items():
            if mode == FOLDER:
                yield from self._walk(sha, f"{prefix}{name}/")
            else:
                yield prefix + name, (mode, self.blobs[sha])

    def diff(self, branch):
        """Of the branch's last commit."""
        before = self.files(self.commits[self.branches[branch]]["parents"][0]["sha"])
        lines = []
        for path, file in self.files(branch).items():
            old, new = (
                data.decode(errors="replace").splitlines(True)
                for _, data in (before.get(path, ("", b"")), file)
            )
            lines += difflib.unified_diff(old, new, f"a/{path}", f"b/{path}")
        return "".join(lines)

    def tree_json(self, tree):
        entries = [
            {"path": name, "mode": mode, "sha": sha}
            | ({"type": "tree"} if mode == FOLDER else {"type": "blob", "size": len(self.blobs[sha])})
            for name, (mode, sha) in self.trees[tree].items()
        ]
        return {"sha": tree, "tree": entries, "truncated": False}

    def blob_json(self, blob):
        return {"sha": blob, "encoding": "base64", "content": encodebytes(self.blobs[blob]).decode()}

    def ref_json(self, branch):
        return {"ref": f"refs/heads/{branch}", "object": {"type": "commit", "sha": self.branches[branch]}}


def _keep(objects, value):
    sha = hashlib.sha1(repr(value).encode()).hexdigest()
    objects[sha] = value
    return sha
