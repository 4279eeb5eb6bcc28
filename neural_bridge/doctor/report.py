"""Runs the checks side by side. With a service installed they run inside it, since a shell proves little."""

import asyncio
import json
import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from neural_bridge import env_file
from neural_bridge.actions import ACTIONS
from neural_bridge.agents import Roster
from neural_bridge.children import Children
from neural_bridge.config import Config
from neural_bridge.doctor import bots, claude, machine, tools
from neural_bridge.doctor.findings import Check, Finding, Patient, State
from neural_bridge.errors import Fixable, Retryable
from neural_bridge.home import Home
from neural_bridge.markdown import literal, printable
from neural_bridge.redaction import redact
from neural_bridge.service import control
from neural_bridge.service.manager import Manager
from neural_bridge.store import Store

CHECK_SECONDS = 60.0
_LIVE_SECONDS = 160
_MARKS = {State.OK: "✅", State.OFF: "⚪", State.WARN: "🟡", State.FAIL: "❌"}

_Row = dict[str, str]


def examine(*, live: bool, here: bool) -> dict[str, Any]:
    rows: list[_Row] = []
    where = os.environ.get("NB_SERVICE") or "shell"
    try:
        home = Home.open()
        with tempfile.TemporaryDirectory(prefix="neural-bridge-") as name:
            inside = None
            if not here and (manager := control.installed(home)):
                try:
                    rows += [_row("Service", *finding) for finding in _service(manager)]
                    inside, where = _inside(manager, Path(name), live), manager.kind
                except Fixable as problem:
                    rows.append(_row("Service", State.FAIL, f"No check could run inside it. {problem}"))
            rows += inside or asyncio.run(_here(home, Path(name), live))
    except Fixable as problem:
        rows.append(_row("Home", State.FAIL, str(problem)))
    except OSError as error:
        rows.append(_row("Disk", State.FAIL, f"Nothing can be written: {error.strerror}. Make room."))
    return {"ok": all(row["state"] != State.FAIL for row in rows), "environment": where, "checks": rows}


def describe(report: dict[str, Any]) -> str:
    rows = report["checks"]
    width = max(len(row["name"]) for row in rows)
    lines = [
        f"{_MARKS[row['state']]} {row['name']:<{width}}  "
        + row["detail"].replace("\n", "\n" + " " * (width + 5))
        for row in rows
    ]
    failures, warnings = (sum(row["state"] == state for row in rows) for state in (State.FAIL, State.WARN))
    where = "in this shell" if report["environment"] == "shell" else f"inside {report['environment']}"
    return "\n".join([*lines, "", f"Checked {where}. Failures: {failures}. Warnings: {warnings}."])


def _row(name: str, state: State, detail: str) -> _Row:
    return {"name": name, "state": state, "detail": redact(printable(detail))}


def _service(manager: Manager) -> Iterator[Finding]:
    home, reinstall = manager.home, "Run `neural-bridge service install`."
    if not manager.loaded() or not control.daemon_lock(home).taken():
        words = control.last_words(home).rpartition("\n")[2]
        said = f" Its last words: {literal(words)}" if words else ""
        yield State.FAIL, f"It is installed, but not running. Run `neural-bridge service restart`.{said}"
    else:
        yield State.OK, f"{manager.kind} runs {manager.name}."
    for caution in manager.cautions():
        yield State.WARN, caution
    try:
        names = ", ".join(control.unshared(home, Config.load(home.config).settings))
    except Fixable:
        # The checks inside report it.
        return
    if names:
        yield State.WARN, f"This shell has values that the service lacks, for {names}. {reinstall}"


def _inside(manager: Manager, folder: Path, live: bool) -> list[_Row]:
    out, errors = folder / "report.json", folder / "errors.log"
    arguments = ["doctor", "--here", "--json", *["--live"] * live]
    # Reading the keyring, for each platform, comes before the checks.
    manager.run_once(arguments, out, errors, 2 * CHECK_SECONDS + 15 + _LIVE_SECONDS * live)
    try:
        rows: list[_Row] = json.loads(out.read_bytes())["checks"]
    except (OSError, ValueError) as error:
        words = errors.read_text(errors="replace").strip().rpartition("\n")[2] if errors.exists() else ""
        raise Fixable(
            f"Its program failed: {literal(words) or 'it may have been moved.'} "
            "Run `neural-bridge service install`."
        ) from error
    return rows


async def _here(home: Home, folder: Path, live: bool) -> list[_Row]:
    try:
        env_file.load(home)
        config = Config.load(home.config)
    except Fixable as problem:
        # With defaults in its place, the other checks would be of some other team.
        return [_row("Config", State.FAIL, f"{problem}\nThe other checks wait for this.")]
    store = Store(folder / "scratch.db")
    roster = Roster(home.agents, config, actions=ACTIONS)
    patient = Patient(home, config, roster, folder, store, Children(store.children))
    checks: dict[str, Check] = {
        "Config": partial(machine.config, patient),
        "Charters": partial(machine.charters, patient),
        "Folders": partial(machine.folders, patient),
        "Claude": partial(claude.account, patient),
        **await bots.checks(patient),
        **tools.checks(patient),
        "Sandbox": partial(machine.sandbox, patient),
        "Speech": partial(machine.speech, patient),
        "Store": partial(machine.store, patient),
        "Disk": partial(machine.disk, patient),
        "Daemon": partial(machine.daemon, patient),
    }
    found = await asyncio.gather(*(_run(name, check, CHECK_SECONDS) for name, check in checks.items()))
    # Alone, so that its timing is its own.
    found += [await _run("Live turn", partial(claude.live, patient), _LIVE_SECONDS)] if live else []
    return [row for rows in found for row in rows]


async def _run(name: str, check: Check, seconds: float) -> list[_Row]:
    rows = []
    try:
        async with asyncio.timeout(seconds):
            async for finding in check():
                rows.append(_row(name, *finding))
    except (Fixable, Retryable) as problem:
        rows.append(_row(name, State.FAIL, str(problem)))
    except TimeoutError:
        rows.append(_row(name, State.FAIL, "It did not answer in time. Check the connection, and try again."))
    except Exception as error:  # noqa: BLE001 (one check's surprise must not cost the owner all the others)
        rows.append(_row(name, State.FAIL, f"The check itself failed: {literal(repr(error))} Report this."))
    return rows
