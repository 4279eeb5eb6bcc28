"""The `vault` lookup: an audit of the agent's folders, as labelled text for a model."""

import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from neural_bridge.children import Children
from neural_bridge.config import Settings
from neural_bridge.errors import Fixable
from neural_bridge.files import Files
from neural_bridge.home import Home
from neural_bridge.markdown import literal
from neural_bridge.memory.apart import apart
from neural_bridge.memory.vault import Finding, excerpt, folders_of, outermost
from neural_bridge.model import CLEAN
from neural_bridge.model.turn import Lookup, Prompt, Reading

NAME = "vault"
_A_GLANCE, _A_PAGE = 10, 100
_PRIVATE = (
    "is private, and others may read here. Ask in a direct message, or set `owner_only` in config.yaml."
)
_SCHEMA = {
    "type": "object",
    "properties": {
        "folder": {"type": "string"},
        "check": {"enum": ["conflicts", "broken_links", "duplicates", "unreadable", "orphans", "stale"]},
        "page": {"type": "integer", "minimum": 1},
        "stale_days": {"type": "integer", "minimum": 1, "maximum": 36_500},
    },
    "additionalProperties": False,
}


def lookup(home: Home, files: Files, settings: Settings, children: Children) -> Lookup:
    async def read(prompt: Prompt, arguments: Mapping[str, Any]) -> Reading:
        folders = folders_of(prompt.agent, home, arguments.get("folder", ""))
        shared = not settings.owner_alone_reads(prompt.conversation)
        # Even a count tells of what is there, so such a folder is not read at all.
        closed = [
            path
            for path in folders
            if shared and ((await files.labels(path)).private or files.holds_private(path))
        ]
        parts = [Reading(f"The folder {literal(path.name)} {_PRIVATE}", CLEAN) for path in outermost(closed)]
        for root in outermost([path for path in folders if path not in closed]):
            try:
                parts.append(await audit(root, arguments, shared))
            except Fixable as problem:
                parts.append(Reading(str(problem), CLEAN))
        labels = CLEAN
        for part in parts:
            labels |= part.labels
        return Reading("\n\n".join(part.text for part in parts), labels)

    async def audit(root: Path, arguments: Mapping[str, Any], shared: bool) -> Reading:
        wanted, days = arguments.get("check"), arguments.get("stale_days", 365)
        start = (int(arguments.get("page", 1)) - 1) * _A_PAGE if wanted else 0
        part = slice(start, start + (_A_PAGE if wanted else _A_GLANCE))
        found = await apart(children, partial(excerpt, root, home, wanted, time.time() - days * 86_400, part))
        lines, labels = [f"{root}: {found.notes:,} notes."], await files.labels(root)
        for check, (total, shown) in found.checks.items():
            lines.append(f"\n{check}: {total:,}")
            for finding in shown:
                theirs = CLEAN
                for name in finding.notes:
                    theirs |= await files.labels(root / name)
                # A private file that the owner has moved here is known only by its content.
                if shared and theirs.private:
                    lines.append("- (a private note)")
                else:
                    labels |= theirs
                    lines.append(_line(finding))
            if total > start + len(shown):
                lines.append(
                    f"[There is more: ask for this check, page {start // _A_PAGE + 1 + bool(wanted)}.]"
                )
        return Reading("\n".join(lines), labels)

    description = (
        "Audit every note in your folders: sync conflicts, broken links, near-duplicates, orphans (no note "
        "links to them) and stale notes (unchanged for stale_days, by default 365; oldest first). Gives "
        "totals and the first few of each, or with `check` that one by the page. Daily notes, templates and "
        "archives count as none of the last three."
    )
    return Lookup(NAME, description, _SCHEMA, read)


def _line(finding: Finding) -> str:
    return f"- {', '.join(map(literal, finding.notes))} {finding.remark}".rstrip()
