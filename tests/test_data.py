"""Backups, restoring, pruning, and writes that a full disk cuts short."""

import hashlib
import os
import resource
import stat
import time
import zipfile
from contextlib import closing, contextmanager

import pytest

from neural_bridge import env_file
from neural_bridge.backups.restoring import bring_back
from neural_bridge.backups.saving import save
from neural_bridge.core.approvals import without_turn
from neural_bridge.errors import Fixable
from neural_bridge.home import Home, replace_text
from neural_bridge.memory import daily_log
from neural_bridge.model import CLEAN, OUTSIDE, OWNER, PRIVATE, TO_OWNER, CardState, Conversation, Message
from neural_bridge.store import Store
from neural_bridge.store.database import _MIGRATIONS, Database
from neural_bridge.store.schedules import Schedule
from tests.standins.model import actions
from tests.world import said, until

FILING = "Filing it." + actions({"action": "create_issue", "title": "Once", "body": "Only once."})
LONG_AGO = time.time() - 91 * 86_400


def new_home(root):
    (home := Home(root)).run.mkdir(parents=True)
    home.workspace.mkdir()
    Database(home.database).close()
    return home


async def test_a_restore_brings_back_the_home_and_repeats_nothing(world, gh):
    discord, file = world.discord, world.folder / "team.zip"
    world.model.otherwise = lambda request: FILING if "file it</request>" in request.prompt else "Noted."
    daemon = await world.start("luna")
    await world.tell(discord.general, "@luna the gate code is heron")
    hold = world.github.hold("POST", "/issues$")
    await discord.say(discord.general, "@luna file it")
    await hold.reached.wait()

    assert (await world.cli("backup", str(file))).code == 0
    hold.release()
    await world.quiet()
    await world.tell(discord.general, "@luna once more, file it")
    (world.home / "knowledge/later.md").write_text("Written after the backup.")
    refused = await world.cli("restore", str(file))
    await daemon.stop()
    restored = await world.cli("restore", str(file))
    shown = said(discord.general)
    await world.start()
    await world.tell(discord.general, "@luna what is the gate code?")

    assert refused.code == 78 and f"Process {daemon.process.pid}" in refused.err
    assert restored.code == 0 and "unfinished jobs (1)" in restored.out
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert len(world.github.issues()) == 2 and said(discord.general) == [*shown, "Noted."]
    assert "heron" in world.model.requests[-1].prompt
    assert "Restored the backup" in said(discord.dm("luna"))[0]
    [aside] = world.folder.glob("home.*")
    assert (aside / "knowledge/later.md").exists() and not (world.home / "knowledge/later.md").exists()


def test_labels_and_other_databases_follow_a_backup_to_another_home(tmp_path):
    old, new = new_home(tmp_path / "old"), new_home(tmp_path / "new")
    (old.workspace / "clip é.md").write_text("From the web.")
    (old.workspace / "link").symlink_to(old.database)
    (old.root / ".index").mkdir()
    (old.root / ".index/cache").write_text("Rebuilt.")
    (journal := Database(old.root / "synapse.db", [])).value("PRAGMA journal_mode = WAL")
    journal.run("CREATE TABLE entries AS SELECT 'only in the log' AS text")
    Store(old.database).provenance.label(str(old.workspace / "clip é.md").casefold(), OUTSIDE)
    Store(new.database).provenance.label("/notes/later.md", OUTSIDE)
    env_file.update(old, {"RESET": "old", "KEPT": "old"})
    env_file.update(new, {"RESET": "new"})

    assert save(old, tmp_path / "team.zip") == (4, ["workspace/link"])
    bring_back(new, tmp_path / "team.zip")

    assert env_file.read(new) == {"RESET": "new", "KEPT": "old"} and new.logs.is_dir()
    assert stat.S_IMODE(env_file.path(new).stat().st_mode) == 0o600
    provenance = Store(new.database).provenance
    assert provenance.labels(str(new.workspace / "clip é.md").casefold()) == OUTSIDE
    assert provenance.labels("/notes/later.md") == OUTSIDE
    assert Database(new.root / "synapse.db", []).value("SELECT text FROM entries") == "only in the log"


def test_a_restore_mends_a_damaged_store_and_holds_back_cards_and_overdue_tasks(tmp_path):
    home, where = new_home(tmp_path / "home"), Conversation("discord", "1")
    store = Store(home.database)
    for place in (where, TO_OWNER):
        store.cards.add(store.jobs.get(without_turn(store, place, "luna", CLEAN)), "May I?", "", widens=False)
    for cron in ("", "0 9 * * *"):
        store.schedules.add(Schedule(where, "luna", "File the report.", True, cron, LONG_AGO, CLEAN))
    save(home, tmp_path / "team.zip")
    (broken := Home(tmp_path / "broken")).run.mkdir(parents=True)
    broken.database.write_bytes(b"not a store" * 999)
    (notes := tmp_path / "notes").mkdir()
    for name, at in (("before", LONG_AGO), ("since", time.time())):
        (notes / name).touch()
        os.utime(notes / name, (at, at))

    assert "cards (1), overdue scheduled tasks (2)" in bring_back(broken, tmp_path / "team.zip", [notes])

    store, notes = Store(broken.database), str(notes.resolve()).casefold()
    assert store.provenance.marked_under(notes) == {f"{notes}/since": OUTSIDE | PRIVATE}
    assert [card.conversation for card in store.cards.having(CardState.WAITING)] == [TO_OWNER]
    assert [each.is_task for each in store.schedules.all(due_by=time.time()).values()] == [False]
    assert [path.read_bytes() for path in tmp_path.glob("broken.*/state.db")] == [b"not a store" * 999]


def test_a_store_of_version_2_opens_whole(tmp_path):
    released, path, where = _MIGRATIONS[:2], tmp_path / "state.db", Conversation("telegram", "5", "luna")
    # An edit to one of them would reach no store that exists.
    digest = hashlib.sha256(b"".join(script.read_bytes() for script in released)).hexdigest()
    assert digest.startswith("e5681f66e04da644")
    with closing(Database(path, released)) as old:
        for rows in (
            "conversations (key) VALUES ('telegram:5:luna')",
            "messages (conversation, id, author, text, labels, at) "
            "SELECT key, '7', 'owner', 'At 3', 'owner private', 9 FROM conversations",
            "jobs (conversation, message, agent, labels, priority) "
            "SELECT conversation, seq, 'luna', labels, 2 FROM messages",
            "cards (job, text, details, widens) SELECT id, 'May I?', '', 0 FROM jobs",
            "schedules SELECT 1, conversation, agent, 'Stretch', 0, '', 9, labels FROM jobs",
        ):
            old.run(f"INSERT INTO {rows}")
        tables = [row[0] for row in old.rows("SELECT name FROM sqlite_master WHERE type = 'table'")]
        before = {table: [dict(row) for row in old.rows(f"SELECT * FROM {table}")] for table in tables}

    store = Store(path)

    with closing(Database(path)) as new:
        assert new.value("PRAGMA user_version") == len(_MIGRATIONS) > 2
        for table, rows in before.items():
            after = new.rows(f"SELECT * FROM {table}")
            assert all(row.items() <= dict(now).items() for row, now in zip(rows, after, strict=True))
    assert store.conversations.get(where, "7") == Message.owners(where, "7", "At 3", 9)
    assert store.conversations.reword(Message.owners(where, "7", "At 4", 9), 10)
    assert [card.text for card in store.cards.having(CardState.WAITING)] == ["May I?"]
    assert [each.text for each in store.schedules.all().values()] == ["Stretch"]
    assert store.jobs.claim(["telegram"]).agent == "luna"


@pytest.mark.parametrize("fault", ["cut", "foreign", "newer", "damaged"])
def test_a_bad_backup_changes_nothing(tmp_path, fault):
    home, source, file = new_home(tmp_path / "home"), new_home(tmp_path / "source"), tmp_path / "team.zip"
    if fault == "newer":
        Database(source.database).run("PRAGMA user_version = 999")
    save(source, file)
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    changed = {"foreign": {"notes.md": b"x"}, "damaged": members | {"state.db": b"not a store" * 999}}
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in changed.get(fault, members).items():
            archive.writestr(name, data)
    if fault == "cut":
        os.truncate(file, 3000)

    with pytest.raises(Fixable, match="Nothing was restored"):
        bring_back(home, file)

    assert sorted(path.name for path in tmp_path.iterdir()) == ["home", "source", "team.zip"]


def test_a_backup_replaces_only_a_backup_and_stays_out_of_the_home(tmp_path):
    home = new_home(tmp_path / "home")
    (tmp_path / "thesis.zip").write_text("Years of work.")

    for target, words in ((tmp_path / "thesis.zip", "not a backup"), (home.workspace / "a.zip", "inside")):
        with pytest.raises(Fixable, match=words):
            save(home, target)

    assert save(home, tmp_path / "team.zip") == save(home, tmp_path / "team.zip")
    assert (tmp_path / "thesis.zip").read_text() == "Years of work."


async def test_pruning_keeps_memory_labels_and_what_still_waits(world, gh):
    discord = world.discord
    world.model.script("luna", FILING, FILING)
    world.model.script("research", "Over." + actions({"action": "handoff", "to": "echo", "task": "Look."}))
    daemon = await world.start("luna")
    await world.tell(discord.dm("luna"), "file it")
    await world.tell(discord.general, "@luna file this", files=[("needed.txt", b"For the card.")])
    old = await world.tell(discord.general, "@research the heron nests", files=[("old.txt", b"Stale.")])
    await daemon.stop()
    [card], [(key,)] = world.cards(), world.sql("SELECT key FROM actions WHERE job = 1")
    world.sql("UPDATE messages SET at = at - 91 * 86400")
    for path in (*world.home.rglob("*"), *(world.folder / "user").rglob("*.jsonl")):
        os.utime(path, (LONG_AGO, LONG_AGO))
    entries, logs = world.sql("SELECT * FROM entries"), world.files_holding("heron")
    assert any(name.endswith(".jsonl") for name in logs)

    world.run_every_second("prune")
    await world.start()
    await until(lambda: world.sql("SELECT 1 FROM conditions WHERE name = 'Pruning' AND state = 'ok'"))

    assert world.sql("SELECT id FROM jobs WHERE workflow = ''") == [(2,)]
    assert not world.sql("SELECT 1 FROM messages WHERE text LIKE '%heron%' OR text LIKE '%Stale%'")
    assert [path.name.partition("-")[2] for path in world.home.glob("workspace/attachments/*")] == [
        "needed.txt.txt"
    ]
    assert not list((world.folder / "user").rglob("*.jsonl"))
    assert world.sql("SELECT * FROM entries") == entries
    assert any(name.startswith("daily-logs/research/") for name in world.files_holding("heron"))
    store, where = Store(world.home / "state.db"), Conversation("discord", str(discord.general.id))
    assert store.provenance.of_action(key) == PRIVATE
    assert not store.conversations.add(Message(where, str(old.id), OWNER, "again", CLEAN, LONG_AGO - 60))
    await world.tap(card)
    assert len(world.github.issues()) == 2


@contextmanager
def files_of_at_most(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_write_that_runs_out_of_room_leaves_the_file_as_it_was(tmp_path):
    page, log = tmp_path / "page.md", tmp_path / "2027-01-04.md"
    short, long = (daily_log.Entry(key, "09:00", OWNER, CLEAN, "terminal:chat:", key * 2000) for key in "ab")
    replace_text(page, "old")
    daily_log.append(log, [short])

    with files_of_at_most(3000):
        with pytest.raises(OSError):
            replace_text(page, "new" * 2000)
        with pytest.raises(OSError):
            daily_log.append(log, [long])
    daily_log.append(log, [long])

    assert page.read_text() == "old" and sorted(tmp_path.iterdir()) == [log, page]
    assert [entry.text for entry in daily_log.read(log)] == [short.text, long.text]
