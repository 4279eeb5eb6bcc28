"""Changes to memory. A model may only propose; the others are the daemon's, and run on the owner's tap."""

import asyncio
from contextlib import suppress
from typing import Annotated, Any, ClassVar

from pydantic import Field

from neural_bridge.actions.base import Context, Request, Tap
from neural_bridge.errors import Fixable
from neural_bridge.markdown import literal, printable
from neural_bridge.memory import notes
from neural_bridge.memory.asking import quoted_in
from neural_bridge.memory.flush import source_of
from neural_bridge.memory.gate import LONGEST_ARTICLE
from neural_bridge.memory.standing import MAX_CHARACTERS, content
from neural_bridge.memory.wiki import Filing, Ruling, Verdict, Wiki
from neural_bridge.model import Audience, Labels, Origin, Receipt
from neural_bridge.store.proposals import Proposal
from neural_bridge.store.scrubbing import FORGOTTEN

_RECENT_ENTRIES = 500
_CARD_PATIENCE = 10


class ProposeConcept(Request):
    """Send a new or revised wiki article to the filing gate."""

    tap: ClassVar[Tap] = Tap.NEVER

    slug: Annotated[str, Field(max_length=60)]
    title: Annotated[str, Field(min_length=1, max_length=80)]
    body: Annotated[str, Field(min_length=1, max_length=LONGEST_ARTICLE, description="the whole article")]
    quotes: Annotated[
        list[str],
        Field(min_length=1, max_length=8, description="list; exact words from recent chat or the article"),
    ]

    @property
    def aim(self) -> str:
        return f"propose the concept {literal(self.slug)}"

    async def run(self, context: Context) -> Receipt:
        memory, store, job = context.memory, context.store, context.job
        await memory.capture.run()
        # Not the reply that asks for this, or a model could supply its own evidence. Nor what the turn
        # may not see, or the receipt would tell it what was said there.
        own = {message.key for message in store.conversations.written_by(job.id)}
        recent = [
            each
            for each in await memory.capture.read_back(store.entries.newest(_RECENT_ENTRIES))
            if each.key not in own
        ]
        recent = [each for each in recent if each.labels | job.labels == job.labels]
        earlier, page = Wiki(context.home).article(self.slug), f"knowledge/concepts/{self.slug}.md"
        evidence = tuple(
            (quote, source_of(quote, recent) or page * quoted_in(quote, earlier)) for quote in self.quotes
        )
        if missing := [quote for quote, source in evidence if not source]:
            raise Fixable(
                f"This quote is neither in recent chat nor in the article: {literal(missing[0], 100)}"
            )
        article = memory.gate.article(self.slug, printable(self.title), printable(self.body))
        receipt = Receipt(True, f"Proposed {literal(self.slug)}. The filing gate judges it tonight.")
        with store.transaction():
            store.proposals.add(Proposal(self.slug, printable(self.title), evidence, job.labels, article))
            store.actions.finish(context.action, receipt)
        return receipt


class FileConcept(Request):
    slug: str
    article: str
    origin: Origin
    audience: Audience
    evidence: tuple[tuple[str, str], ...]
    earlier: str
    """The article that it was written to replace."""

    @property
    def aim(self) -> str:
        return f"add {literal(self.slug)} to the wiki"

    def particulars(self) -> dict[str, Any]:
        return {"article": self.article}

    async def run(self, context: Context) -> Receipt:
        labels = Labels(self.origin, self.audience)
        # Only the article was on the card, so the judge's words about it stay out of the wiki.
        ruling = Ruling(Verdict.PROMOTE, "Passed the gate, and approved by the owner.")
        async with context.memory.writing:
            if Wiki(context.home).article(self.slug) not in (self.earlier, self.article):
                context.store.proposals.add(Proposal(self.slug, self.article, self.evidence, labels))
                raise Fixable("That page has changed since. The gate will merge the two, and ask you again.")
            await context.memory.gate.file(
                Filing(self.slug, self.article, labels, self.evidence, ruling, f"card {context.action.card}")
            )
        return Receipt(True, f"Added {literal(self.slug)} to the wiki")


class AddToOwnerCard(Request):
    fact: str

    @property
    def aim(self) -> str:
        return "add that to the owner card"

    async def run(self, context: Context) -> Receipt:
        path = context.home.owner_card
        if len(content(path)) + len(self.fact) > MAX_CHARACTERS:
            raise Fixable(f"It is full. Shorten {path}, and add this by hand.")
        async with context.memory.writing:
            await asyncio.to_thread(notes.append, path, self.fact)
            await context.memory.recall.changed(path)
        return Receipt(True, "Added to the owner card")


class Forget(Request):
    words: str
    shown: str

    @property
    def aim(self) -> str:
        return "forget those lines"

    def particulars(self) -> dict[str, Any]:
        return {"words": self.words, "lines": self.shown}

    async def run(self, context: Context) -> Receipt:
        # The words go from this request too, and last of all.
        if context.action.started_at and self.words == FORGOTTEN:
            await context.memory.forgetting.finish()
        else:
            await self._forget(context)
        untouched = ["your own folders", "files in the workspace", "messages already in a chat app"]
        untouched += ["Honcho"] * bool(context.settings.honcho.url)
        return Receipt(True, f"Forgotten. Not touched: {', '.join(untouched)}.")

    async def _forget(self, context: Context) -> None:
        forgetting, outbox = context.memory.forgetting, context.store.outbox
        if any(match.line.strip() not in self.shown for match in await forgetting.matches(self.words)):
            raise Fixable("More lines hold those words now than the card showed. Ask again to see them.")
        # An edit of the card that is still on its way would store the lines again.
        with suppress(TimeoutError):
            async with asyncio.timeout(_CARD_PATIENCE):
                while any(post.card and post.card.id == context.action.card for post in outbox.waiting()):
                    await asyncio.sleep(0.05)
        await forgetting.forget(self.words)
