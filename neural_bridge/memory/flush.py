"""Flush: what is new in a quiet conversation becomes decisions, findings, notes and proposed concepts."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pydantic import Field

from neural_bridge.agents import Roster
from neural_bridge.config import Owner
from neural_bridge.errors import Fixable
from neural_bridge.home import Home
from neural_bridge.markdown import MENTION
from neural_bridge.memory import notes
from neural_bridge.memory.asking import Asker, quoted_in
from neural_bridge.memory.capture import Capture
from neural_bridge.memory.recall import Recall, worth_recalling
from neural_bridge.memory.recall.lines import PROPOSALS
from neural_bridge.memory.standing import notes_path
from neural_bridge.memory.wiki import Wiki
from neural_bridge.model import OWNER, Labels, Message
from neural_bridge.schema import Schema
from neural_bridge.store import Store
from neural_bridge.store.entries import Captured
from neural_bridge.store.proposals import Proposal

QUIET_SECONDS = 10 * 60
_CHARACTERS_A_CALL = 60_000
_SHORT = 120


class _Point(Schema):
    text: str
    quote: str


class _Concept(Schema):
    slug: str
    summary: str
    quotes: list[str] = Field(max_length=8)


class _Extract(Schema):
    decisions: list[_Point] = Field([])
    findings: list[_Point] = Field([])
    open_questions: list[_Point] = Field([])
    concepts: list[_Concept] = Field([], max_length=5)
    notes: list[_Point] = Field([], max_length=5)
    outdated_notes: list[str] = Field([])


def source_of(quote: str, entries: Sequence[Captured]) -> str:
    """A link to the entry that holds the quote, or nothing."""
    return next((f"{entry.log}#^{entry.key}" for entry in entries if quoted_in(quote, entry.text)), "")


class Flush:
    def __init__(
        self,
        home: Home,
        owner: Owner,
        roster: Roster,
        store: Store,
        capture: Capture,
        recall: Recall,
        asker: Asker,
        writing: asyncio.Lock,
    ) -> None:
        self._home = home
        self._owner = owner
        self._roster = roster
        self._store = store
        self._capture = capture
        self._recall = recall
        self._asker = asker
        self._writing = writing

    def waiting(self, *, quiet_only: bool) -> list[Captured]:
        if not quiet_only:
            return self._store.entries.unflushed(float("inf"))
        busy = {job.conversation for job in self._store.jobs.open()}
        quiet = self._store.entries.unflushed(time.time() - QUIET_SECONDS)
        return [entry for entry in quiet if entry.conversation not in busy and entry.retry_at <= time.time()]

    async def run(self, *, quiet_only: bool) -> int:
        """Returns how many entries were new. Unlike labels never share a call, so none spreads."""
        await self._capture.run()
        async with self._writing:
            waiting, failure = self.waiting(quiet_only=quiet_only), None
            present = await self._capture.read_back(waiting)
            still_there = {entry.seq for entry in present}
            self._store.entries.flushed(entry for entry in waiting if entry.seq not in still_there)
            for batch in _batches(present):
                try:
                    await self._flush(batch)
                except Fixable as error:
                    self._store.entries.put_off(batch)
                    failure = error

        await self._capture.run()
        if failure:
            raise failure
        return len(present)

    async def _flush(self, entries: list[Captured]) -> None:
        last, store = entries[-1], self._store
        if _is_small_talk(entries):
            return store.entries.flushed(entries)
        path = notes_path(self._home, last.agent, last.labels)
        chats = list(dict.fromkeys(each.conversation for each in entries))
        keeps_notes = not last.labels.outside and last.agent in self._roster.ids()
        said = "\n".join(entry.text for entry in entries)
        extract = await self._asker.ask(
            "flush",
            _Extract,
            agent=last.agent,
            notes=notes.dated(path) if keeps_notes else None,
            known_concepts=await asyncio.to_thread(Wiki(self._home).related, said),
            entries=[
                {"chat": chats.index(each.conversation), "day": f"{self._owner.local(each.at):%a %Y-%m-%d}"}
                | {"speaker": each.speaker, "text": each.text}
                for each in entries
            ],
        )

        def proven(points: list[_Point]) -> list[_Point]:
            return [point for point in points if point.text.strip() and source_of(point.quote, entries)]

        if keeps_notes:
            new, day = [point.text for point in proven(extract.notes)], self._owner.local(last.at).date()
            await asyncio.to_thread(notes.revise, path, new, extract.outdated_notes, day)
            await self._recall.changed(path)
        proposed = [
            _Point(text=f"{each.slug}: {each.summary}", quote=each.quotes[0])
            for each in extract.concepts
            if each.quotes
        ]
        sections = {
            "Decisions": extract.decisions,
            "Findings": extract.findings,
            "Open questions": extract.open_questions,
            PROPOSALS: proposed,
        }
        with store.transaction():
            for title, points in sections.items():
                text = "\n".join(
                    " ".join(f"- {each.text} (“{each.quote}”)".split()) for each in proven(points)
                )
                section = Message(last.conversation, f"{title} {last.seq}", title, text, last.labels, last.at)
                store.entries.add(section, last.agent, flushed=True)
                store.transcripts.hold_too(section.key, beside=(entries[0].key, last.key))
            for concept in extract.concepts:
                # A quote that is not there stays in, for the gate to refuse with its reason.
                evidence = tuple((quote, source_of(quote, entries)) for quote in concept.quotes)
                store.proposals.add(Proposal(concept.slug, concept.summary, evidence, last.labels))
            store.entries.flushed(entries)
        return None


def _is_small_talk(entries: Sequence[Captured]) -> bool:
    """The owner said no more than hello or thanks, and got no more back."""
    asked = [MENTION.sub("", entry.text) for entry in entries if entry.speaker == OWNER]
    return (
        bool(asked)
        and not any(map(worth_recalling, asked))
        and all(len(each.text) < _SHORT for each in entries)
    )


def _batches(entries: Sequence[Captured]) -> Iterator[list[Captured]]:
    alike: dict[tuple[str, Labels], list[Captured]] = defaultdict(list)
    for entry in entries:
        alike[entry.agent, entry.labels].append(replace(entry, text=entry.text[:_CHARACTERS_A_CALL]))
    for group in alike.values():
        batch: list[Captured] = []
        room = _CHARACTERS_A_CALL
        for entry in group:
            if len(entry.text) > room:
                yield batch
                batch, room = [], _CHARACTERS_A_CALL
            batch.append(entry)
            room -= len(entry.text)
        yield batch
