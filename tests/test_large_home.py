"""What keeps a large home quick: hearing of edits, reading it apart, and the store's seal."""

import asyncio
import errno
import json
import os
import shutil
import sqlite3
import threading
import time
from contextlib import closing
from functools import partial

import psutil
import pytest
from watchdog.events import FileCreatedEvent

from neural_bridge import redaction
from neural_bridge.children import Children
from neural_bridge.errors import Fixable
from neural_bridge.files import Files
from neural_bridge.home import Home
from neural_bridge.memory import capture, daily_log
from neural_bridge.memory.apart import apart
from neural_bridge.memory.recall import indexing, search, search_team, service, sources, watching
from neural_bridge.memory.vault import index_page
from neural_bridge.model import OUTSIDE
from neural_bridge.store import Store, integrity, scrubbing
from neural_bridge.store.database import Database
from neural_bridge.store.failures import Damaged
from neural_bridge.store.recall import Index
from tests import recalling
from tests.recalling import write
from tests.world import until

memory = recalling.memory


@pytest.fixture
async def scans(memory, monkeypatch):
    """Any home counts as large, and no look at every file falls due by the clock."""
    made, scan = [], sources.Rules.scan
    monkeypatch.setattr(sources.Rules, "scan", lambda *given: (scan(*given), made.append(1))[0])
    for name, value in {"LOOK_SECONDS": 0.01, "_IDLE_SHARE": 1e-12, "_WATCHED_SHARE": 1e-9}.items():
        monkeypatch.setattr(service, name, value)
    monkeypatch.setattr(watching, "_are_local", lambda _: True)
    memory.configure({"path": str(memory.vault), "audience": "team"})
    return made


async def recalled(memory, *words):
    def shown():
        lines = search_team(memory.home, "otter", 4000).text.split("\n")
        return sorted(line.split()[-1] for line in lines if line.startswith(">"))

    await until(lambda: shown() == sorted(words), every=0.005)


async def test_edits_are_heard_of_without_a_look_at_every_file(memory, scans, tmp_path):
    home, vault = memory.home, memory.vault
    note = write(vault / "in/note.md", "The otter is old")
    (vault / ".trash").mkdir()
    (vault / "link").symlink_to(write(tmp_path / "elsewhere/a.md", "The otter is linked").parent)
    # The wiki lies within the owner's vault, where its quarantine is no more open than at home.
    (vault / "wiki/quarantine").mkdir(parents=True)
    home.knowledge.symlink_to(vault / "wiki")
    keeping_up = asyncio.create_task(memory.recall.keep_up(memory.reports.append))
    await until(lambda: len(scans) == 2)

    for hidden in (vault / ".trash/a.md", vault / ".a.md", vault / "link/a.md", home.quarantine / "a.md"):
        write(hidden, "The otter is hidden")
    write(note, "The otter is edited")
    write(home.concepts / "a.md", "The otter is filed")
    write(vault / ".saving", "The otter is saved").rename(vault / "B.MD")
    write(tmp_path / "brought/a.md", "The otter is brought").parent.rename(vault / "brought")
    await recalled(memory, "edited", "filed", "saved", "brought")
    (vault / "brought/a.md").unlink()
    files = Files(home, memory.hub.roster, memory.hub.config.settings, memory.hub.store.provenance)
    files.about_to_write(vault / "B.MD", OUTSIDE)
    await recalled(memory, "edited", "filed")
    assert len(scans) == 2

    (vault / "in").rename(vault / "moved")
    await until(lambda: "vault/moved/note" in search_team(home, "otter", 4000).text)
    write(vault / "moved/note.md", "The otter is moved")
    await recalled(memory, "moved", "filed")
    (home.root / ".index/recall.db").unlink()
    await recalled(memory, "moved", "filed")
    home.knowledge.unlink()
    shutil.rmtree(vault)
    write(vault / "new.md", "The otter is replaced")
    await recalled(memory, "replaced")
    keeping_up.cancel()


async def test_a_folder_that_is_made_anew_is_watched_anew(memory, scans, monkeypatch):
    # As on ext4, which gives a new folder the inode that has just come free.
    monkeypatch.setattr(watching, "_situation", lambda _: [])
    for _ in range(2):
        await memory.catch_up()
    memory.vault.rmdir()
    memory.vault.mkdir()
    keeping_up = asyncio.create_task(memory.recall.keep_up(memory.reports.append))
    await until(lambda: len(scans) > 2)
    write(memory.vault / "a.md", "The otter is back")
    await recalled(memory, "back")
    keeping_up.cancel()


def test_paths_as_macos_reports_them(memory, tmp_path):
    """In the disk's own spelling, and with all that lies behind a link which was moved in."""
    root, told = tmp_path / "caf\N{LATIN SMALL LETTER E WITH ACUTE}", []
    write(root / "in/a.md", "")
    (root / "link").symlink_to(write(tmp_path / "private/in/a.md", "").parents[1])
    handler = watching._Handler(bytes(root), bytes(root), sources.Rules(memory.home), told.append)
    for name in ("in/a.md", "link/in/a.md"):
        handler.dispatch(FileCreatedEvent(f"{tmp_path}/Cafe\N{COMBINING ACUTE ACCENT}/{name}"))
    assert told == [bytes(root / "in/a.md")]


@pytest.mark.parametrize("obstacle", ["a network's share", "no watches left"])
async def test_where_the_system_cannot_tell_a_message_prompts_a_look(memory, scans, monkeypatch, obstacle):
    def refuse(*_given, **_options):
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    if obstacle == "no watches left":
        monkeypatch.setattr(watching.Observer, "schedule", refuse)
    else:
        monkeypatch.setattr(watching, "_are_local", lambda _: False)
    for name in ("_QUICK_LOOK", "LOOK_SECONDS"):
        monkeypatch.setattr(service, name, 60)
    for word in ("first", "second", "third"):
        write(memory.vault / f"{word}.md", f"The otter is {word}")
        assert word in await memory.text("otter")
    assert len(scans) == 3


def test_a_share_within_or_around_a_folder_is_not_local(tmp_path, monkeypatch):
    mount = type("Mount", (), {})
    mounts = []
    for at, kind in (("/", "apfs"), (tmp_path / "a/share", "smbfs")):
        mounts.append(each := mount())
        each.mountpoint, each.fstype = str(at), kind
    monkeypatch.setattr(watching.psutil, "disk_partitions", lambda all: mounts)
    local = [watching._are_local([tmp_path / name]) for name in ("a", "a/share/notes", "a/other")]
    assert local == [False, False, True]


async def test_a_common_word_is_counted_again_only_when_the_index_has_moved(memory, monkeypatch):
    counted, count = [], Index.frequency
    monkeypatch.setattr(Index, "frequency", lambda *given: counted.append(given[1]) or count(*given))
    monkeypatch.setattr(search, "_COMMON", 3)
    await memory.say("The heron is rare", *(f"The otter is number {number}" for number in range(20)))
    first = await memory.find("otter heron")
    assert await memory.find("otter heron") == first and counted == ["otter", "heron", "heron"]
    await memory.find("otter heron", private=False)
    await memory.say("The otter is back")
    await memory.find("otter heron")
    assert counted.count("otter") == 3


async def test_an_index_that_cannot_be_scrubbed_is_made_anew(memory, monkeypatch):
    def refuse(_index):
        (full := sqlite3.OperationalError("disk is full")).sqlite_errorcode = sqlite3.SQLITE_FULL
        raise full

    monkeypatch.setattr(Index, "scrub", refuse)
    await memory.say("The otter stays")
    (await memory.say("The zeppelin goes", agent="loid")).unlink()
    await memory.recall.purge()
    assert not any(b"zeppelin" in path.read_bytes() for path in memory.home.root.glob(".index/recall.db*"))
    assert "stays" in await memory.text("otter")


async def test_work_apart_masks_secrets_passes_on_problems_and_ends_with_its_job(tmp_path, monkeypatch):
    store = Store(tmp_path / "state.db")
    children = Children(store.children)
    monkeypatch.setattr(redaction, "_secrets", ["open-sesame"])
    assert await apart(children, partial(redaction.redact, "Say open-sesame")) == "Say [secret]"
    with pytest.raises(Fixable, match="is not a folder that can be read"):
        await apart(children, partial(index_page, tmp_path / "gone", Home(tmp_path)))
    endless = asyncio.create_task(apart(children, partial(time.sleep, 600)))
    [pid] = await until(store.children.all)
    endless.cancel()
    await asyncio.wait([endless])
    assert not psutil.pid_exists(pid)


async def test_a_long_session_is_logged_in_steps_whole_and_once(memory, monkeypatch):
    monkeypatch.setattr(capture, "_AT_A_TIME", 3)
    said = [{"id": f"m{n}", "at": 1e9, "author": "owner", "text": f"Line {n}"} for n in range(10)]
    write(memory.home.spool / "1-s.json", json.dumps({"session": "s", "messages": said}))
    capturing = capture.Capture(
        memory.home, memory.hub.config.settings.owner, memory.hub.store, memory.recall
    )
    assert await capturing.run() and not capturing.is_behind()
    [log] = memory.home.daily_logs.glob("*/*.md")
    assert [entry.text for entry in daily_log.read(log)] == [each["text"] for each in said]


def spoil(path):
    with closing(sqlite3.connect(path)) as store:
        [(page,)] = store.execute("SELECT rootpage FROM sqlite_master WHERE name = 'usage_by_time'")
    with path.open("r+b") as file:
        os.pwrite(file.fileno(), b"\xff" * 4096, (page - 1) * 4096)


async def test_only_a_store_that_is_as_a_clean_stop_left_it_is_checked_after_the_start(tmp_path, monkeypatch):
    path, checks, check = tmp_path / "state.db", [], Database.check
    monkeypatch.setattr(Database, "check", lambda database: checks.append(1) or check(database))
    monkeypatch.setattr(integrity, "CHECK_AFTER", 0)

    def start():
        (seal := Store(path).seal(tmp_path / "seal")).open()
        return seal

    start().close()
    await start().check_later()
    assert len(checks) == 1
    # That one never stopped.
    start().close()
    assert len(checks) == 2

    # A terminal session wrote afterwards, and was killed.
    (killed := Store(path)).marks.set("only in the log", 1)
    start().close()
    assert len(checks) == 3 and killed

    decaying = start()
    spoil(path)
    with pytest.raises(Damaged, match="restore FILE"):
        await decaying.check_later()
    decaying.close()
    with pytest.raises(Damaged):
        start()

    path = tmp_path / "other.db"
    start().close()
    stamped = path.stat().st_ctime_ns
    await until(lambda: spoil(path) or path.stat().st_ctime_ns != stamped)
    before = path.read_bytes()
    with pytest.raises(Damaged):
        start()
    assert path.read_bytes() == before


async def test_a_scrub_that_waits_for_a_reader_holds_up_no_writer(tmp_path):
    store, waiting = Store(path := tmp_path / "state.db"), threading.Event()
    with closing(Database(path)) as reader:
        store.marks.set("before", 1)
        reader.run("BEGIN")
        reader.rows("SELECT * FROM marks")
        scrub = asyncio.create_task(
            asyncio.to_thread(lambda: waiting.set() or scrubbing.scrub(path, lambda _: []))
        )
        await until(waiting.is_set)
        for number in range(10):
            store.marks.set("meanwhile", number)
            await asyncio.sleep(0.01)
        assert not scrub.done()
    await scrub
    assert (tmp_path / "state.db-wal").stat().st_size == 0


async def test_a_slow_command_and_a_slow_card_show_typing_and_a_clean_stop_seals_the_store(
    world, monkeypatch
):
    world.constants["core.delivery._TYPING_AFTER"] = 0
    general, chat, seal = world.discord.general, world.discord.dm, world.home / ".run/seal"
    daemon = await world.start("luna")
    await world.tell(general, "/lint")
    assert general.typing

    await world.tell(general, "/remember the zeppelin")
    await world.tell(chat("luna"), "/forget zeppelin")
    with indexing.writing(Home(world.home)):
        tapped = time.monotonic()
        await world.discord.press(world.cards()[0], "Approve")
        await until(lambda: any(at > tapped for at, _ in chat("luna").typing))
    await world.quiet()

    assert not seal.exists()
    await daemon.stop()
    monkeypatch.setattr(Database, "check", lambda _: pytest.fail("It read every page."))
    Store(world.home / "state.db").seal(seal).open()
