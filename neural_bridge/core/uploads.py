"""Files that go out with a reply: one that the agent attaches, or the reply itself, spoken."""

import re

from neural_bridge.actions.base import Upload
from neural_bridge.config import Settings
from neural_bridge.core.health import Health
from neural_bridge.errors import Fixable, Retryable
from neural_bridge.files import Files
from neural_bridge.markdown import lines
from neural_bridge.model import File, Job
from neural_bridge.speech import Speech
from neural_bridge.store import Store

_TASK = "Spoken replies"
_LONGEST_SPOKEN = 3_000
_UNSPOKEN = re.compile(r"\(?https?://\S+|[*_`#>\[\]|~]")


class Uploads:
    def __init__(
        self, store: Store, settings: Settings, files: Files, speech: Speech, health: Health
    ) -> None:
        self._store = store
        self._settings = settings
        self._files = files
        self._speech = speech
        self._health = health

    async def check(self, job: Job, upload: Upload) -> None:
        # A turn that is private here has had the owner's tap for reading such things.
        shared = not (self._settings.owner_alone_reads(job.conversation) or job.labels.private)
        if shared and (await self._files.labels(upload.path)).private:
            raise Fixable("It is private, and others may read here. Ask for it in a direct message.")

    async def spoken_reply(self, job: Job) -> File | None:
        """A voice note is answered in kind, if a command for that is configured. The text is there anyway."""
        if not (self._settings.voice.say_command and self._store.attachments.spoken(job)):
            return None
        reply = self._store.conversations.get(job.conversation, f"reply-{job.id}")
        prose = "\n".join(line.text for line in lines(reply.text if reply else "") if not line.fence)
        if not (words := _UNSPOKEN.sub("", prose)[:_LONGEST_SPOKEN].strip()):
            return None
        try:
            audio = await self._speech.speak(words)
        except (Fixable, Retryable) as error:
            self._health.task(_TASK, str(error))
            return None
        self._health.task(_TASK)
        return File("reply.ogg", audio, voice=True)
