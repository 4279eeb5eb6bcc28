"""Where things came from: the labels of what agents wrote, and the URLs that no model composed."""

import hashlib
from collections.abc import Iterable

from neural_bridge.model import CLEAN, Labels
from neural_bridge.store.database import Table, labels_of


def _digest(url: str) -> bytes:
    from neural_bridge.web import canonical  # It loads asyncio, for which the plugin's hook has no time.

    return hashlib.sha256(canonical(url).encode(errors="replace")).digest()[:16]


class Provenance(Table):
    def labels(self, name: str) -> Labels | None:
        """Of a file's path, a file's digest or a GitHub URL. None if no agent wrote it."""
        row = self._db.row("SELECT labels FROM written WHERE name = ?", name)
        return labels_of(row) if row else None

    def label(self, name: str, labels: Labels) -> None:
        """Labels only ever get worse."""
        with self._db.transaction():
            labels |= self.labels(name) or CLEAN
            self._db.run("INSERT OR REPLACE INTO written VALUES (?, ?)", name, labels)

    def marked_under(self, folder: str) -> dict[str, Labels]:
        """The files below a folder that are not clean."""
        # "0" is the character after "/".
        sql = "SELECT * FROM written WHERE name > ?1 || '/' AND name < ?1 || '0' AND labels != ?2"
        return {row["name"]: labels_of(row) for row in self._db.rows(sql, folder, CLEAN)}

    def of_action(self, key: str) -> Labels | None:
        row = self._db.row("SELECT labels FROM actions a JOIN jobs j ON j.id = a.job WHERE a.key = ?", key)
        # Pruning leaves them there.
        return labels_of(row) if row else self.labels(f"action {key}")

    def vouch(self, urls: Iterable[str]) -> None:
        """These stood word for word in text that no model wrote."""
        self._db.run_each("INSERT OR REPLACE INTO urls VALUES (?, NULL)", [(_digest(url),) for url in urls])

    def claim(self, urls: Iterable[str], page: str) -> None:
        """A model says that these are on that page."""
        self._db.run_each(
            "INSERT INTO urls VALUES (?, ?) "
            "ON CONFLICT DO UPDATE SET page = excluded.page WHERE page NOT NULL",
            [(_digest(url), page) for url in urls],
        )

    def vouched(self, url: str) -> bool:
        return bool(self._db.value("SELECT page IS NULL FROM urls WHERE digest = ?", _digest(url)))

    def claimed_on(self, url: str) -> str | None:
        page: str | None = self._db.value("SELECT page FROM urls WHERE digest = ?", _digest(url))
        return page
