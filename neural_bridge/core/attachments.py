"""Before a turn: fetch what came with its messages, and turn it into something that a model can read."""

import asyncio
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from weakref import WeakValueDictionary

from neural_bridge import documents
from neural_bridge.agents import Roster
from neural_bridge.children import Children
from neural_bridge.core import council
from neural_bridge.core.draft import Draft
from neural_bridge.core.health import Health
from neural_bridge.errors import Fixable, Retryable
from neural_bridge.files import Files
from neural_bridge.home import Home
from neural_bridge.markdown import literal, printable
from neural_bridge.model import Attachment, Form, Job, Media, Message, PostKind, Seat, Transport
from neural_bridge.speech import Speech
from neural_bridge.store import Store


class Attachments:
    def __init__(
        self,
        store: Store,
        roster: Roster,
        home: Home,
        transports: Mapping[str, Transport],
        files: Files,
        speech: Speech,
        children: Children,
        health: Health,
    ) -> None:
        self._store = store
        self._roster = roster
        self._folder = home.workspace / "attachments"
        self._transports = transports
        self._files = files
        self._speech = speech
        self._children = children
        self._health = health
        self._opening: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()

    async def open_all(self, job: Job, draft: Draft, *, last_try: bool) -> bool:
        """Whether there were any. Each is opened once for all agents, or refused by name."""
        unopened = self._store.attachments.unopened(job)
        for seq in unopened:
            async with self._opening.setdefault(seq, asyncio.Lock()):
                if found := self._store.attachments.get_unopened(seq):
                    await self._open(job, seq, *found, draft, last_try)
        return bool(unopened)

    def reseated(self, job: Job) -> bool:
        """Whether what the owner spoke names another advisor to open this job's round."""
        spoken = job.seat is Seat.SPEAKS and self._store.attachments.spoken(job)
        return spoken and council.reseat(job, self._roster, self._store)

    async def _open(
        self, job: Job, seq: int, message: Message, attachment: Attachment, draft: Draft, last_try: bool
    ) -> None:
        store, name = self._store, literal(attachment.name, 80)
        try:
            if attachment.size > documents.MAX_BYTES:
                raise Fixable(f"It is larger than {documents.MAX_BYTES // 10**6} MB. Send a smaller one.")
            data = await self._transports[job.conversation.transport].fetch(attachment.source)
            # Outside the home, which may hold only what has been cleared of secrets.
            with tempfile.TemporaryDirectory() as folder:
                await asyncio.to_thread((path := Path(folder, "file")).write_bytes, data)
                if attachment.form is Form.FILE:
                    document = await documents.read(path, attachment.name, self._children)
                else:
                    document = documents.Document(await self._transcribe(path, draft), "")
        except (Fixable, Retryable) as refusal:
            if isinstance(refusal, Retryable) and not last_try:
                raise
            with store.transaction():
                store.attachments.opened(seq, "")
                store.outbox.add(job, PostKind.NOTICE, f"⚠️ I could not read {name}. {refusal}")
                store.attachments.append_to_message(
                    seq, "[A file came with this, and could not be read.]", alone=False
                )
            return
        text = await asyncio.to_thread(printable, document.text)
        if attachment.form is Form.VOICE:
            with store.transaction():
                store.attachments.opened(seq, "")
                store.attachments.append_to_message(seq, text, alone=True)
                store.outbox.add(
                    job, PostKind.RECEIPT, f"🎙️ {literal(text, len(text))}" if text else "🎙️ I heard nothing."
                )
            return
        saved = await self._save(seq, attachment.name, message, data if document.media_type else text)
        heading = f"{name}, saved in the workspace as {saved.relative_to(self._folder.parent)}"
        store.attachments.opened(
            seq,
            f"{heading}\n{text}".strip(),
            Media(saved, document.media_type) if document.media_type else None,
        )

    async def _transcribe(self, path: Path, draft: Draft) -> str:
        try:
            text = await self._speech.transcribe(path, draft.report)
        except (Fixable, Retryable) as error:
            self._health.task("Speech", str(error))
            raise
        self._health.task("Speech")
        return text

    async def _save(self, seq: int, name: str, message: Message, content: bytes | str) -> Path:
        """For the colleagues that the turn may hand off to. Documents are kept as the text that was read."""
        plain = re.sub(r"[^\w.-]+", "-", printable(name))[-60:]
        path = self._folder / f"{seq}-{plain}{'.txt' if isinstance(content, str) else ''}"
        self._files.about_to_write(path, message.labels)
        self._folder.mkdir(exist_ok=True)
        await asyncio.to_thread(path.write_bytes, content.encode() if isinstance(content, str) else content)
        await self._files.wrote(path)
        return path
