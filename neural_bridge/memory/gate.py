"""The filing gate: each proposed concept is written, then judged as it would be stored."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from pydantic import Field

from neural_bridge.config import Owner
from neural_bridge.errors import Fixable
from neural_bridge.home import Home
from neural_bridge.markdown import disarmed
from neural_bridge.memory import checks, daily_log
from neural_bridge.memory.asking import Asker
from neural_bridge.memory.checks import Evidence
from neural_bridge.memory.recall import Recall
from neural_bridge.memory.wiki import LINK, Filing, Ruling, Verdict, Wiki, text_of
from neural_bridge.model import CLEAN
from neural_bridge.schema import Schema
from neural_bridge.store import Store
from neural_bridge.store.proposals import Proposal

LONGEST_ARTICLE = 6_000
_PRIVATE_ASKED = "gate.private"
# Under a week, so that it is over by the seventh night's run.
_GATHER_SECONDS = 6.5 * 86_400
_OUTCOMES = {Verdict.PROMOTE: "promoted", Verdict.QUARANTINE: "quarantined", Verdict.REJECT: "rejected"}


class _Article(Schema):
    title: str = Field(min_length=1, max_length=80)
    body: str = Field(min_length=1, max_length=LONGEST_ARTICLE)
    related: list[str] = Field([], max_length=8)


class Gate:
    def __init__(
        self, home: Home, owner: Owner, store: Store, recall: Recall, asker: Asker, writing: asyncio.Lock
    ) -> None:
        self._home = home
        self._owner = owner
        self._store = store
        self._recall = recall
        self._asker = asker
        self._writing = writing
        self._wiki = Wiki(home)
        self._listed = 0

    def waiting(self, *, due_only: bool) -> dict[int, Proposal]:
        """Each private concept costs a tap, so a flush's gather for a week, into one for each subject."""
        pending = self._store.proposals.pending()
        if due_only and time.time() - self._store.marks.get(_PRIVATE_ASKED, 0.0) < _GATHER_SECONDS:
            return {
                number: each for number, each in pending.items() if each.article or not each.labels.private
            }
        return pending

    async def run(self, ask_owner: Callable[[Filing, str], object], *, due_only: bool) -> Counter[str]:
        """How many came to each end. One whose model call fails stays pending, and this raises at the end."""
        outcomes, failure = Counter[str](), None
        waiting = self.waiting(due_only=due_only)
        for number in waiting:
            async with self._writing:
                if not (proposal := self._store.proposals.pending().get(number)):
                    continue
                self._store.proposals.tried(number)
                try:
                    outcomes[await self._decide(number, proposal, ask_owner)] += 1
                except Fixable as error:
                    failure = error
        if failure:
            raise Fixable(f"{failure} Concepts still pending: {len(self._store.proposals.pending())}.")
        if any(each.labels.private and not each.article for each in waiting.values()):
            self._store.marks.set(_PRIVATE_ASKED, time.time())
        return outcomes

    async def follow_hand_edits(self) -> None:
        """List the concepts anew if the owner has added or removed any."""
        folder = self._home.concepts
        if (
            folder.is_dir()
            and (changed := folder.stat().st_mtime_ns) != self._listed
            and not self._writing.locked()
        ):
            async with self._writing:
                await asyncio.to_thread(self._wiki.list_concepts)
                self._listed = changed

    async def file(self, filing: Filing) -> None:
        """Store it where its verdict says."""
        promoted, now = filing.ruling.verdict is Verdict.PROMOTE, self._owner.local(time.time())
        assert not promoted or filing.labels == CLEAN or filing.approved_by
        await asyncio.to_thread(self._wiki.promote if promoted else self._wiki.set_aside, filing, now)
        if promoted:
            await self._recall.changed(self._home.concepts / f"{filing.slug}.md")

    async def _decide(
        self, number: int, proposal: Proposal, ask_owner: Callable[[Filing, str], object]
    ) -> str:
        slug, earlier = proposal.slug, self._wiki.article(proposal.slug)
        evidence = [await asyncio.to_thread(self._evidence, *each) for each in proposal.evidence]
        article = proposal.article or disarmed(proposal.summary)
        ruling = checks.by_code(slug, article, evidence)
        if not (ruling or proposal.article):
            article = await self._write(proposal, evidence, earlier)
            self._store.proposals.written(number, article)
            ruling = checks.by_code(slug, article, evidence)
        if not ruling and article == earlier:
            self._store.proposals.remove(number)
            return "known already"
        # Or a crash just after a refusal would give the article a second try at the judge.
        if not ruling and self._wiki.has_refused(slug, article, [link for _, link in proposal.evidence]):
            self._store.proposals.remove(number)
            return "refused already"
        ruling = ruling or await checks.by_judge(self._asker, slug, article, evidence, earlier)
        filing = Filing(slug, article, proposal.labels, proposal.evidence, _plain(ruling))
        if ruling.verdict is Verdict.PROMOTE and proposal.labels != CLEAN:
            with self._store.transaction():
                ask_owner(filing, earlier)
                self._store.proposals.remove(number)
            return "waiting for your tap"
        await self.file(filing)
        self._store.proposals.remove(number)
        return _OUTCOMES[ruling.verdict]

    async def _write(self, proposal: Proposal, evidence: list[Evidence], earlier: str) -> str:
        quotes = [quote for quote, _ in proposal.evidence]
        known = await asyncio.to_thread(
            self._wiki.related, " ".join([proposal.slug, proposal.summary, *quotes])
        )
        written = await self._asker.ask(
            "write",
            _Article,
            slug=proposal.slug,
            summary=proposal.summary,
            quotes=[{"quote": each.quote, "said_by": each.said_by} for each in evidence],
            earlier_article=earlier,
            known_concepts=[slug for slug in known if slug != proposal.slug],
        )
        return self.article(proposal.slug, written.title, written.body, written.related)

    def article(self, slug: str, title: str, body: str, related: list[str] | None = None) -> str:
        """With links only to concepts that exist."""
        exists = self._wiki.article
        body = LINK.sub(lambda link: link[0] if exists(link[1].strip()) else link[1], body.strip())
        links = [f"[[{each}]]" for each in dict.fromkeys(related or ()) if each != slug and exists(each)]
        links = [link for link in links if link not in body]
        parts = [f"# {' '.join(title.split())}", body, *([f"Related: {', '.join(links)}"] if links else [])]
        return disarmed("\n\n".join(parts))

    def _evidence(self, quote: str, link: str) -> Evidence:
        name, _, key = link.partition("#^")
        path = self._home.root / name
        if not key:
            return Evidence(quote, text_of(path) if name else "", "the wiki")
        found = (entry for entry in daily_log.read(path) if entry.key == key)
        return next(
            (Evidence(quote, each.text, f"{each.speaker}, {path.stem}") for each in found),
            Evidence(quote, ""),
        )


def _plain(ruling: Ruling) -> Ruling:
    return replace(ruling, reason=disarmed(ruling.reason))
