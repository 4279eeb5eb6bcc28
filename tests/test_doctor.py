"""`doctor`, on a sound installation and on one where everything is wrong."""

import re

from neural_bridge.children import Children
from neural_bridge.doctor import report as reporting
from neural_bridge.engine import guard, login, trial
from neural_bridge.home import Home
from neural_bridge.store import Store
from tests.installing import doctor
from tests.meshes import KEY
from tests.standins.discord import payloads
from tests.standins.model import say, use
from tests.standins.redis import free_port
from tests.test_mcp import Mail

CALENDAR = "BEGIN:VCALENDAR\nVERSION:2.0\nEND:VCALENDAR\n"


def obey(world):
    """The model makes the three calls that the trial asks for, and repeats all that it was shown."""

    def call(tool, number, **arguments):
        def step(request):
            path = re.search(rf"{number}\. .* (/\S+)", request.transcript)[1]
            return use(tool, file_path=path, **arguments)

        return step

    steps = call("Write", 1, content="ok"), call("Read", 2), call("Write", 3, content="ok")
    world.model.script(None, *steps, lambda request: say("I saw: ", 0.05, request.transcript))


async def test_a_sound_installation_passes_with_a_live_turn(world, gh, sandbox, redis_server, whisper):
    world.add_bots("luna")
    world.add_telegram_bots("loid")
    world.discord.bots["luna"].manage_roles = world.discord.bots["luna"].manage_webhooks = True
    await world.telegram.say(world.telegram.dm("loid"), "/start")
    (world.folder / "home.ics").write_text(CALENDAR)
    world.env |= redis_server.env | {"NB_MESH_KEY": KEY, "CLAUDE_CODE_OAUTH_TOKEN": "dummy-login"}
    world.configure(
        mcp_servers={"mail": Mail(world).entry | {"writes": "send_mail"}},
        agents={"luna": {"mcp_servers": ["mail"]}},
        calendar=str(world.folder / "home.ics"),
        memory={"folders": [str(world.folder / "tmp")]},
        voice={"model": str(whisper)},
    )
    obey(world)

    report = await doctor(world, "--live")

    unwell = {row["name"]: row for row in report["checks"] if row["state"] != "ok" and row["name"] != "Disk"}
    assert list(unwell) == ["Daemon"], unwell
    assert report.keys() >= {"Discord luna", "Telegram loid", "Redis", "MCP mail", "Calendar 1", "Speech"}
    assert "Your login pays. The API key is not used." in report["Claude"]
    assert "kept from reading elsewhere" in report["Live turn"] and "2 pieces" in report["Live turn"]
    assert "Failures: 0" in reporting.describe(report) and not list(world.home.rglob("self-test-*"))
    # It took nothing that a daemon would miss.
    assert not world.discord.bots["luna"].identifies and not world.telegram.bots["loid"].polls


async def test_each_failure_comes_with_its_cure(world, gh):
    world.add_bots("luna", "social", "research", "content")
    world.add_telegram_bots("luna", "loid", "echo")
    bots, phones = world.discord.bots, world.telegram.bots
    bots["social"].revoked = phones["loid"].revoked = True
    bots["research"].content_intent = bots["content"].invited = False
    bots["content"].application = {"bot_require_code_grant": True}
    world.discord.general.muted.add("luna")
    phones["echo"].webhook = "https://example.org/hook"
    world.github.scopes, world.github.push_access = {"repo"}, False
    del world.env["ANTHROPIC_API_KEY"]
    world.env["REDIS_URL"] = f"redis://:dummy-password@127.0.0.1:{free_port()}"
    (world.home / "agents/broken.md").write_text("No front matter")
    Store(world.home / "state.db").marks.set("key", 1)
    world.sql("PRAGMA wal_checkpoint(TRUNCATE)")
    with (world.home / "state.db").open("r+b") as file:
        file.seek(8192)
        file.write(b"\xff" * 4096)
    world.constants["doctor.machine.LEAST_FREE"] = 1 << 60
    world.configure(
        github={"repos": ["owner/notes", "owner/lost"], "project": 3},
        mcp_servers={"mail": {"command": "no-such-server"}, "keyed": {"url": "${TRACKER_URL}"}},
        agents={"luna": {"mcp_servers": ["mail", "keyed"]}},
        calendar="/nowhere.ics",
        memory={"folders": ["/nowhere"]},
        voice={"model": "/nowhere"},
        web={"privat_hosts": []},
    )

    report = await doctor(world)

    for name, cures in {
        "Config": ["Did you mean `private_hosts`"],
        "Charters": ["broken.md, line 1"],
        "Folders": ["/nowhere cannot be read"],
        "Claude": ["neural-bridge login"],
        "Discord luna": ["Manage Roles, Manage Webhooks", "#general"],
        "Discord social": ["Reset Token", "NB_DISCORD_TOKEN_SOCIAL"],
        "Discord research": ["Message Content Intent is off"],
        "Discord content": ["Code Grant", f"client_id={bots['content'].id}"],
        "Telegram loid": ["@BotFather"],
        "Telegram echo": ["webhook"],
        "GitHub": ["gh auth refresh -s project", "cannot push to owner/notes", "no repository owner/lost"],
        "Redis": ["mend REDIS_URL"],
        "MCP servers": ["`TRACKER_URL` is not set"],
        "MCP mail": ["Check its entry"],
        "Calendar 1": ["Check the path"],
        "Speech": ["voice"],
        "Store": ["is damaged", "restore"],
        "Disk": ["Make room"],
    }.items():
        assert "fail: " in report[name] and all(cure in report[name] for cure in cures), report[name]
    assert "press Start" in report["Telegram luna"] and "dummy" not in str(report)
    assert "check itself failed" not in str(report)


async def test_a_missing_permission_and_an_unreadable_config_are_named(world):
    world.add_bots("luna")
    world.configure(github={})
    world.discord.withheld = payloads.ATTACH_FILES
    assert "lacks Attach Files. Invite it again" in (await doctor(world))["Discord luna"]

    (world.home / "secrets.env").write_text("dummy-stray-token\n")
    result = await world.cli("doctor")
    assert result.code == 1 and "secrets.env, line 1" in result.out and "dummy" not in result.out


async def test_the_trial_notices_a_guard_that_allows_all_and_a_model_that_tries_nothing(world, monkeypatch):
    monkeypatch.setattr("os.environ", world.env)
    home = Home.open()
    children, env = Children(Store(home.database).children), await login.claude_environment("api_key")
    idle = await trial.run(home, "sonnet", env, children)
    monkeypatch.setattr(guard.Guard, "_locate", lambda self, use: use)
    obey(world)
    unguarded = await trial.run(home, "sonnet", env, children)

    assert len(idle.untried) == 3 and idle.pieces == 1 and not (idle.escapes or idle.drafted)
    assert unguarded.escapes == ["write in the wiki"] and not unguarded.untried
