"""One turn: prompt the agent, stream its answer, and commit the reply with its actions."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import replace

from neural_bridge.actions.base import Request
from neural_bridge.actions.handoff import Handoff
from neural_bridge.agents import Roster
from neural_bridge.config import Settings
from neural_bridge.core import council
from neural_bridge.core.draft import Draft
from neural_bridge.core.flow import FORM
from neural_bridge.core.prompt import News, Prompts
from neural_bridge.core.remembering import Remembering
from neural_bridge.core.reply import Reply
from neural_bridge.core.watch import Watch
from neural_bridge.errors import Fixable, Retryable, TranscriptUnusable, UsageLimit
from neural_bridge.files import Files
from neural_bridge.markdown import as_id, literal
from neural_bridge.model import Agent, Conversation, Job, Message, Receipt, Seat
from neural_bridge.model.turn import Answer, Engine, Prompt
from neural_bridge.servers import Servers
from neural_bridge.store import Store
from neural_bridge.store.transcripts import Transcript

log = logging.getLogger(__name__)

MAX_IDLE_SECONDS = 12 * 3600
MAX_TRANSCRIPT_TOKENS = 120_000
_LOGGED_OF_A_FILE = 2_000


class Turns:
    def __init__(
        self,
        store: Store,
        roster: Roster,
        settings: Settings,
        prompts: Prompts,
        files: Files,
        engine: Engine,
        remembering: Remembering,
        servers: Servers,
    ) -> None:
        self.remembering = remembering
        self._store = store
        self._roster = roster
        self._settings = settings
        self._prompts = prompts
        self._files = files
        self._engine = engine
        self._servers = servers

    async def prepare(self, conversation: Conversation, agent_id: str) -> None:
        """Start the process that a turn there would wait for."""
        # The turn meets the same problem, and explains it.
        with suppress(Fixable):
            agent, transcript = self._roster.get(agent_id), self._store.transcripts.of(conversation, agent_id)
            checkpoint = transcript.checkpoint if _is_usable(transcript) else None
            prompt = Prompt(conversation, agent, self._prompts.system(agent, conversation), "", checkpoint)
            async with self._servers.serving(prompt) as equipped:
                await self._engine.prepare(equipped)

    async def take(self, job: Job, draft: Draft) -> None:
        """Bring a running job to `replied`. If this raises, the transcript stays where it was."""
        agent = self._roster.get(job.agent)
        if not any(
            each.text
            for each in (*self._store.conversations.requests(job), *self._store.attachments.of(job)[0])
        ):
            # Silence, or a file that was refused. The owner has been told, and there is nothing to answer.
            with self._store.transaction():
                if self._store.jobs.get(job.id).restarting:
                    raise asyncio.CancelledError
                self._store.jobs.replied(job)
                self._store.outbox.finish_draft(job, "")
            return None
        transcript = self._store.transcripts.of(job.conversation, job.agent)
        if _is_usable(transcript):
            try:
                return await self._take(job, agent, transcript, draft)
            except TranscriptUnusable:
                draft.write("")
        return await self._take(job, agent, Transcript(seen=transcript.seen), draft)

    async def _take(self, job: Job, agent: Agent, transcript: Transcript, draft: Draft) -> None:
        news = await self._news(job, transcript)
        watch = Watch(job, transcript, draft, self._store, self._files, self._settings)
        watch.saw(news.labels, new=news.exposes)
        watch.hushed = bool(job.form)
        system = self._prompts.system(agent, job.conversation)
        prompt = Prompt(
            job.conversation, agent, system, news.text, transcript.checkpoint, news.media, job.form
        )
        answer = await self._answer(job, prompt, watch)
        if job.form and answer.data is None:
            raise Retryable(f"{agent.display_name} did not fill in the form.")
        text, requests, rejection = "", list[Request](), None
        if not job.form:
            answer, text, requests, rejection = await self._reply(job, prompt, answer, watch)

        store, labels = self._store, watch.transcript.labels
        said = Message(job.conversation, f"reply-{job.id}", job.agent, text, labels, time.time(), job=job.id)
        holds = transcript.holds | news.holds | {said.key}
        transcript = replace(
            watch.transcript, checkpoint=answer.checkpoint, seen=news.seen, used_at=time.time(), holds=holds
        )
        with store.transaction():
            if (now := store.jobs.get(job.id)).stopping or now.restarting:
                raise asyncio.CancelledError
            store.jobs.replied(job)
            store.jobs.relabel(job, labels, transcript.exposure)
            store.transcripts.save(job, transcript)
            store.outbox.finish_draft(job, text.strip("\n"))
            store.conversations.add(said)
            store.entries.add(said, job.agent)
            if job.form:
                store.steps.save(job.id, FORM, answer.data)
            if text:
                store.conversations.set_last_agent(job.conversation, job.agent)
            if rejection:
                store.actions.add(job, "{}", rejection)
            for request in requests:
                store.actions.add(job, request.model_dump_json(exclude_unset=True), request.refusal(agent))
            for call in watch.held:
                store.actions.add(job, call.model_dump_json())

    async def _news(self, job: Job, transcript: Transcript) -> News:
        store, news = self._store, self._prompts.news(job, transcript)
        # A workflow's brief is mostly instructions. What it is about is in the owner's command.
        asked = store.conversations.requests(store.jobs.get(job.parent) if job.form and job.parent else job)
        query = "\n".join(request.text for request in asked)
        held = transcript.holds | news.holds | {request.key for request in asked}
        recalled = await self.remembering.recall(query, job.agent, job.conversation, held)
        # Now, so that colleagues know it while this turn is still running, and if it fails.
        with store.transaction():
            for request in () if job.form else asked:
                store.entries.add(request, job.agent)
            for attached in store.attachments.of(job)[0]:
                store.entries.add(replace(attached, text=attached.text[:_LOGGED_OF_A_FILE]), job.agent)
        return news.with_recalled(recalled)

    async def _reply(
        self, job: Job, prompt: Prompt, answer: Answer, watch: Watch
    ) -> tuple[Answer, str, list[Request], Receipt | None]:
        """The answer after any repair, what the owner reads, its actions, and why its block was rejected."""
        reply = Reply.parse(answer.text)
        text, rejection = reply.text, None
        if answer.out_of_steps:
            text += "\n\n*I reached my limit of steps for one turn. Tell me to continue, and I will.*"
        try:
            requests = reply.requests()
        except Fixable as problem:
            answer, requests, rejection = await self._repair(job, prompt, answer, str(problem), watch)
        requests += self._handoff_lines(reply, requests)
        if job.seat:
            # Each advisor speaks once, and then the round is over.
            seated = self._settings.council.advisors
            requests = [
                each for each in requests if not (isinstance(each, Handoff) and as_id(each.to) in seated)
            ]
        if job.seat is Seat.MAY_PASS and council.passes(text):
            text = ""
        elif not (text or requests or rejection or watch.held):
            raise Fixable(f"{prompt.agent.display_name} ended the turn without a word. Ask again.")
        return answer, text, requests, rejection

    async def _answer(self, job: Job, prompt: Prompt, watch: Watch) -> Answer:
        async with self._servers.serving(prompt) as equipped:
            answer = await self._engine.answer(equipped, watch)
        self._store.usage.add(job.agent, answer.tokens)
        return answer

    async def _repair(
        self, job: Job, prompt: Prompt, answer: Answer, problem: str, watch: Watch
    ) -> tuple[Answer, list[Request], Receipt | None]:
        """Give the agent one try at mending its block. Its first reply stands either way."""
        watch.hushed = True
        prompt = replace(prompt, text=self._prompts.repair(problem), checkpoint=answer.checkpoint, media=())
        try:
            answer = await self._answer(job, prompt, watch)
            if requests := Reply.parse(answer.text).requests():
                return answer, requests, None
        except (Fixable, Retryable, UsageLimit) as error:
            log.warning("%s did not mend its actions block: %r", prompt.agent.id, error)
        words = (
            f"Nothing in the actions block was done, because it was invalid: {literal(problem)} Ask again."
        )
        return answer, [], Receipt(False, words)

    def _handoff_lines(self, reply: Reply, requests: list[Request]) -> list[Request]:
        if "@" not in reply.text:
            return []
        asked = {as_id(request.to) for request in requests if isinstance(request, Handoff)}
        return [
            Handoff(action="handoff", to=to, task=brief)
            for to, brief in reply.handoffs(self._roster.ids()).items()
            if to not in asked
        ]


def _is_usable(transcript: Transcript) -> bool:
    return bool(
        transcript.checkpoint
        and transcript.checkpoint.tokens < MAX_TRANSCRIPT_TOKENS
        and time.time() - transcript.used_at < MAX_IDLE_SECONDS
    )
