"""Small facts that outlive a process."""

from typing import TypeVar, cast

from neural_bridge.store.database import Table

_Value = TypeVar("_Value", int, float, str)


class Marks(Table):
    """Named values: how far a channel was read, what the owner was already told."""

    def get(self, key: str, default: _Value) -> _Value:
        value = self._db.value("SELECT value FROM marks WHERE key = ?", key)
        return default if value is None else cast(_Value, value)

    def set(self, key: str, value: float | str) -> bool:
        """Whether that changed it."""
        changed = self._db.run(
            "INSERT INTO marks VALUES (?, ?) "
            "ON CONFLICT (key) DO UPDATE SET value = excluded.value WHERE value != excluded.value",
            key,
            value,
        )
        return changed.rowcount > 0

    def forget(self, prefix: str) -> None:
        self._db.run("DELETE FROM marks WHERE instr(key, ?) = 1", prefix)


class ChildLedger(Table):
    """The running child processes, so that those which a crash orphans can be found."""

    def add(self, pid: int, started_at: float) -> None:
        self._db.run("INSERT OR REPLACE INTO children VALUES (?, ?)", pid, started_at)

    def remove(self, pid: int) -> None:
        self._db.run("DELETE FROM children WHERE pid = ?", pid)

    def all(self) -> dict[int, float]:
        return {row["pid"]: row["started_at"] for row in self._db.rows("SELECT * FROM children")}
