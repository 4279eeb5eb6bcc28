"""Concepts that wait for the filing gate."""

import json
from dataclasses import dataclass, replace

from neural_bridge.model import Labels
from neural_bridge.store.database import Table, labels_of

# The judge is shown up to 4,000 characters around each, and all must fit in one call.
_MOST_QUOTES = 40


@dataclass(frozen=True, slots=True)
class Proposal:
    slug: str
    summary: str
    evidence: tuple[tuple[str, str], ...]
    """Each quote, with the source that it is said to be from."""
    labels: Labels
    article: str = ""

    def may_join(self, other: "Proposal") -> bool:
        """Not with a quote that has no source, for which the gate would refuse all that had gathered."""
        evidence = dict((*other.evidence, *self.evidence))
        return (
            (self.slug, self.labels) == (other.slug, other.labels)
            and not (self.article or other.article)
            and all(source for _, source in (*other.evidence, *self.evidence))
            and len(evidence) <= _MOST_QUOTES
        )


class Proposals(Table):
    def add(self, proposal: Proposal) -> None:
        """It joins any that it may, so that a subject costs one article and one card."""
        for number, other in self.pending().items():
            if proposal.may_join(other):
                self.remove(number)
                evidence = tuple(dict((*other.evidence, *proposal.evidence)).items())
                summary = " ".join(dict.fromkeys([other.summary, proposal.summary]))
                proposal = replace(proposal, summary=summary, evidence=evidence)
        self._db.run(
            "INSERT INTO proposals (slug, summary, evidence, labels, article) VALUES (?, ?, ?, ?, ?)",
            *(proposal.slug, proposal.summary, json.dumps(proposal.evidence, ensure_ascii=False)),
            *(proposal.labels, proposal.article),
        )

    def pending(self) -> dict[int, Proposal]:
        """One that keeps failing goes last, so that it holds up no other."""
        return {
            row["id"]: Proposal(
                *(row["slug"], row["summary"], tuple(map(tuple, json.loads(row["evidence"])))),
                *(labels_of(row), row["article"]),
            )
            for row in self._db.rows("SELECT * FROM proposals ORDER BY tries, id")
        }

    def tried(self, number: int) -> None:
        self._db.run("UPDATE proposals SET tries = tries + 1 WHERE id = ?", number)

    def written(self, number: int, article: str) -> None:
        self._db.run("UPDATE proposals SET article = ? WHERE id = ?", article, number)

    def remove(self, number: int) -> None:
        self._db.run("DELETE FROM proposals WHERE id = ?", number)
