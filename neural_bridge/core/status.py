"""`status` and `usage`: the facts as data, and the same facts in words."""

import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from neural_bridge.config import Settings
from neural_bridge.core.parking import Parking
from neural_bridge.markdown import literal
from neural_bridge.model import CardState, Job, JobState
from neural_bridge.store import Store
from neural_bridge.store.health import Kind

_Report = dict[str, Any]


class Status:
    def __init__(self, store: Store, settings: Settings, daemon_is_up: Callable[[], bool]) -> None:
        self._store = store
        self._owner = settings.owner
        self._parking = Parking(store, settings)
        self._daemon_is_up = daemon_is_up

    def now(self) -> _Report:
        up, conditions, jobs = self._daemon_is_up(), self._store.conditions.all(), self._store.jobs.open()
        waiting = [_name(job) for job in jobs if job.state is JobState.QUEUED]
        parked = self._parking.remaining() > 0
        return {
            "daemon": "running" if up else "stopped",
            "bots": [
                {
                    "name": each.name,
                    "state": each.state if up else "stopped",
                    "detail": each.detail if up else "",
                }
                for each in conditions
                if each.kind == Kind.BOT
            ],
            "running": [_name(job) for job in jobs if job.state is not JobState.QUEUED],
            "queued": [] if parked else waiting,
            "parked": waiting if parked else [],
            "limit_resets_at": self._when(self._parking.resets_at()),
            "posts_waiting": sum(
                post.conversation.transport != "terminal" for post in self._store.outbox.waiting()
            ),
            "cards_waiting": len(self._store.cards.having(CardState.WAITING)),
            "background": [
                {"name": each.name, "state": each.state, "detail": each.detail}
                | {"last_success": self._when(each.succeeded_at), "last_failure": self._when(each.failed_at)}
                for each in conditions
                if each.kind == Kind.TASK
            ],
            "advice": [each.detail for each in conditions if each.kind == Kind.ADVICE and each.detail],
        }

    def usage(self, days: int = 7) -> _Report:
        today = self._owner.local(time.time()).replace(hour=0, minute=0, second=0, microsecond=0)
        starts = [today - timedelta(days=back) for back in range(days)]
        rows = [
            {"day": start.date().isoformat(), **row}
            for start in starts
            for row in self._store.usage.by_agent(start.timestamp(), (start + timedelta(days=1)).timestamp())
        ]
        return {"days": days, "usage": rows, "limit_resets_at": self._when(self._parking.resets_at())}

    def _when(self, moment: float | None) -> str | None:
        return self._owner.local(moment).isoformat(timespec="seconds") if moment else None


def _name(job: Job) -> str:
    return f"/{job.workflow}" if job.workflow else job.agent


def _short(moment: str) -> str:
    return moment[:16].replace("T", " ")


def _limit(report: _Report) -> list[str]:
    resets_at = report["limit_resets_at"]
    return [f"⏳ The usage limit resets at {_short(resets_at)}."] if resets_at else []


def describe(report: _Report) -> str:
    lines = [f"The daemon is {report['daemon']}."]
    connected: dict[str, list[str]] = {}
    for bot in report["bots"]:
        platform, _, agent = bot["name"].partition(" ")
        if bot["state"] == "connected":
            connected.setdefault(platform, []).append(agent)
        elif bot["state"] != "stopped":
            lines.append(f"⚠️ {bot['name']} is {bot['state']}. {bot['detail']}".strip())
    lines += [f"✅ Connected to {platform}: {', '.join(agents)}" for platform, agents in connected.items()]
    work = [
        f"{kind.title()}: {', '.join(report[kind])}"
        for kind in ("running", "queued", "parked")
        if report[kind]
    ]
    lines += [*(work or ["No work is running or waiting."]), *_limit(report)]
    if report["posts_waiting"]:
        lines.append(f"📤 Posts not yet delivered: {report['posts_waiting']}")
    if report["cards_waiting"]:
        lines.append(f"🔐 Cards waiting: {report['cards_waiting']}. See /inbox.")
    worked: dict[str, list[str]] = {}
    for task in report["background"]:
        if task["state"] == "ok":
            worked.setdefault(task["last_success"][:10], []).append(task["name"])
        else:
            lines.append(
                f"❌ {task['name']}: failed {_short(task['last_failure'])}. {literal(task['detail'])}"
            )
    lines += [f"✅ Last worked on {day}: {', '.join(worked[day])}" for day in sorted(worked, reverse=True)]
    return "\n".join([*lines, *(f"💡 {cure}" for cure in report["advice"])])


def describe_usage(report: _Report) -> str:
    lines, day = [], None
    for row in report["usage"]:
        if row["day"] != day:
            lines.append(f"\n{(day := row['day'])}")
        turns = f"{row['turns']} turn{'s' * (row['turns'] != 1)}"
        tokens = "{input_tokens:,} tokens in, {cached_tokens:,} cached, {output_tokens:,} out".format(**row)
        lines.append(f"- {row['agent']}: {turns}, {tokens}")
    return "\n".join([*_limit(report), *(lines or [f"No turns in the last {report['days']} days."])]).strip()
