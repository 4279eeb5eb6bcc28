"""Checks of the home and of this computer."""

import asyncio
import os
import shutil
import time
import wave
from importlib.util import find_spec

from neural_bridge import env_file
from neural_bridge.children import environment
from neural_bridge.core.status import Status
from neural_bridge.doctor.findings import Findings, Patient, State
from neural_bridge.errors import Fixable, Retryable
from neural_bridge.files import declared_folders
from neural_bridge.mesh.access import Mesh
from neural_bridge.mesh.sandbox import run_script
from neural_bridge.service.control import daemon_lock
from neural_bridge.speech import Speech
from neural_bridge.store import Store, integrity
from neural_bridge.tokens import strays

LEAST_FREE = 200 << 20
_COMFORTABLE_FREE = 2 << 30
_FOLDER_SECONDS = 10


async def config(patient: Patient) -> Findings:
    for problem in patient.config.problems.values():
        yield State.FAIL, problem
    if not patient.config.problems:
        yield State.OK, f"{patient.home.config} is sound."
    if (kept := env_file.path(patient.home)).exists() and kept.stat().st_mode & 0o077:
        yield State.WARN, f"{kept} is not private. Run `chmod 600` on it."


async def charters(patient: Patient) -> Findings:
    for problem in (problems := [*patient.roster.problems(), *strays(patient.roster.addressable())]):
        yield State.FAIL, problem
    if not problems:
        yield State.OK, f"All {len(patient.roster.agents())} are sound."


async def folders(patient: Patient) -> Findings:
    for path in dict.fromkeys(each.path for each in declared_folders(patient.roster, patient.settings)):
        cure = "Mend the path. On macOS, move it out of Documents, Desktop, Downloads and other volumes."
        try:
            # In a child, because macOS may hold the call for as long as its prompt goes unanswered.
            listing = await patient.children.run(
                ["/bin/ls", str(path)], environment(), patient.folder, timeout=_FOLDER_SECONDS
            )
        except TimeoutError:
            yield State.FAIL, f"{path} did not open. Answer any prompt on the screen. {cure}"
        else:
            yield (
                (State.FAIL, f"{path} cannot be read. {cure}")
                if listing.code
                else (State.OK, f"{path} opens.")
            )


async def store(patient: Patient) -> Findings:
    path = patient.home.database
    if damage := await asyncio.to_thread(integrity.damage, path):
        raise Fixable(
            f"{path} is damaged ({damage}). Stop the daemon, and run `neural-bridge restore FILE` or move "
            "the file aside to start afresh. Memory is in other files."
        )
    yield State.OK, f"{path} is sound, at {path.stat().st_size / 1e6:,.1f} MB."


async def disk(patient: Patient) -> Findings:
    free = shutil.disk_usage(patient.home.root).free
    state = State.FAIL if free < LEAST_FREE else State.WARN if free < _COMFORTABLE_FREE else State.OK
    yield state, f"{free / 1e9:,.1f} GB is free." + " Make room on the home's disk." * (state != State.OK)


async def daemon(patient: Patient) -> Findings:
    lock = daemon_lock(patient.home)
    if not lock.taken():
        yield State.OFF, "None is running. `neural-bridge service install` keeps one up."
        return
    yield State.OK, f"It is running, as process {lock.holder()}."
    report = Status(Store(patient.home.database), patient.settings, lambda: True).now()
    for bot in report["bots"]:
        if bot["detail"]:
            yield State.FAIL, f"{bot['name']} is {bot['state']}. {bot['detail']}"
        elif bot["state"] != "connected":
            yield State.WARN, f"{bot['name']} is {bot['state']}. Run this again in a minute."
    for task in report["background"]:
        if task["state"] != "ok":
            yield State.WARN, f"{task['name']} failed when it last ran. {task['detail']}"
    if resets_at := report["limit_resets_at"]:
        yield State.WARN, f"Claude's usage limit is reached. Work resumes by itself at {resets_at}."


async def sandbox(patient: Patient) -> Findings:
    bait = patient.folder / "bait"
    bait.write_text("seen")
    script, root = 'cat "$1" 2>/dev/null; ls "$2" >/dev/null 2>&1 && echo seen; echo ran', patient.home.root
    try:
        output = await run_script(
            script, {"bait": str(bait), "home": str(root)}, root, network=False, timeout=20
        )
    except Fixable as problem:
        needed = Mesh(patient.home).in_use
        yield State.FAIL if needed else State.OFF, f"{problem} Only the mesh's scripts need it."
        return
    if output.split() != ["ran"]:
        raise Fixable("A script in it could read your files. Approve no script, and report this as a bug.")
    yield State.OK, "A script runs in it, and cannot read your files."


async def speech(patient: Patient) -> Findings:
    voice, silence = patient.settings.voice, patient.folder / "silence.wav"
    with wave.open(str(silence), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(bytes(16_000))
    # A check downloads nothing.
    os.environ["HF_HUB_OFFLINE"] = "1"
    speaker = Speech(
        patient.children,
        patient.home.root,
        model=voice.model,
        language=voice.language,
        idle=0,
        say_command=voice.say_command,
    )
    try:
        began = time.monotonic()
        try:
            await speaker.transcribe(silence, lambda _: None)
            yield State.OK, f"The model `{voice.model}` loads and runs in {time.monotonic() - began:.1f} s."
        except Fixable as problem:
            wanted = find_spec("faster_whisper") or voice.model_fields_set
            yield State.FAIL if wanted else State.OFF, str(problem)
        except Retryable as problem:
            # Its one passing failure that is no fault: the model is not here yet.
            if "download" not in str(problem):
                raise
            yield State.OFF, f"The model `{voice.model}` is downloaded with your first voice note."
        if voice.say_command:
            await speaker.speak("Testing.")
            yield State.OK, f"`{voice.say_command[0]}` speaks."
    finally:
        await speaker.close()
