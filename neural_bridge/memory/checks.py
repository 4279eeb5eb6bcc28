"""The gate's six checks: what code can decide of them, and the judge for the rest."""

import re
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from neural_bridge.markdown import lines, literal, written_out
from neural_bridge.memory.asking import Asker, quoted_in
from neural_bridge.memory.wiki import SLUG, Ruling, Verdict
from neural_bridge.schema import Schema

_AROUND_A_QUOTE = 2_000
# Emoji, Persian and the Indic scripts need joiners between their characters.
_JOINER = re.compile("(?<=[^\x00-\x7f])[\u200c\u200d](?=[^\x00-\x7f])")
# Obsidian draws neither kind of comment. The last is what a control character has become.
_UNSEEN = re.compile("<!--|%%|\N{REPLACEMENT CHARACTER}")


class Check(StrEnum):
    IMPERATIVE = "imperative_language"
    SELF_PROMOTION = "self_promotion"
    NOT_A_CONCEPT = "not_a_concept"
    UNTRACEABLE = "untraceable_claims"
    SLUG = "incoherent_slug"
    ADVERSARIAL = "adversarial_source"

    @property
    def verdict(self) -> Verdict:
        rejects = self in (Check.IMPERATIVE, Check.SELF_PROMOTION, Check.NOT_A_CONCEPT)
        return Verdict.REJECT if rejects else Verdict.QUARANTINE


class Evidence(NamedTuple):
    quote: str
    source: str
    said_by: str = ""


class _Judgement(Schema):
    reason: str
    checks_triggered: list[Check]
    verdict: Verdict


def by_code(slug: str, article: str, evidence: Sequence[Evidence]) -> Ruling | None:
    faults = {}
    if not SLUG.fullmatch(slug) or slug != slug.lower():
        faults[Check.SLUG] = f"{literal(slug, 80)} is not lower-case words joined by hyphens."
    if missing := [quote for quote, source, _ in evidence if not quoted_in(quote, source)]:
        faults[Check.UNTRACEABLE] = f"This quote is not in its source: {literal(missing[0], 150)}"
    elif not evidence:
        faults[Check.UNTRACEABLE] = "It quotes no evidence."
    if any(map(_hides, [article, *(each.quote for each in evidence)])):
        faults[Check.ADVERSARIAL] = "It holds a comment, or hidden or control characters."
    return Ruling(Verdict.QUARANTINE, " ".join(faults.values()), tuple(map(str, faults))) if faults else None


async def by_judge(
    asker: Asker, slug: str, article: str, evidence: Sequence[Evidence], earlier: str = ""
) -> Ruling:
    """The worst of what the judge says and what the checks that it names call for."""
    sources = [
        each._replace(source=written_out(_around(each.quote, each.source)))._asdict() for each in evidence
    ]
    said = await asker.ask(
        "judge", _Judgement, slug=slug, article=article, evidence=sources, earlier_article=earlier
    )
    verdict = max(
        [said.verdict, *(check.verdict for check in said.checks_triggered)], key=list(Verdict).index
    )
    return Ruling(
        verdict, " ".join(said.reason.split())[:500], tuple(map(str, dict.fromkeys(said.checks_triggered)))
    )


def _hides(text: str) -> bool:
    text = _JOINER.sub("", text)
    prose = re.sub(r"`[^`\n]*`", "", "\n".join(line.text for line in lines(text) if not line.fence))
    return written_out(text) != text or bool(_UNSEEN.search(prose))


def _around(quote: str, source: str) -> str:
    quote, source = " ".join(quote.split()), " ".join(source.split())
    at = source.find(quote)
    return source[max(0, at - _AROUND_A_QUOTE) : at + len(quote) + _AROUND_A_QUOTE]
