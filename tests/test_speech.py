"""Speech, with real children, real notes and a real model. The hub is a stand-in on loopback."""

import asyncio
import hashlib
import io
import os
import re
import subprocess
import sys
from unittest import mock

import psutil
import pytest
from aiohttp import web

from neural_bridge import speech as package
from neural_bridge.children import Children
from neural_bridge.errors import Fixable, Retryable
from neural_bridge.speech import Speech
from neural_bridge.store import Store
from tests.speech import silence, voice_note

DOCTOR = "Please remind me to call the doctor tomorrow morning."
COMMIT = "a" * 40


class Hub:
    """Serves one model's folder as Systran/faster-whisper-tiny."""

    def __init__(self, folder):
        self.folder = folder
        self.requests = 0
        self.status = 200
        self.flowing = asyncio.Event()
        self.flowing.set()

    async def handle(self, request):
        self.requests += 1
        if self.status != 200:
            return web.Response(status=self.status)
        if "Systran/faster-whisper-tiny" not in request.path:
            return web.Response(status=404, headers={"X-Error-Code": "RepoNotFound"})
        files = {path.name: path for path in self.folder.iterdir() if path.is_file()}
        ids = {name: hashlib.sha1(name.encode()).hexdigest() for name in files}
        if "/tree/" in request.path:
            sizes = {name: path.stat().st_size for name, path in files.items()}
            return web.json_response(
                [{"type": "file", "path": n, "size": sizes[n], "oid": ids[n]} for n in files]
            )
        if request.path.startswith("/api/"):
            return web.json_response({"id": "Systran/faster-whisper-tiny", "sha": COMMIT})
        name = request.path.rpartition("/")[2]
        data = files[name].read_bytes()
        response = web.StreamResponse(headers={"X-Repo-Commit": COMMIT, "ETag": f'"{ids[name]}"'})
        response.content_length = len(data)
        await response.prepare(request)
        if request.method == "GET":
            await response.write(data[: len(data) // 2])
            await self.flowing.wait()
            await response.write(data[len(data) // 2 :])
        return response


class Desk:
    def __init__(self, folder, model):
        self.folder = folder
        self.hub = Hub(model)
        self.ledger = Store(folder / "state.db").children
        self.children = Children(self.ledger)
        self.opened = []
        self.lines = []
        self.reported = asyncio.Event()

    def speech(self, **settings):
        defaults = {"model": str(self.hub.folder), "language": None, "idle": 60, "say_command": ()}
        self.opened.append(Speech(self.children, self.folder, **defaults | settings))
        return self.opened[-1]

    def progress(self, line):
        self.lines.append(line)
        self.reported.set()

    async def hear(self, speech, audio):
        path = self.folder / hashlib.sha1(audio).hexdigest()
        path.write_bytes(audio)
        return (await speech.transcribe(path, self.progress)).lower()

    async def stalled_download(self, speech):
        self.hub.flowing.clear()
        hearing = asyncio.create_task(self.hear(speech, voice_note(DOCTOR)))
        await asyncio.wait_for(self.reported.wait(), 60)
        return hearing

    def pids(self):
        return list(self.ledger.all())


@pytest.fixture
async def desk(tmp_path, whisper):
    desk = Desk(tmp_path, whisper)
    runner = web.ServerRunner(web.Server(desk.hub.handle, handler_cancellation=True), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "HF_ENDPOINT": f"http://127.0.0.1:{runner.addresses[0][1]}",
        "DISCORD_TOKEN": "dummy",
    }
    with mock.patch.dict(os.environ, env, clear=True):
        yield desk
    for speech in desk.opened:
        await speech.close()
    await runner.cleanup()
    assert desk.pids() == []


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.02)


def test_importing_it_loads_nothing_heavy():
    code = "import sys, neural_bridge.speech; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], env={}, text=True).split())
    assert not loaded & {"av", "numpy", "faster_whisper", "ctranslate2", "huggingface_hub"}


async def test_one_child_hears_each_note_in_its_own_language(desk):
    (desk.folder / "av.py").write_text("raise SystemExit('a stray file was imported')")
    speech = desk.speech()
    spanish = voice_note(
        "Buenos días. Muchas gracias por la comida, mañana vamos a la casa de mi madre.", "es"
    )
    heard = await asyncio.gather(
        *(desk.hear(speech, n) for n in (voice_note(DOCTOR), voice_note(""), spanish))
    )
    assert "doctor" in heard[0]
    assert heard[1] == ""
    assert "gracias" in heard[2]
    [pid] = desk.pids()
    assert "DISCORD_TOKEN" not in psutil.Process(pid).environ()
    assert (desk.lines, desk.hub.requests) == ([], 0)


async def test_a_stopped_download_is_made_again_with_progress_and_then_needs_no_network(desk):
    speech = desk.speech(model="tiny", language="en", idle=0)
    hearing = await desk.stalled_download(speech)
    [pid] = desk.pids()
    hearing.cancel()
    await asyncio.wait([hearing])
    assert not psutil.pid_exists(pid)
    [partial] = desk.folder.rglob("*.incomplete")
    os.utime(partial, (0, 0))

    desk.lines.clear()
    desk.hub.flowing.set()
    assert await desk.hear(speech, voice_note("")) == ""
    percents = [int(re.fullmatch(r"Downloading the speech model, (\d+)%", line)[1]) for line in desk.lines]
    assert percents == sorted(percents)
    assert percents[0] < percents[-1] == 100
    assert not partial.exists()

    await until(lambda: not desk.pids())
    before = (desk.hub.requests, len(desk.lines))
    assert "doctor" in await desk.hear(speech, voice_note(DOCTOR))
    assert (desk.hub.requests, len(desk.lines)) == before


async def test_a_note_that_meets_a_child_on_its_way_out_goes_to_the_next(desk):
    speech = desk.speech()
    with pytest.raises(Fixable, match="not audio"):
        await desk.hear(speech, b"first")
    child = psutil.Process(desk.pids()[0])
    child.suspend()
    hearing = asyncio.create_task(desk.hear(speech, b"second"))
    await asyncio.sleep(0.05)
    child.kill()
    with pytest.raises(Fixable, match="not audio"):
        await hearing


async def test_a_child_that_dies_at_work_and_a_failed_download_are_retryable(desk):
    speech = desk.speech(model="tiny")
    hearing = await desk.stalled_download(speech)
    psutil.Process(desk.pids()[0]).kill()
    with pytest.raises(Retryable, match="stopped"):
        await hearing
    desk.hub.status = 403
    with pytest.raises(Retryable, match="Could not download"):
        await desk.hear(speech, voice_note(""))


async def test_a_busy_child_leaves_when_its_parent_is_killed(desk):
    os.mkfifo(desk.folder / "never")
    code = """
import asyncio, pathlib, unittest.mock
from neural_bridge.children import Children
from neural_bridge.speech import Speech
ledger = unittest.mock.Mock(add=lambda pid, _: print(pid, flush=True))
speech = Speech(Children(ledger), pathlib.Path(), model="tiny", language=None, idle=60, say_command=())
asyncio.run(speech.transcribe(pathlib.Path("never"), print))
"""
    with subprocess.Popen([sys.executable, "-c", code], cwd=desk.folder, stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        # This opens once the child is reading, and keeps it there.
        with (desk.folder / "never").open("wb"):
            parent.kill()

            def gone():
                try:
                    return child.status() == psutil.STATUS_ZOMBIE
                except psutil.NoSuchProcess:
                    return True

            await until(gone)


async def test_closing_ends_the_work_in_hand_and_starts_no_more(desk):
    speech = desk.speech()
    hearings = asyncio.gather(
        *(desk.hear(speech, voice_note(DOCTOR)) for _ in range(2)), return_exceptions=True
    )
    await asyncio.sleep(0)
    await speech.close()
    assert [type(outcome) for outcome in await hearings] == [Retryable, Retryable]
    assert desk.pids() == []


async def test_what_is_not_a_note_is_refused_before_any_download(desk):
    speech = desk.speech(model="tiny")
    (desk.folder / "private.wav").write_bytes(silence(1))
    for audio in (
        b"",
        b"Dear Sir,\n" * 99,
        voice_note(DOCTOR)[:60],
        b"ffconcat version 1.0\nfile private.wav\n",
    ):
        with pytest.raises(Fixable, match="not audio"):
            await desk.hear(speech, audio)
    with pytest.raises(Fixable, match="longer than 30 minutes"):
        await desk.hear(speech, silence(31 * 60, rate=1000))
    with pytest.raises(Fixable, match="gone"):
        await speech.transcribe(desk.folder / "absent.ogg", print)
    assert desk.hub.requests == 0


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"model": "enormous"}, "neither a speech model's name nor a folder"),
        ({"model": "~"}, "lacks model.bin"),
        ({"model": "nobody/nothing"}, "no speech model `nobody/nothing`"),
        ({"language": "english"}, "language code `english`.* en, es"),
    ],
)
async def test_a_wrong_setting_is_named(desk, settings, words):
    with pytest.raises(Fixable, match=words):
        await desk.hear(desk.speech(**settings), voice_note(""))


async def test_without_the_extra_the_owner_is_told_to_install_it(desk, monkeypatch):
    monkeypatch.setitem(sys.modules, "faster_whisper", None)
    with pytest.raises(Fixable, match="`voice` extra"):
        await desk.hear(desk.speech(), b"")


async def test_what_is_spoken_is_a_voice_note_that_can_be_heard(desk):
    import av

    speech = desk.speech(say_command=["espeak-ng", "--stdout"], language="en")
    note = await speech.speak(f"--help. {DOCTOR}")
    with av.open(io.BytesIO(note)) as container:
        [stream] = container.streams
        assert (container.format.name, stream.codec_context.name, stream.channels) == ("ogg", "opus", 1)
    assert "doctor" in await desk.hear(speech, note)


@pytest.mark.parametrize("argument", ["-w{out}", "-w{out}.aiff"])
async def test_the_command_may_write_a_file_and_needs_no_model(desk, argument):
    speech = desk.speech(say_command=["espeak-ng", argument], model="enormous")
    assert (await speech.speak("Hello")).startswith(b"OggS")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ([], "No command is set"),
        (["no-such-voice"], "Cannot run `no-such-voice`"),
        (["sh", "-c", "echo Out of voices >&2; exit 3"], "Out of voices"),
        (["true"], "made no audio"),
        (["true", "{out}"], "made no audio"),
        (["cat"], "what `cat` wrote"),
        (["sleep", "60"], "did not finish"),
    ],
)
async def test_a_command_that_does_not_speak_is_named(desk, monkeypatch, command, words):
    if "sleep" in command:
        monkeypatch.setattr(package, "_SAY_SECONDS", 0.1)
    with pytest.raises(Fixable, match=words):
        await desk.speech(say_command=command).speak("Hello")
