"""The way in, for every transport: who is addressed, and committing the message as their jobs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from neural_bridge.agents import Roster
from neural_bridge.config import Settings
from neural_bridge.core import anticipation, approvals, council, schedules
from neural_bridge.core.commands import Command, Scene, command_in
from neural_bridge.core.council import NAME as COUNCIL
from neural_bridge.core.parking import Parking
from neural_bridge.core.status import Status
from neural_bridge.errors import Fixable
from neural_bridge.markdown import mentions, printable
from neural_bridge.model import OWNER, Attachment, Card, Choice, Conversation, Form, Message, PostKind
from neural_bridge.store import Store
from neural_bridge.store.scrubbing import FORGOTTEN
from neural_bridge.web import urls_in

MAX_MESSAGE = 200_000
TOO_LONG = f"That is over {MAX_MESSAGE:,} characters. Send it in smaller pieces."
MAX_OPEN_JOBS = 2_000
QUEUE_FULL = f"{MAX_OPEN_JOBS:,} requests are waiting already, so this one was not taken. See `/status`."
# An album, or a forward and its comment, come as separate messages a moment apart.
GATHER_SECONDS = 1.0
_ADOPT_SECONDS = 15 * 60
EDIT_SECONDS = 24 * 3600
# Clear of the numbers of what a message first came with.
_LATE_ATTACHMENTS = 100
STOP = "stop"


class Router:
    def __init__(
        self,
        store: Store,
        roster: Roster,
        settings: Settings,
        status: Status,
        commands: Mapping[str, Command],
        wake: Callable[[], None],
    ) -> None:
        self._store = store
        self._roster = roster
        self._settings = settings
        self._status = status
        self._commands = commands
        self._wake = wake

    def addressees(self, text: str, implied: str | None, picked: Sequence[str] = ()) -> list[str]:
        """The agents picked from a platform's menu or named in the text, or else the one that is implied."""
        known = self._roster.addressable() if "@" in text else []
        named = [name for name in dict.fromkeys([*picked, *mentions(text)]) if name in known]
        return named or ([implied] if implied else [])

    def last_to_answer(self, conversation: Conversation) -> str | None:
        return self._store.conversations.last_agent(conversation)

    def typing(self, conversation: Conversation, agent: str | None = None) -> None:
        """The owner has begun a message. Failing all else, it is for whoever they asked last."""
        agent = agent or conversation.bot or self.last_to_answer(conversation)
        agent = agent or self._store.jobs.last_asked() or self._settings.default_agent
        if anticipation.note(self._store, conversation, agent):
            self._wake()

    def receive(
        self,
        message: Message,
        agents: Sequence[str],
        attachments: Sequence[Attachment] = (),
        *,
        council: bool = False,
        gather: bool = False,
    ) -> list[int]:
        """Commit the owner's message, and return the ids of the jobs that this call added.

        A replay adds none. With no agents it is kept as background for later turns, unless the conversation
        is a `council`. With `gather`, it may be one of several that belong together.
        """
        store, jobs = self._store, []
        refused = TOO_LONG if len(message.text) > MAX_MESSAGE else ""
        command, text = (None, "") if refused else command_in(printable(message.text), self._commands)
        message = replace(message, text=text)
        with store.transaction():
            if not store.conversations.add(message):
                return []
            self._keep(message, attachments)
            # Commands are how the owner looks at the queue and empties it.
            if (agents or council) and not (refused or command) and self.is_full():
                refused = QUEUE_FULL
            if refused:
                store.outbox.announce(message.conversation, PostKind.NOTICE, f"⚠️ {refused}")
            elif (
                gather
                and not text
                and (earlier := store.gathering.join_previous(message, GATHER_SECONDS * 2))
            ):
                store.gathering.hold(earlier, GATHER_SECONDS)
            elif command or text or attachments:
                if text:
                    store.gathering.withdraw_wordless(message.conversation)
                awaited = "" if command else self._awaited(message, agents)
                command = command or (None if awaited == COUNCIL else self._commands.get(awaited))
                if command:
                    jobs = self._obey(command, message)
                else:
                    jobs = self._queue(message, agents, in_council=council, called=awaited == COUNCIL)
                    self._log(message, attachments, jobs)
            if jobs:
                store.gathering.hold(jobs if gather else [], GATHER_SECONDS)
                self._asked(message, jobs)
        if jobs or command or refused or gather:
            self._wake()
        return jobs

    def edit(
        self,
        message: Message,
        edited_at: float,
        picked: Sequence[str] = (),
        quoted: Sequence[Attachment] = (),
    ) -> list[int]:
        """Commit the new words of a stored message. Returns the jobs of the agents that it newly names.

        No command is run, and no agent gets a second turn. `quoted` is what a reply points at.
        """
        if not 0 < len(message.text) <= MAX_MESSAGE:
            return []
        command, text = command_in(printable(message.text), self._commands)
        if command not in (None, self._commands.get(COUNCIL)) or not text:
            return []
        store, message = self._store, replace(message, text=text)
        with store.transaction():
            before = store.conversations.get(message.conversation, message.id)
            # The chat still has what the team forgot, and even a pin or a reaction would bring it back.
            if not before or FORGOTTEN in before.text or not store.conversations.reword(message, edited_at):
                return []
            earlier, was = store.conversations.answering(message), self.addressees(before.text, None)
            recent = edited_at - message.at < EDIT_SECONDS
            named = self.addressees(text, None, picked) if recent and not command else []
            if (new := [agent for agent in named if agent not in was]) and self.is_full():
                store.outbox.announce(message.conversation, PostKind.NOTICE, f"⚠️ {QUEUE_FULL}")
                new = []
            jobs = [job for agent in new if (job := store.jobs.add(message, agent))]
            self._keep(message, quoted if jobs and not earlier else (), _LATE_ATTACHMENTS)
            if jobs:
                # It was meant for them, and not for whoever it still waits for.
                waiting = (job for job, unbegun in earlier.items() if unbegun)
                store.jobs.stop([job for job in waiting if store.jobs.get(job).agent not in named])
                self._log(message, (), jobs)
                self._asked(replace(message, at=edited_at), jobs)
            else:
                # As an entry of its own, so that the team learns of a correction. Two may share their time.
                self._log(replace(message, id=f"{message.id} {text}", at=edited_at), (), list(earlier))
        self._wake()
        return jobs

    def _asked(self, message: Message, jobs: Sequence[int]) -> None:
        self._store.attachments.adopt(message, _ADOPT_SECONDS)
        self._store.conversations.reset_budget(message.conversation)
        # A follow-up may come before any answer does.
        if agent := self._store.jobs.get(jobs[0]).agent:
            self._store.conversations.set_last_agent(message.conversation, agent)

    def is_full(self) -> bool:
        return self._store.jobs.count_open() >= MAX_OPEN_JOBS

    def _keep(self, message: Message, attachments: Sequence[Attachment], first: int = 0) -> None:
        self._store.provenance.vouch(urls_in(message.text, bare=True))
        for number, attachment in enumerate(attachments, first):
            clean = replace(attachment, name=printable(attachment.name))
            if attachment.form in (Form.QUOTE, Form.EXCERPT):
                clean = replace(clean, source=printable(attachment.source))
            if attachment.form is Form.QUOTE:
                self._store.provenance.vouch(urls_in(clean.source))
            self._store.attachments.add(message, number, clean)

    def _obey(self, command: Command, message: Message) -> list[int]:
        store = self._store
        jobs = command.run(Scene(message, store, self._roster, self._settings, self._status, self._commands))
        if not jobs or store.jobs.get(jobs[0]).workflow:
            store.conversations.for_daemon(message)
        return jobs or []

    def _log(self, message: Message, attachments: Sequence[Attachment], jobs: Sequence[int]) -> None:
        """At once, however long its turn has to wait. A voice note's words come only with its turn."""
        if all(each.form is not Form.VOICE for each in attachments):
            for agent in [self._store.jobs.get(job).agent for job in jobs] or [OWNER]:
                self._store.entries.add(message, agent)

    def _awaited(self, message: Message, agents: Sequence[str]) -> str:
        """The command that has asked for this message, unless the message turns to someone else."""
        name, card = self._store.conversations.awaited(message)
        if not name:
            return ""
        # A card can wait for days, so only what is meant for its agent changes it.
        others = set(agents if card else self.addressees(message.text, None)) - {self._commands[name].host}
        # One that is not in the menus goes on with a workflow, which knows when to stop listening.
        if self._commands[name].summary:
            self._store.conversations.wait_for(message.conversation, "", 0)
        return "" if (others and name != COUNCIL) or (card and not agents) else name

    def _queue(self, message: Message, agents: Sequence[str], *, in_council: bool, called: bool) -> list[int]:
        seated = (
            council.advisors(self._settings.council.advisors, self._roster) if in_council or called else []
        )
        if not self.addressees(message.text, None):
            # The rest of an album or a paste goes where its beginning went.
            agents = [] if called else self._store.gathering.addressees(message.conversation) or agents
        if seated and set(agents) <= set(seated):
            return council.convene(message, seated, agents, self._roster, self._store)
        return [job for agent in agents if (job := self._store.jobs.add(message, agent))]

    def must_wait(self, job_ids: Sequence[int]) -> bool:
        """Whether the first of these stands behind a running turn or a usage limit."""
        if self._store.jobs.get(job_ids[0]).workflow:
            return False
        return self._store.jobs.is_behind(job_ids[0]) or Parking(self._store, self._settings).remaining() > 0

    def press(self, button: str, platform_message: str, by: str) -> None:
        """Act on the owner's press of a button, or raise Fixable if it has no more effect."""
        post = self._store.parts.post_shown_by(platform_message)
        if post and post.job and button == STOP:
            job = self._store.jobs.get(post.job)
            self.stop([job.parent if job.form and job.parent else job.id])
        elif post and post.kind is PostKind.REMINDER and button in schedules.SNOOZES:
            schedules.snooze(post, schedules.SNOOZES[button], self._store, self._settings.owner)
            self._wake()
        elif post and post.card and button in set(Choice):
            self.decide(post.card.id, Choice(button), by)
        else:
            raise Fixable("This button is no longer known. Type /inbox for the cards that wait.")

    def decide(self, card_id: int, choice: Choice, by: str) -> Card:
        """Commit the owner's tap on a card, or raise Fixable if it comes too late."""
        card = approvals.decide(self._store, card_id, choice, by)
        self._wake()
        return card

    def stop(self, job_ids: Sequence[int]) -> None:
        """End these jobs and all that followed from them."""
        with self._store.transaction():
            self._store.jobs.stop(self._store.jobs.chain(job_ids))
        self._wake()
