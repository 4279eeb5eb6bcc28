"""What each workflow has done so far, so that a restart resumes it without paying again."""

import json
from typing import Any

from neural_bridge.store.database import Table


class Steps(Table):
    def of(self, job_id: int) -> dict[str, Any]:
        rows = self._db.rows("SELECT name, result FROM steps WHERE job = ?", job_id)
        return {row["name"]: json.loads(row["result"]) for row in rows}

    def save(self, job_id: int, name: str, result: Any) -> None:
        self._db.run(
            "INSERT OR REPLACE INTO steps VALUES (?, ?, ?)",
            job_id,
            name,
            json.dumps(result, ensure_ascii=False),
        )
