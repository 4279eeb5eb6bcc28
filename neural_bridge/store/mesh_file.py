"""mesh.db: what this hub knows of the mesh. It is apart from state.db, since any script may open it."""

import json
import threading
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from neural_bridge.store.database import Database

NAME = "mesh.db"
_MIGRATIONS = sorted((Path(__file__).parent / "mesh_migrations").glob("*.sql"))


class Approval(NamedTuple):
    content_hash: str
    network: bool = False
    writes: bool = False


class Known(NamedTuple):
    capability: str
    signed: bool
    uses: int
    approval: Approval | None


class MeshFile(threading.local):
    """Each thread gets its own connection, since a script may listen in one and write in another."""

    def __init__(self, folder: Path, mesh: str) -> None:
        self.mesh = mesh
        self.db = Database(folder / NAME, _MIGRATIONS)

    def fact(self, key: str) -> str:
        return self.db.value("SELECT value FROM facts WHERE key = ?", key) or ""

    def set_fact(self, key: str, value: str, *, unless_set: bool = False) -> None:
        self.db.run(f"INSERT OR {'IGNORE' if unless_set else 'REPLACE'} INTO facts VALUES (?, ?)", key, value)

    def count_skipped(self, reason: str) -> None:
        self.db.run("INSERT INTO skipped VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1", reason)

    def skipped(self) -> dict[str, int]:
        return {row["reason"]: row["count"] for row in self.db.rows("SELECT * FROM skipped")}

    def know(self, id: str, capability: str | None, *, signed: bool, version: int, at: float) -> bool:
        """Unless a newer one was seen, by both version and time: clocks differ, and Redis may be emptied."""
        key = (self.mesh, id)
        newest = self.db.row("SELECT version, signed_at FROM known WHERE mesh = ? AND id = ?", *key)
        if at and newest and version <= newest["version"] and at < newest["signed_at"]:
            return False
        self.db.run(
            "INSERT INTO known (mesh, id, capability, signed) VALUES (?1, ?2, ?3, ?4) "
            "ON CONFLICT DO UPDATE SET capability = ?3, signed = ?4",
            *(*key, capability, signed),
        )
        if signed:
            sql = "UPDATE known SET version = ?, signed_at = ? WHERE mesh = ? AND id = ?"
            self.db.run(sql, version, at, *key)
        return True

    def forget(self, id: str) -> None:
        self.db.run("UPDATE known SET capability = NULL WHERE mesh = ? AND id = ?", self.mesh, id)

    def keep_only(self, ids: Collection[str], uses: Mapping[str, int]) -> None:
        self.db.run(
            "UPDATE known SET capability = NULL "
            "WHERE mesh = ? AND id NOT IN (SELECT value FROM json_each(?))",
            *(self.mesh, json.dumps(list(ids))),
        )
        rows = [(count, self.mesh, id) for id, count in uses.items()]
        self.db.run_each("UPDATE known SET uses = ? WHERE mesh = ? AND id = ?", rows)

    def known(self, id: str | None = None) -> list[Known]:
        rows = self.db.rows(
            "SELECT capability, signed, uses + coalesce(count, 0), content_hash, network, writes FROM known "
            "LEFT JOIN approvals USING (id) LEFT JOIN sequences ON ids = json_array(id) WHERE mesh = ?2 "
            f"AND capability IS NOT NULL AND {'?1 IS NULL' if id is None else 'id = ?1'} ORDER BY id",
            *(id, self.mesh),
        )
        return [
            Known(text, bool(signed), uses, digest and Approval(digest, bool(network), bool(writes)))
            for text, signed, uses, digest, network, writes in rows
        ]

    def approve(self, id: str, approval: Approval) -> None:
        self.db.run("INSERT OR REPLACE INTO approvals VALUES (?, ?, ?, ?)", id, *approval)

    def revoke(self, id: str) -> bool:
        return self.db.run("DELETE FROM approvals WHERE id = ?", id).rowcount > 0

    def add_use(self, id: str, setting: str, within: float) -> list[str]:
        """Returns what was used in that setting in the last `within` seconds, ending with this."""
        self.db.run("DELETE FROM recent_uses WHERE at < ?", time.time() - within)
        self.db.run("INSERT INTO recent_uses VALUES (NULL, ?, ?, ?)", id, setting, time.time())
        rows = self.db.rows("SELECT id FROM recent_uses WHERE setting = ? ORDER BY seq DESC LIMIT 9", setting)
        return [row["id"] for row in reversed(rows)]

    def count(self, sequences: Iterable[Sequence[str]]) -> None:
        self.db.run_each(
            "INSERT INTO sequences (ids, count) VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1",
            [(_spelt(ids),) for ids in sequences],
        )

    def counts(self) -> dict[str, int]:
        rows = self.db.rows("SELECT ids, count FROM sequences WHERE json_array_length(ids) = 1")
        return {json.loads(row["ids"])[0]: row["count"] for row in rows}

    def unannounced(self, least: int) -> list[tuple[list[str], int]]:
        """The sequences that have recurred `least` times, and again each time that their count doubles."""
        rows = self.db.rows(
            "SELECT ids, count FROM sequences WHERE count >= max(?, announced * 2) "
            "AND json_array_length(ids) > 1",
            least,
        )
        return [(json.loads(row["ids"]), row["count"]) for row in rows]

    def mark_announced(self, ids: Sequence[str], count: int) -> None:
        self.db.run("UPDATE sequences SET announced = ? WHERE ids = ?", count, _spelt(ids))


def _spelt(ids: Sequence[str]) -> str:
    """As SQLite's json_array spells it."""
    return json.dumps(list(ids), ensure_ascii=False, separators=(",", ":"))
