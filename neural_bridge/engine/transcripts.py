"""The files in which the CLI keeps this home's transcripts."""

import json
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path

from neural_bridge.home import Home

# The CLI names a project's folder after its path. It cuts a longer name here, and adds a hash.
_LONGEST_NAME = 200


def _folders(home: Home) -> list[Path]:
    projects = Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser() / "projects"
    name = re.sub(r"[^a-zA-Z0-9]", "-", str(home.workspace))
    return list(projects.glob(name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}-*"))


def holding(home: Home, holds: Callable[[str], bool]) -> set[str]:
    """The sessions with such a text, in the transcript or in a long tool result that is kept beside it."""
    return {
        path.relative_to(folder).parts[0].removesuffix(".jsonl")
        for folder in _folders(home)
        for path in folder.rglob("*")
        if path.is_file() and any(map(holds, _texts(path)))
    }


def idle_since(home: Home, moment: float) -> set[str]:
    found = (path for folder in _folders(home) for path in folder.glob("*.jsonl"))
    return {path.stem for path in found if path.stat().st_mtime < moment}


def delete(home: Home, sessions: Collection[str]) -> None:
    for folder in _folders(home):
        for session in sessions:
            (folder / f"{session}.jsonl").unlink(missing_ok=True)
            if (folder / session).is_dir():
                shutil.rmtree(folder / session)


def _texts(path: Path) -> Iterator[str]:
    with suppress(FileNotFoundError), path.open(encoding="utf-8", errors="replace") as lines:
        for line in lines:
            try:
                yield from _strings(json.loads(line))
            except ValueError:
                yield line


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)
    elif isinstance(value, str):
        yield value
