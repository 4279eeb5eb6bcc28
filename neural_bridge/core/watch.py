"""The daemon's side of a running turn: it keeps the turn's labels, and holds its tools to the trust table."""

import json
import secrets
from dataclasses import replace
from pathlib import Path

from neural_bridge import web
from neural_bridge.actions import tool_call
from neural_bridge.actions.tool_call import ToolCall
from neural_bridge.config import Settings
from neural_bridge.core import council
from neural_bridge.core.draft import Draft
from neural_bridge.errors import Fixable, Overtaken
from neural_bridge.files import Files
from neural_bridge.markdown import literal
from neural_bridge.model import NOT_HERE, Action, Job, Labels, Receipt, Seat
from neural_bridge.model.turn import Reading, ToolUse
from neural_bridge.store import Store
from neural_bridge.store.transcripts import Transcript

_MAX_HELD = 10
_OUTSIDE_WRITE = "it has read outside text, and this changes your own folders"
_OWN_URL = "it has read outside text, and wrote this address itself, which could carry your data away"
_CHANGE = "this tool is not listed as one that only reads"
_PRIVATE_READ = "this is private, and others may read here (if only you do, set `owner_only` in config.yaml)"


class Watch:
    def __init__(
        self, job: Job, transcript: Transcript, draft: Draft, store: Store, files: Files, settings: Settings
    ) -> None:
        self.transcript = transcript
        self.held: list[ToolCall] = []
        """The calls that need a tap. They go on the reply's card."""
        self.hushed = False
        self._job = job
        self._draft = draft
        self._store = store
        self._files = files
        self._settings = settings

    def waited(self) -> None:
        # The rest of a paste or an album finds its beginning only among the jobs that wait.
        if self.hushed or self._store.gathering.is_under_way(self._job.conversation):
            return
        if self._store.jobs.take_in(self._job.id):
            raise Overtaken

    def wrote(self, text: str) -> None:
        if not (self.hushed or (self._job.seat is Seat.MAY_PASS and council.may_yet_pass(text))):
            self._draft.write(text)

    def doing(self, progress: str) -> None:
        self._draft.report(progress)

    def saw(self, labels: Labels, *, new: bool = True) -> None:
        worse = replace(self.transcript, labels=labels | self.transcript.labels)
        if labels.outside and (new or not worse.exposure):
            # Whatever "allow more like this" was given for the old exposure ends here.
            worse = replace(worse, exposure=secrets.token_hex(8))
        if worse != self.transcript:
            with self._store.transaction():
                self._store.jobs.relabel(self._job, worse.labels, worse.exposure)
                self._store.transcripts.save(self._job, worse)
            self.transcript = worse

    def read(self, reading: Reading) -> None:
        self.saw(reading.labels)
        self._store.provenance.vouch(web.urls_in(reading.verbatim))

    async def permit(self, use: ToolUse) -> None:
        if use.tool == "WebFetch":
            if self.transcript.labels.outside and not await self._is_verbatim(use.arguments["url"]):
                self._need_tap(use, _OWN_URL)
        elif use.path:
            await self._permit_file(use, use.path)
        elif use.labels.private and not self._settings.owner_alone_reads(self._job.conversation):
            raise Fixable(NOT_HERE)
        elif use.changes:
            await self._permit_change(use)
        else:
            self.saw(use.labels)

    async def _permit_change(self, use: ToolUse) -> None:
        """It is on disk, with its outcome unknown, before it is sent. That stands if the turn dies."""
        if (earlier := self._record_of(use)) and earlier.receipt:
            raise Fixable(f"You made this call already, and must not repeat it. {earlier.receipt.text}")
        call = _held(use, _CHANGE)
        unknown = (
            f"Tried to {call.aim}: outcome unknown. The turn was cut short. Check there before asking again."
        )
        with self._store.transaction():
            self._need_tap(use, _CHANGE)
            self._store.actions.add(self._job, call.model_dump_json(), Receipt(False, unknown))
        self.saw(use.labels)
        await self._store.sync()

    def _record_of(self, use: ToolUse) -> Action | None:
        for action in self._store.actions.of(self._job.id):
            fields = json.loads(action.request)
            if (fields.get("tool"), fields.get("arguments")) == (use.tool, use.arguments):
                return action
        return None

    async def _permit_file(self, use: ToolUse, path: Path) -> None:
        labels = await self._files.labels(path)
        shared = not self._settings.owner_alone_reads(self._job.conversation)
        if use.writes and use.owners and self.transcript.labels.outside:
            self._need_tap(use, _OUTSIDE_WRITE)
        elif use.tool != "Write" and shared and await self._shows_private(use, path, labels):
            self._need_tap(use, _PRIVATE_READ)
        # An edit's result shows the file.
        if use.tool != "Write":
            self.saw(labels)
        if use.writes:
            self._files.about_to_write(path, self.transcript.labels)

    async def _shows_private(self, use: ToolUse, path: Path, labels: Labels) -> bool:
        # Even a count of matches tells what a file says.
        if use.tool == "Grep" and self._files.holds_private(path):
            return True
        return labels.private and not await self._files.was_shown(path, self._job.conversation)

    async def returned(self, use: ToolUse, text: str) -> None:
        provenance = self._store.provenance
        if use.changes and (record := self._record_of(use)):
            aim, answer = _held(use, _CHANGE).aim, literal(text, 200)
            words = f"Tried to {aim}. {answer}" if use.failed else f"Did {aim}, which answered: {answer}"
            self._store.actions.finish(record, Receipt(not use.failed, words))
        elif use.tool == "WebSearch":
            provenance.vouch(
                url for url in web.urls_in(text) if web.canonical(url) not in use.arguments["query"]
            )
        elif use.tool == "WebFetch":
            # A model summarised the page on this model's instructions, so its links prove nothing yet.
            provenance.claim(web.urls_in(text), use.arguments["url"])
        elif use.path and use.writes:
            await self._files.wrote(use.path)
        elif use.path:
            # Again, since another turn may have written there after the call was allowed.
            self.saw(await self._files.labels(use.path))
            if use.tool != "Read":
                self.saw(await self._files.labels_of_listed(text))
            elif await self._files.written(use.path) is None:
                provenance.vouch(web.urls_in(text))
        if use.path and use.tool in ("Read", "Write", "Edit") and self.transcript.labels.private:
            await self._files.shown(use.path, self._job.conversation)

    async def _is_verbatim(self, url: str) -> bool:
        provenance = self._store.provenance
        if page := provenance.claimed_on(url):
            links = await web.links_on(page, self._settings.web.private_hosts)
            provenance.vouch([url] if web.canonical(url) in map(web.canonical, links) else [])
        return provenance.vouched(url)

    def _need_tap(self, use: ToolUse, why: str) -> None:
        call, spelt = _held(use, why), tool_call.spelt(use.tool, use.arguments)
        if self._store.cards.spend_grant(self._job, spelt, f"Used its grant to {call.aim}."):
            return
        if call not in self.held:
            if len(self.held) == _MAX_HELD:
                raise Fixable("Refused: too many calls wait for the owner already. Finish your reply.")
            self.held.append(call)
        raise Fixable(
            "This call needs the owner's tap, and will be on a card after your reply. Go on without it, or "
            "finish your reply. If the owner approves, you get another turn to make it."
        )


def _held(use: ToolUse, why: str) -> ToolCall:
    replaces = bool(use.tool == "Write" and use.path and use.path.exists())
    return ToolCall(
        action=tool_call.NAME, tool=use.tool, arguments=dict(use.arguments), why=why, replaces=replaces
    )
