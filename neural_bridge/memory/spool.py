"""What was said in the owner's own Claude Code, on its way to the daily logs.

A hook may not write memory, since it does not hold the home's lock. It leaves a file here for whoever does.
"""

import json
import re
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from neural_bridge.home import Home, replace_text
from neural_bridge.markdown import printable
from neural_bridge.model import CLEAN, OUTSIDE, OWNER, Conversation, Message

CLAUDE_CODE = "claude-code"
SCRIPT = "script"
"""The author of a prompt that nobody is known to have typed, such as one given to `claude -p`."""

_SESSION = re.compile(r"[\w-]{1,100}", re.ASCII)
_TYPED = ("typed", "queued")
# Most of a transcript's bytes are tool results and copies of requests, which need not even be parsed.
_WORTH_PARSING = re.compile(rb'"type": ?"(?:user|assistant|queued_command)"')
_NOT_SAID = ("isMeta", "isSidechain", "isCompactSummary", "isApiErrorMessage", "toolUseResult")
# Claude Code wraps what it adds to a prompt in a tag of several words, such as <pasted_content>.
_WRAPPED = re.compile(r"<([a-z]++(?:[-_][a-z]++)++)\b[^<>]*+>.*?(?:</\1\b[^<>]*+>|\Z)", re.DOTALL)
_ADDED = ("pasted_", "ide_", "command-", "local-command-", "bash-", "system-", "task-", "user-prompt-")


def capture(home: Home, session: str, transcript: Path) -> None:
    """Spool what is new in it. A message is taken once, so one that was forgotten does not come back."""
    if not _SESSION.fullmatch(session):
        raise ValueError(f"{session!r} is not a session's id")
    # A session in which nothing was said has no transcript.
    if not transcript.is_file():
        return
    # One record serves all sessions, since a forked one repeats its parent's messages.
    record = home.spool / "taken"
    taken = set(record.read_text("utf-8").split()) if record.exists() else set()
    with transcript.open("rb") as lines:
        new = {said["id"]: said for line in lines if (said := _said(line)) and said["id"] not in taken}
    if new:
        spool = json.dumps({"session": session, "messages": list(new.values())})
        replace_text(home.spool / f"{time.time_ns()}-{session}.json", spool)
        with record.open("a", encoding="utf-8") as file:
            file.write("\n" + "\n".join(new))


def _said(line: bytes) -> dict[str, Any] | None:
    if not _WORTH_PARSING.search(line):
        return None
    try:
        entry = json.loads(line)
        author, content = _spoken(entry)
        if not isinstance(content, str):
            content = "\n\n".join(block["text"] for block in content if block["type"] == "text")
        if author != CLAUDE_CODE:
            content = _WRAPPED.sub(lambda found: "" if found[1].startswith(_ADDED) else found[0], content)
        at = datetime.fromisoformat(entry["timestamp"]).timestamp()
        text = printable(content).strip()
        return {"id": str(entry["uuid"]), "at": at, "author": author, "text": text} if text else None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        # The last line may be half written, and the format is Claude Code's to extend.
        return None


def _spoken(entry: dict[str, Any]) -> tuple[str, Any]:
    """Its author and content. It is the owner's only where Claude Code says that a person typed it."""
    if any(entry.get(flag) for flag in _NOT_SAID):
        return "", ""
    if entry["type"] == "assistant":
        message = entry["message"]
        return CLAUDE_CODE, "" if message.get("model") == "<synthetic>" else message["content"]
    if entry["type"] == "attachment":
        # Typed while a turn was running.
        queued = entry["attachment"]
        typed = queued.get("commandMode") == "prompt" and _is_human(queued) and not queued.get("isMeta")
        return OWNER, queued["prompt"] if typed else ""
    if entry["type"] != "user" or (entry.get("origin") and not _is_human(entry)):
        return "", ""
    content = entry["message"]["content"]
    if _is_human(entry) and entry.get("promptSource") in _TYPED:
        return OWNER, content
    return SCRIPT, "" if "[Request interrupted by user" in str(content)[:60] else content


def _is_human(entry: dict[str, Any]) -> bool:
    return bool((entry.get("origin") or {}).get("kind") == "human")


def spooled(home: Home) -> Iterator[tuple[Path, list[Message]]]:
    """Each file, oldest first, with its messages. Delete it once they are stored.

    A damaged one is renamed to `.damaged`, so that it is kept but holds up no other.
    """
    for path in sorted(home.spool.glob("[!.]*.json")):
        try:
            spool = json.loads(path.read_bytes())
            where = Conversation(CLAUDE_CODE, _SESSION.findall(spool["session"])[0])
            messages = [_message(where, said) for said in spool["messages"]]
        except (ValueError, LookupError, TypeError, AttributeError):
            import logging

            logging.getLogger(__name__).error("%s is damaged, and was set aside", path)
            path.rename(path.with_suffix(".damaged"))
        else:
            yield path, messages


def _message(where: Conversation, said: dict[str, Any]) -> Message:
    labels = CLEAN if said["author"] == OWNER else OUTSIDE
    # Again, since this process knows secrets that the hook did not.
    return Message(where, said["id"], said["author"], printable(said["text"]), labels, float(said["at"]))
