"""The career journal: the action that adds to it, and the lookup that reads it back with its labels."""

import asyncio
import datetime
import json
import os
import time
from collections.abc import Mapping
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import Field, StringConstraints

from neural_bridge.actions.base import Context, Request, Tap
from neural_bridge.config import Settings
from neural_bridge.errors import Fixable
from neural_bridge.home import Home
from neural_bridge.model import CLEAN, PRIVATE, Receipt
from neural_bridge.model.turn import Lookup, Reading
from neural_bridge.schema import Several
from neural_bridge.store.provenance import Provenance
from neural_bridge.store.synapse import Entry, Synapse, readable

NAME = "journal"
_ENTRIES = 20
_CHARACTERS = 22_000
_ABSENT = (
    "There is no journal yet, and the first entry starts one. If the owner has a Synapse database, they "
    "name it as `synapse_db` in config.yaml."
)
_DAY = {"type": "string", "pattern": r"^\d{4}-\d\d-\d\d$"}
_SCHEMA = {
    "type": "object",
    "properties": {
        "words": {"type": "string"},
        "since": _DAY,
        "until": _DAY,
        "skip": {"type": "integer", "minimum": 0, "maximum": 1_000_000},
    },
    "additionalProperties": False,
}


def database(settings: Settings, home: Home) -> Synapse:
    named = os.environ.get("SYNAPSE_DB_PATH", "").strip() or settings.synapse_db
    return Synapse(home.root / Path(named or "synapse.db").expanduser())


def _name(entry: Entry) -> str:
    return f"journal:{entry.id}"


class AddJournalEntry(Request):
    """Add to the owner's private career journal."""

    tap: ClassVar[Tap] = Tap.IF_OUTSIDE

    content: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=20_000)]
    tags: Annotated[
        Several[Annotated[str, Field(max_length=50)]], Field(max_length=20, description="list")
    ] = ()
    date: Annotated[datetime.date | None, Field(description="YYYY-MM-DD")] = None

    @property
    def aim(self) -> str:
        return "add to the journal"

    async def run(self, context: Context) -> Receipt:
        now, key = context.settings.owner.local(context.action.started_at or time.time()), context.action.key
        day, tags = (self.date or now.date()).isoformat(), json.dumps(self.tags, ensure_ascii=False)
        journal = database(context.settings, context.home)
        # The ids come from the action, so a second run finds the entry of the first.
        for entry in (Entry(key[at : at + 8], day, self.content, tags) for at in (0, 8, 16)):
            context.store.provenance.label(_name(entry), context.job.labels)
            if await asyncio.to_thread(
                journal.add, entry, now.isoformat(timespec="seconds"), context.job.agent
            ):
                return Receipt(True, f"Added entry {entry.id} to the journal, for {day}.")
        raise Fixable("Its ids are taken. Ask again.")


def lookup(journal: Synapse, provenance: Provenance) -> Lookup:
    async def read(_turn: object, arguments: Mapping[str, Any]) -> Reading:
        if not journal.path.exists():
            return Reading(_ABSENT, CLEAN)
        words, skip = arguments.get("words", "").split(), int(arguments.get("skip", 0))
        days = arguments.get("since", ""), arguments.get("until", "9999")
        found = await asyncio.to_thread(journal.find, words, *days, _ENTRIES + 1, skip)
        shown: list[str] = []
        for entry in found[:_ENTRIES]:
            text = f"## {entry.date} {entry.id} [{readable(entry.tags)}]\n{entry.content}"
            if shown and sum(map(len, shown)) + len(text) > _CHARACTERS:
                break
            shown.append(text if len(text) <= _CHARACTERS else f"{text[:_CHARACTERS]} [cut for length]")
        labels = reduce(
            or_, (provenance.labels(_name(each)) or CLEAN for each in found[: len(shown)]), PRIVATE
        )
        more = f"\n\n[There are more: skip {skip + len(shown)}.]" if len(found) > len(shown) else ""
        return Reading(("\n\n".join(shown) or "No entry matches.") + more, labels)

    description = "Read the career journal, newest first. An entry must hold all the words."
    return Lookup(NAME, description, _SCHEMA, read, labels=PRIVATE)
