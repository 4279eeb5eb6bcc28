"""Where each agent's transcript in each conversation stands. The `claude` CLI keeps the text itself."""

from collections.abc import Collection
from dataclasses import astuple, dataclass

from neural_bridge.model import CLEAN, Conversation, Job, Labels
from neural_bridge.model.turn import Checkpoint
from neural_bridge.store.database import Table, labels_of


@dataclass(frozen=True, slots=True)
class Transcript:
    checkpoint: Checkpoint | None = None
    seen: int = 0
    """The seq of the last message that it has been given."""
    labels: Labels = CLEAN
    used_at: float = 0
    exposure: str = ""
    """Changes whenever outside material reaches it."""
    holds: frozenset[str] = frozenset()
    """The keys of the log entries and recalled lines in it, which recall need not repeat."""


class Transcripts(Table):
    def of(self, conversation: Conversation, agent: str) -> Transcript:
        sql = "SELECT * FROM transcripts WHERE conversation = ? AND agent = ?"
        row = self._db.row(sql, conversation, agent)
        if row is None:
            return Transcript()
        checkpoint = Checkpoint(row["session"], row["message"], row["tokens"]) if row["session"] else None
        return Transcript(
            checkpoint,
            row["seen"],
            labels_of(row),
            row["used_at"],
            row["exposure"],
            frozenset(row["holds"].split()),
        )

    def save(self, job: Job, transcript: Transcript) -> None:
        self._db.run(
            "INSERT OR REPLACE INTO transcripts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(job.conversation, job.agent),
            *(astuple(transcript.checkpoint) if transcript.checkpoint else (None, None, None)),
            *(transcript.seen, transcript.labels, transcript.used_at, transcript.exposure),
            " ".join(transcript.holds),
        )

    def hold_too(self, key: str, *, beside: tuple[str, str]) -> None:
        """A transcript that holds the first and the last of some entries needs no summary of them."""
        sql = "UPDATE transcripts SET holds = holds || ' ' || ? WHERE instr(holds, ?) AND instr(holds, ?)"
        self._db.run(sql, key, *beside)

    def drop(self, sessions: Collection[str]) -> None:
        """Their next turns start afresh, from a summary."""
        sql = "UPDATE transcripts SET session = NULL WHERE session = ?"
        self._db.run_each(sql, [(session,) for session in sessions])
