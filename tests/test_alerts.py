"""Trouble that lasts brings one alert and one all-clear. A failed store destroys nothing."""

import asyncio
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from neural_bridge.core.health import Health
from neural_bridge.core.sentinel import Sentinel
from neural_bridge.home import Home
from neural_bridge.store import Store
from neural_bridge.store.database import Database
from tests.standins.model import Refuse, say
from tests.world import LAUNCH, ROOT, said, until

QUICK = {
    "core.sentinel.LOOK_EVERY": 0.05,
    "core.sentinel.DOWN_SECONDS": 0.6,
    "core.sentinel.STEADY_SECONDS": 0.2,
    "cli.outage.PAUSE": 0.1,
}


async def test_each_lasting_trouble_is_told_once_and_so_is_its_end(world):
    discord, telegram = world.discord, world.telegram
    world.constants |= QUICK | {"core.delivery._PAUSE_TO_MOVE_AT": 1, "core.sentinel.DOWN_SECONDS": 1}
    world.add_telegram_bots("luna")
    await world.start("luna", "echo")
    chat, told = telegram.dm("luna"), []

    async def next_word():
        def new():
            return [text for text in said(chat) + said(discord.dm("luna")) if text[0] in "⚠✅"]

        await until(lambda: len(new()) > len(told))
        [word] = set(new()) - set(told)
        told.append(word)
        assert len(new()) == len(told)
        return word

    # On a busy machine the first logins may take long enough to count as trouble.
    await until(lambda: not world.sql("SELECT 1 FROM alarms"))
    await world.quiet()
    chat.messages.clear()
    discord.dm("luna").messages.clear()

    outage = discord.fail("POST", "/", status=503, times=10_000)
    discord.offline = True
    await discord.drop()
    assert "Discord echo, Discord luna" in await next_word() and said(chat) == told
    outage.clear()
    discord.offline = False
    assert await next_word() == "✅ Working again: Discord echo, Discord luna."

    world.model.otherwise = Refuse(400, "invalid_request_error", "Your credit balance is too low")
    await world.tell(discord.general, "@luna hi")
    await world.tell(discord.general, "@echo hi")
    assert "billing" in await next_word()
    world.model.otherwise = "Back."
    await world.tell(discord.general, "@luna hi")
    assert await next_word() == "✅ Working again: Claude login."

    (blocked := world.home / "daily-logs/social").write_text("in the folder's way")
    for _ in range(3):
        await world.tell(discord.general, "@social hi")
    assert "Capture keeps failing" in await next_word()
    blocked.unlink()
    await world.tell(discord.general, "@social hi")
    assert await next_word() == "✅ Working again: Capture."


def test_trouble_at_a_start_is_told_once_is_cleared_and_is_news_again(tmp_path, monkeypatch):
    monkeypatch.setattr("neural_bridge.core.sentinel.STEADY_SECONDS", 0)
    store, told = Store(tmp_path / "state.db"), []
    health = Health(store, lambda: None)

    for problem in ("Locked.", "Locked.", "", "Locked."):
        health.start_afresh()
        health.starting(problem)
        Sentinel(store, health, Home(tmp_path))._clear_alarms(store.conditions.all())
        told += [post.text for post in store.outbox.waiting()]
        with closing(Database(tmp_path / "state.db")) as database:
            database.run("UPDATE outbox SET delivered = 1")
        health.alert("This one never gets out.")

    assert told == ["⚠️ Locked.", "✅ Working again: Starting the bots.", "⚠️ Locked."]


@pytest.fixture
def small_disk(world):
    """The daemon alone sees a home on 24 MB of memory. Returns that home, as reached from here."""
    private = [shutil.which("unshare") or "unshare", "--user", "--map-root-user", "--mount"]
    if sys.platform != "linux" or subprocess.run([*private, "true"], env={}, capture_output=True).returncode:
        pytest.skip("there are no private mount namespaces")
    script = 'mount -t tmpfs -o size=24m none home && cp config.yaml home && cd "$0" && exec "$@"'
    shutil.copy(world.home / "config.yaml", world.folder)
    world.command = [*private, "sh", "-c", script, str(ROOT), *LAUNCH]
    return lambda daemon: Path(f"/proc/{daemon.process.pid}/root", *world.home.parts[1:])


async def test_a_full_disk_stops_the_team_says_so_and_loses_nothing(world, small_disk):
    discord, go = world.discord, asyncio.Event()
    # So that it is a write that finds the disk full.
    world.constants |= QUICK | {"core.sentinel.LOW_DISK": 0, "core.sentinel.FULL_DISK": 0}
    world.constants["core.sentinel.DOWN_SECONDS"] = 300
    world.model.script("luna", say("Half", go, " and the rest."))
    daemon = await world.start("luna")
    await discord.say(discord.general, "@luna one")
    await until(lambda: said(discord.general))

    filler = small_disk(daemon) / "filler"
    assert shutil.disk_usage(filler.parent).total == 24 << 20
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(24 << 20))
    go.set()
    [alert] = await until(lambda: said(discord.dm("luna")))
    assert "is full" in alert and "Nothing is lost" in alert and not daemon.children()
    await discord.say(discord.general, "@echo two")
    filler.unlink()

    await until(lambda: len(said(discord.dm("luna"))) == 2)
    await until(lambda: sorted(said(discord.general)) == ["**Echo**\necho here.", "luna here."])
    assert said(discord.dm("luna")) == [alert, "✅ Working again: the disk and the store."]


async def test_a_damaged_store_is_named_once_and_left_alone(world):
    world.add_telegram_bots("luna")
    assert (await world.cli("status")).code == 0
    world.sql("PRAGMA wal_checkpoint(TRUNCATE)")
    [(page,)] = world.sql("SELECT rootpage FROM sqlite_master WHERE name = 'usage_by_time'")
    with (store := world.home / "state.db").open("r+b") as file:
        os.pwrite(file.fileno(), b"\xff" * 4096, (page - 1) * 4096)
    before = store.read_bytes()
    world.constants |= QUICK
    world.telegram.fail("POST", "/sendMessage", status=502)

    first = await world.cli("run")
    results = await asyncio.gather(
        world.cli("run"), world.cli("usage"), world.cli("backup", str(world.folder / "copy.zip"))
    )

    for result in (first, *results):
        assert result.code == 78 and "state.db is damaged" in result.err and "restore FILE" in result.err
    [alert] = said(world.telegram.dm("luna"))
    assert "is damaged" in alert
    assert store.read_bytes() == before and not list(world.folder.glob("*copy.zip*"))


async def test_a_daemon_that_cannot_stay_up_says_so_once_and_then_that_it_can(world):
    world.add_telegram_bots("luna")
    chat, config = world.telegram.dm("luna"), world.home / "config.yaml"
    world.constants = {name: value for name, value in world.constants.items() if "telegram" in name}
    world.constants |= QUICK | {"core.sentinel.FAILURES": 2, "core.sentinel.DOWN_SECONDS": 0}
    # A library that takes the process down as it loads.
    (world.folder / "bin/Stemmer.py").write_text("import os; os.kill(os.getpid(), int(os.environ['SIGNAL']))")
    world.env |= {"PYTHONPATH": str(world.folder / "bin"), "SIGNAL": "15"}
    # Neither crashes of long ago nor a stop that comes as it starts are any part of it.
    (world.home / ".run").mkdir()
    (world.home / ".run/starts").write_text("1 2")
    assert (await world.cli("run")).code == -15

    world.env["SIGNAL"] = "9"
    for alerts in (0, 0, 1, 1):
        assert (await world.cli("run")).code == -9 and len(said(chat)) == alerts
    assert "keeps crashing" in said(chat)[0]
    del world.env["PYTHONPATH"]
    world.constants["core.sentinel.DOWN_SECONDS"] = 300
    daemon = await world.start()
    await until(lambda: said(chat)[1:] == ["✅ Working again: the daemon."])
    await daemon.stop()

    config.write_text("telegram: [")
    for _ in range(2):
        assert (await world.cli("run")).code == 78
    [alert] = said(chat)[2:]
    assert "cannot run" in alert and "config.yaml" in alert

    # The only token may be in the very file that has the mistake.
    (world.home / ".run/outage-daemon").unlink()
    token = world.env.pop("NB_TELEGRAM_TOKEN_LUNA")
    (world.home / "secrets.env").write_text(f"KEY='dummy-unclosed\nNB_TELEGRAM_TOKEN_LUNA={token}\n")
    assert (await world.cli("run")).code == 78
    assert "secrets.env, line 1" in said(chat)[3] and "dummy" not in said(chat)[3]


async def test_a_token_that_vanishes_is_missed_once_and_its_return_is_told(world):
    world.add_telegram_bots("luna", "loid", "echo")
    world.constants |= QUICK | {"core.sentinel.DOWN_SECONDS": 300}
    chat, bots = world.telegram.dm("luna"), world.telegram.bots
    await (await world.start()).stop()
    for agent in ("loid", "echo"):
        del world.env[f"NB_TELEGRAM_TOKEN_{agent.upper()}"]
        bots[agent].revoked = True

    daemon = await world.start()
    await world.tell(chat, "/status")
    alert, status = said(chat)
    assert "Telegram echo, Telegram loid" in alert and "Telegram loid is missing" in status
    await daemon.stop()
    world.env["NB_TELEGRAM_TOKEN_LOID"], bots["loid"].revoked = bots["loid"].token, False
    daemon = await world.start()
    await until(lambda: "✅ Working again: Telegram loid." in said(chat) + said(world.telegram.dm("loid")))
    await daemon.stop()

    # The other was removed on purpose.
    chat.messages.clear()
    await world.start()
    await world.tell(chat, "/status")
    [status] = said(chat)
    assert "echo" not in status and not [text for text in said(world.telegram.dm("loid")) if "⚠" in text]
