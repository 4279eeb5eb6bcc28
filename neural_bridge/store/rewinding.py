"""Makes a restored store safe to run. The world has gone on since the backup, and none of it may repeat."""

import time
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from neural_bridge.clock import next_time
from neural_bridge.config import Owner
from neural_bridge.errors import Fixable
from neural_bridge.home import Home, folded
from neural_bridge.model import OUTSIDE, PRIVATE, TO_OWNER, Labels, PostKind
from neural_bridge.store import mesh_file
from neural_bridge.store.database import Database, labels_of
from neural_bridge.store.health import ALERTED
from neural_bridge.store.outbox import Outbox
from neural_bridge.store.provenance import Provenance

_WHY = "Ended by a restore. It may have been done after the backup."
# Cards that belong to no conversation only change the home, which goes back with them.
_CARDS = (
    "state = 'approved' OR "
    f"(state = 'waiting' AND job NOT IN (SELECT id FROM jobs WHERE conversation = '{TO_OWNER.key}'))"
)
_ENDINGS = (
    "UPDATE actions SET ok = 0, "
    f"receipt = '{_WHY}' WHERE ok IS NULL AND job NOT IN (SELECT job FROM cards WHERE state = 'waiting')",
    "UPDATE outbox SET final = 1, delivered = 1, printed = 1 WHERE NOT (delivered AND printed)",
    "UPDATE errands SET settled = 1, handoff = ''",
    f"UPDATE visits SET status = 'rejected', answer = '{_WHY}' WHERE status IS NULL",
    "UPDATE transcripts SET session = NULL",
    # Discord's history is then read from the next start on, as in a new home.
    "DELETE FROM marks WHERE key = 'discord.beginning' OR key LIKE 'discord.read.%' "
    "OR key LIKE 'discord.archives.%'",
    f"DELETE FROM marks WHERE instr(key, '{ALERTED}') = 1",
    *(
        f"DELETE FROM {table}"
        for table in ("uploads", "grants", "allowances", "children", "mission_jobs", "mesh_outbox", "alarms")
    ),
)


def rewind(
    staged: Home, came_from: Path, present: Home, changed: Iterable[Path], owner: Owner, report: str
) -> str:
    """End all that was open in the `staged` home, and add to the report what that was."""
    with closing(Database(staged.database)) as database:
        database.check()
        with database.transaction():
            jobs = database.run("UPDATE jobs SET state = 'done', outcome = 'stopped' WHERE state != 'done'")
            cards = database.run(f"UPDATE cards SET state = 'rejected' WHERE {_CARDS}")
            ended = {"unfinished jobs": jobs.rowcount, "cards": cards.rowcount}
            ended["overdue scheduled tasks"] = _pass_over_tasks(database, owner)
            for sql in _ENDINGS:
                database.run(sql)
            _carry_labels(database, came_from, present, changed)
            if listed := ", ".join(f"{what} ({count})" for what, count in ended.items() if count):
                report += f" These will not run, since they may have already: {listed}."
            report += " What you sent on Discord since the backup is not read again."
            Outbox(database).announce(TO_OWNER, PostKind.REPLY, f"♻️ {report}")
    if (staged.root / mesh_file.NAME).exists():
        with closing(mesh_file.MeshFile(staged.root, "").db) as mesh:
            mesh.run("DELETE FROM handoffs WHERE result IS NULL")
    return report


def _pass_over_tasks(database: Database, owner: Owner) -> int:
    """A recurring one waits for its next time. A single one comes as a plain reminder."""
    overdue = database.rows(
        "SELECT id, cron FROM schedules WHERE is_task AND due_at <= ?", now := time.time()
    )
    for number, cron in overdue:
        if cron:
            database.run("UPDATE schedules SET due_at = ? WHERE id = ?", next_time(cron, now, owner), number)
        else:
            database.run("UPDATE schedules SET is_task = 0 WHERE id = ?", number)
    return len(overdue)


def _carry_labels(database: Database, came_from: Path, present: Home, changed: Iterable[Path]) -> None:
    """They go by path, and what agents have written outside the home since the backup is still there."""
    provenance, old, new = Provenance(database), folded(came_from), folded(present.root)
    for name, labels in provenance.marked_under(str(old)).items():
        provenance.label(str(new / Path(name).relative_to(old)), labels)
    database.run(
        "UPDATE messages SET media = ?2 || substr(media, length(?1) + 1) WHERE instr(media, ?1) = 1",
        *(f"{came_from}/", f"{present.root}/"),
    )
    for name, labels in _written(present, changed).items():
        provenance.label(name, labels)


def _written(home: Home, changed: Iterable[Path]) -> dict[str, Labels]:
    if not home.database.exists():
        return {}
    with suppress(Fixable), closing(Database(home.database)) as database:
        return {row["name"]: labels_of(row) for row in database.rows("SELECT * FROM written")}
    # With the store damaged, nothing tells who wrote what has changed since the backup.
    return {str(folded(path)): OUTSIDE | PRIVATE for path in changed}
