"""One home's column of the table."""

import re
import sys
from collections.abc import Awaitable, Callable, Sequence
from statistics import median

from tests.world import Running

Seconds = float | Sequence[float]


class Figures:
    def __init__(self, runs: int, only: str) -> None:
        self.runs = runs
        self.cells: dict[str, str] = {}
        self.daemon: Running | None = None
        """While there is one, its stalls are put down to the row that is being timed."""
        self.stalls: list[tuple[float, str]] = []
        self._only = only

    def wants(self, name: str) -> bool:
        return bool(re.search(self._only, name))

    def note(self, name: str, cell: str) -> None:
        self.cells[name] = cell
        print(f"  {name}: {cell}", file=sys.stderr)

    def add(self, name: str, seconds: Seconds) -> None:
        each = [1000 * one for one in (seconds if isinstance(seconds, Sequence) else [seconds])]
        self.note(name, " / ".join(f"{ms:.1f}" if ms < 1 else f"{ms:,.0f}" for ms in each))

    async def time(self, name: str, measure: Callable[[], Awaitable[Seconds]], runs: int = 0) -> None:
        """The median of each figure that it returns. What takes over two seconds is run once."""
        if not self.wants(name):
            return
        rows, logged = [], len(self.daemon.err) if self.daemon else 0
        while len(rows) < (runs or self.runs) and not (rows and max(rows[0]) > 2):
            seconds = await measure()
            rows.append(seconds if isinstance(seconds, Sequence) else [seconds])
        self.add(name, [median(column) for column in zip(*rows, strict=True)])
        for took, what in re.findall(
            r"^stall (\S+) (.*)", self.daemon.err[logged:] if self.daemon else "", re.M
        ):
            self.stalls.append((float(took), f"{what}, during {name}"))


def table(columns: dict[str, Figures]) -> str:
    names = next(iter(columns.values())).cells
    rows = [["", *columns], *([name, *(each.cells[name] for each in columns.values())] for name in names)]
    lines = [f"| {' | '.join(row)} |".replace("|  |", "| |") for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])
