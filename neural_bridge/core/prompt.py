"""What the model is given: a system prompt that stays the same, so that it caches, and only what is new."""

import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from string import Template
from typing import Self

from neural_bridge import actions
from neural_bridge.agents import Roster
from neural_bridge.config import Settings
from neural_bridge.core import council
from neural_bridge.home import Home
from neural_bridge.memory.recall import Recalled
from neural_bridge.memory.standing import standing
from neural_bridge.model import CLEAN, DAEMON, OWNER, Agent, Conversation, Job, Labels, Media, Message
from neural_bridge.store import Store
from neural_bridge.store.transcripts import Transcript

RECENT_SECONDS = 15 * 60
_UNSEEN_CHARACTERS = 30_000
_SUMMARY_CHARACTERS = 8_000
_SUMMARY_LINE = 1_000
# What the tags around a message add to it.
_FRAME = 50
_NO_WORDS = "(No words: only what is attached.)"
_OUR_TAGS = re.compile(
    r"<(?=\s*+/?\s*+(now|recalled|summary|message|request|note|stub|replied-to|system-reminder)\b)",
    re.IGNORECASE,
)


def _template(name: str) -> Template:
    return Template((Path(__file__).parent / "prompts" / f"{name}.md").read_text("utf-8"))


_HOUSE, _REPAIR = _template("house"), _template("repair")


@dataclass(frozen=True, slots=True)
class News:
    """A turn's user message, the labels of all in it, and how far it brings the transcript."""

    background: str
    request: str
    labels: Labels
    exposes: bool
    """Whether it brings new outside material."""
    seen: int
    media: tuple[Media, ...]
    holds: frozenset[str]
    """The keys of all that it gives whole."""

    @property
    def text(self) -> str:
        return f"{self.background}\n{self.request}"

    def with_recalled(self, recalled: Recalled) -> Self:
        lines = [_inert(recalled.text)] if recalled.text else []
        if recalled.withheld:
            lines.append(
                f"(Matches that drew on outside text: {recalled.withheld}. memory_search shows them.)"
            )
        return replace(
            self,
            background="\n".join([self.background, "<recalled>", *lines, "</recalled>"])
            if lines
            else self.background,
            labels=self.labels | recalled.labels,
            holds=self.holds.union(recalled.keys),
        )


class Prompts:
    def __init__(self, store: Store, roster: Roster, settings: Settings, home: Home) -> None:
        self._said = store.conversations
        self._attachments = store.attachments
        self._jobs = store.jobs
        self._roster = roster
        self._settings = settings
        self._home = home

    def system(self, agent: Agent, where: Conversation) -> str:
        settings = self._settings
        colleagues = (
            f"- {other.id}: {other.description}" for other in self._roster.agents() if other != agent
        )
        repos = f" Repositories, the default first: {', '.join(settings.github.repos) or 'none are set up'}."
        files = (
            f"Your working folder is the team's workspace, {self._home.workspace}. "
            f"You may read the wiki in {self._home.knowledge}."
        )
        if agent.folders:
            files += f" The owner's folders: {', '.join(str(folder.path) for folder in agent.folders)}."
        return _HOUSE.substitute(
            charter=agent.charter,
            id=agent.id,
            owner=f"{settings.owner.name}, the owner," if settings.owner.name else "one owner",
            files=files if agent.tools else "",
            max_actions=actions.MAX_ACTIONS,
            actions=actions.usage(agent.actions) or "Your charter grants no actions.",
            repos=repos if "github" in agent.lookups or actions.any_in_repo(agent.actions) else "",
            budget=settings.turn_budget,
            colleagues="\n".join(colleagues),
            standing=standing(self._home, agent.id, where.labels),
        ).rstrip()

    def repair(self, problem: str) -> str:
        return _REPAIR.substitute(problem=_inert(problem))

    def news(self, job: Job, transcript: Transcript) -> News:
        """Without a checkpoint the transcript is fresh, and what it had seen comes back as a summary."""
        fresh, latest = transcript.checkpoint is None, self._said.latest(job.conversation)
        requests = self._said.requests(job)
        # What came with a workflow's command is for each of its turns, once.
        attached, media = self._attachments.of(self._jobs.get(job.parent) if job.form and job.parent else job)
        if job.form and all(each.key in transcript.holds for each in attached):
            attached, media = [], []
        answered = {request.job for request in requests if request.author == OWNER and request.job}
        quoted = [message for job_id in sorted(answered) for message in self._said.written_by(job_id)]
        labels = job.labels if fresh else job.labels | transcript.labels
        # The system prompt of a direct message holds private notes.
        labels |= job.conversation.labels
        for message in (*requests, *quoted, *attached):
            labels |= message.labels

        def shown(messages: Iterable[Message], *, recent_too: bool) -> Iterator[Message]:
            """What would worsen the turn's labels, and so cost taps, comes in only if it is news."""
            for message in messages:
                news = recent_too and message.author not in (job.agent, DAEMON)
                recent = news and time.time() - message.at < RECENT_SECONDS
                if message not in quoted and message not in attached:
                    yield message if recent or (labels | message.labels) == labels else _stub(message)

        own: set[str] = set()

        def background(after: int, upto: int) -> Iterator[Message]:
            for message in self._said.newest_first(job, after=after, upto=upto):
                if message.author == job.agent and not fresh:
                    own.add(message.key)
                # Of what the daemon tells a colleague, only what came of its actions matters to others.
                elif message.author != DAEMON or message.to in (None, job.agent) or "receipts" in message.id:
                    yield message

        others = shown(background(transcript.seen, latest), recent_too=True)
        unseen, complete = _fitting(others, _UNSEEN_CHARACTERS, _UNSEEN_CHARACTERS - _FRAME)
        earlier: list[Message] = []
        if fresh:
            said = background(0, transcript.seen)
            earlier, _ = _fitting(shown(said, recent_too=False), _SUMMARY_CHARACTERS, _SUMMARY_LINE)
        # However much was said since, an agent learns what came of its actions.
        receipts = [] if complete else self._said.sent_to(job, DAEMON, after=transcript.seen)
        receipts = [each for each in shown(receipts, recent_too=False) if each not in (*unseen, *requests)]

        blocks = [f"<now>{self._settings.owner.local(time.time()):%a %Y-%m-%d %H:%M %Z}</now>"]
        if fresh and (issue := self._said.issue(job.conversation)):
            blocks.append(f"<note>This thread is about {issue}</note>")
        if earlier:
            blocks += ["<summary>", *self._framed("message", earlier, _SUMMARY_LINE), "</summary>"]
        blocks += self._framed("message", receipts)
        if not complete:
            blocks.append("<note>Older messages are left out for length.</note>")
        blocks += self._framed("message", unseen, _UNSEEN_CHARACTERS - _FRAME)
        blocks += self._framed("replied-to", quoted, _UNSEEN_CHARACTERS)
        blocks += self._framed("message", attached)
        if job.seat:
            blocks.append(f"<note>{council.note(job.seat, self._settings.council.advisors)}</note>")
        asked = self._framed(
            "request", (each if each.text else replace(each, text=_NO_WORDS) for each in requests)
        )
        given = (*earlier, *receipts, *unseen, *quoted, *attached, *requests)
        for message in given:
            labels |= message.labels
        # The agent's own words, and the daemon's on its actions, hold nothing that it has not seen.
        others_words = (
            each
            for each in given
            if each.author != job.agent and (each.author, each.to) != (DAEMON, job.agent)
        )
        exposes = any(each.labels.outside for each in others_words)
        whole = (
            each for each in given if each.text and not (each in earlier and len(each.text) > _SUMMARY_LINE)
        )
        holds = frozenset(own.union(each.key for each in whole))
        return News("\n".join(blocks), "\n".join(asked), labels, exposes, latest, tuple(media), holds)

    def _framed(self, tag: str, messages: Iterable[Message], limit: int | None = None) -> Iterator[str]:
        for message in messages:
            about = f'from="{message.author}"' + (f' to="{message.to}"' if message.to else "")
            if time.time() - message.at > 600:
                about += f' at="{self._settings.owner.local(message.at):%Y-%m-%d %H:%M}"'
            if not message.text:
                yield f'<stub {about} id="{message.id}"/>'
                continue
            about += ' origin="outside"' if message.labels.outside else ""
            cut = (
                f" [cut for length: open {message.id} for the rest]"
                if limit and len(message.text) > limit
                else ""
            )
            yield f"<{tag} {about}>{_inert(message.text[:limit])}{cut}</{tag}>"


def _stub(message: Message) -> Message:
    """Nothing of it that a model wrote."""
    return replace(message, text="", labels=CLEAN)


def _fitting(newest_first: Iterable[Message], budget: int, each: int) -> tuple[list[Message], bool]:
    """The newest messages that fit, oldest first, and whether those are all there were."""
    kept: list[Message] = []
    for message in newest_first:
        budget -= min(len(message.text), each) + _FRAME
        if budget < 0:
            return kept[::-1], False
        kept.append(message)
    return kept[::-1], True


def _inert(text: str) -> str:
    """Text that cannot close its frame and pose as another speaker. All other markup stays as written."""
    return _OUR_TAGS.sub("&lt;", text)
