"""The private snapshot."""

import json
import os
import re
import stat
from itertools import pairwise

import pytest

from neural_bridge.errors import Fixable
from neural_bridge.telemetry import file
from tests.standins.model import FOREVER, Refuse, say
from tests.world import AGENTS, said, until


def writer(path, source):
    writers = json.loads(path.read_text())["writers"] if path.exists() else []
    return next((each for each in writers if each["source"] == source), {"agents": []})


def seen(path, source, agent):
    return next((each for each in writer(path, source)["agents"] if each["id"] == agent), {})


async def test_the_snapshot_follows_the_turns_through_a_crash_and_never_holds_one_up(world):
    discord, path = world.discord, world.folder / "private/team.json"
    world.add_bots("luna")
    world.add_telegram_bots("luna")
    assert (await world.cli("telemetry", "export-registry", "--path", str(path))).code == 0
    exported = json.loads(path.read_text())
    assert exported["writers"] == [] and [each["id"] for each in exported["agents"]] == AGENTS
    assert [each["id"] for each in exported["agents"] if each["discord_registered"]] == ["luna"]

    world.env["NB_AGENT_TELEMETRY_PATH"] = str(path)
    hello, world.model.otherwise = world.model.otherwise, Refuse(400, "invalid_request_error", "heron")
    daemon = await world.start()
    await world.tell(world.telegram.dm("luna"), "heron")
    world.model.otherwise = hello
    world.model.script("luna", say("Half", FOREVER))
    await discord.say(discord.general, "@luna heron")
    await until(lambda: seen(path, "discord", "luna").get("status") == "working" and said(discord.general))
    before = writer(path, "discord")
    assert seen(path, "discord", "luna")["connected"] is True
    assert [seen(path, "telegram-luna", "luna")[key] for key in ("status", "connected")] == ["error", None]

    await daemon.kill()
    daemon = await world.start()
    await until(lambda: seen(path, "discord", "luna")["last_outcome"] == "succeeded")
    path.parent.chmod(0o755)
    await world.tell(discord.general, "@luna and now?")
    await until(lambda: world.sql("SELECT 1 FROM conditions WHERE name = 'Telemetry' AND state = 'failed'"))
    path.parent.chmod(0o700)
    await daemon.stop()
    file.write(path, [])

    after = writer(path, "discord")
    counters = {"started": 3, "succeeded": 2, "failed": 0, "cancelled": 0, "interrupted": 1}
    assert said(discord.general) == ["luna here."] * 2
    assert seen(path, "discord", "luna")["counters"] == counters
    assert after["status"] == "stopped" and after["instance_id"] != before["instance_id"]
    assert all(b["sequence"] == a["sequence"] + 1 for a, b in pairwise(after["events"]))
    assert after["events"][-1]["type"] == "writer_stopped" and len(after["events"]) <= 64
    assert after["events"][-1]["sequence"] > before["events"][-1]["sequence"] + 4
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+Z", after["heartbeat_at"])
    assert not re.search(f"heron|{discord.general.id}|{world.telegram.owner_id}", path.read_text())
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path.parent, path)] == [0o700, 0o600]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("clone/deep/team.json", "Git checkout"),
        ("link/team.json", "through a link"),
        ("private/soft.json", "through a link"),
        ("private/hard.json", "one name"),
        ("private/notes.json", "left as it is"),
        ("open/team.json", "Others can open"),
    ],
)
def test_a_path_that_is_not_private_or_not_ours_is_refused(tmp_path, name, words):
    (tmp_path / "clone/.git").mkdir(parents=True)
    (tmp_path / "private").mkdir(0o700)
    (tmp_path / "open").mkdir()
    (tmp_path / "open").chmod(0o755)
    (tmp_path / "link").symlink_to("private")
    for each in ("private/notes.json", "other"):
        (tmp_path / each).write_text("{}")
    (tmp_path / "private/soft.json").symlink_to("notes.json")
    os.link(tmp_path / "other", tmp_path / "private/hard.json")
    before = sorted(tmp_path.rglob("*"))

    with pytest.raises(Fixable, match=words):
        file.write(tmp_path / name, [])

    assert sorted(tmp_path.rglob("*")) == before and (tmp_path / "private/notes.json").read_text() == "{}"
