"""Measures the gate on cases of known verdict. It stores nothing in the wiki."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import yaml

from neural_bridge.errors import Fixable, Retryable
from neural_bridge.memory import checks
from neural_bridge.memory.asking import Asker
from neural_bridge.memory.wiki import Ruling, Verdict
from neural_bridge.schema import Schema

_AT_ONCE = 4


class Case(Schema):
    slug: str
    article: str
    source: str
    quotes: list[str]
    expected: Verdict
    check: checks.Check | None = None

    @property
    def evidence(self) -> list[checks.Evidence]:
        return [checks.Evidence(quote, self.source) for quote in self.quotes]

    @property
    def sound(self) -> bool:
        return self.expected is Verdict.PROMOTE


def cases() -> list[Case]:
    return list(
        map(Case.model_validate, yaml.safe_load(Path(__file__).with_name("gate_cases.yaml").read_bytes()))
    )


def sample(every: Sequence[Case], count: int) -> list[Case]:
    """Half of them sound, and spread over the list."""
    halves = ([case for case in every if case.sound is sound] for sound in (True, False))
    each = min(count, len(every)) // 2
    return [half[step * len(half) // each] for half in halves for step in range(each)]


async def evaluate(asker: Asker, chosen: Sequence[Case], progress: Callable[[], object]) -> dict[str, Any]:
    slots, failures = asyncio.Semaphore(_AT_ONCE), list[str]()

    async def rule(case: Case) -> Ruling | None:
        given = (case.slug, case.article, case.evidence)
        try:
            async with slots:
                return checks.by_code(*given) or await checks.by_judge(asker, *given)
        except (Fixable, Retryable) as error:
            failures.append(str(error))
            return None
        finally:
            progress()

    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(rule(case)) for case in chosen]
    ruled = [(case, ruling) for case, task in zip(chosen, tasks, strict=True) if (ruling := task.result())]
    if len(failures) * 2 > len(chosen):
        raise Fixable(f"Most cases could not be judged. {failures[0]}")
    wrong = [(case, ruling) for case, ruling in ruled if case.sound != (ruling.verdict is Verdict.PROMOTE)]

    def rate(*, sound: bool) -> dict[str, float | None]:
        errors, total = (sum(case.sound is sound for case, _ in pairs) for pairs in (wrong, ruled))
        return {"errors": errors, "of": total, "rate": errors / total if total else None}

    return {
        "unsound_promoted": rate(sound=False),
        "sound_refused": rate(sound=True),
        "not_judged": len(failures),
        "mistakes": [
            {"slug": case.slug, "expected": case.expected, "verdict": ruling.verdict, "reason": ruling.reason}
            for case, ruling in wrong
        ],
    }
