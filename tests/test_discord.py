"""What is particular to Discord: one token for the whole team, slash commands, forwards and files."""

import asyncio
import sys

import pytest

from tests import samples
from tests.standins.model import actions, say, use
from tests.world import AGENTS, alive, said, until


@pytest.fixture
def discord(world):
    world.add_bots("luna")
    world.discord.bots["luna"].manage_webhooks = world.discord.bots["luna"].manage_roles = True
    yield world.discord
    assert world.discord.unknown == []


async def test_agents_without_a_bot_have_a_role_a_name_and_an_avatar(world, discord):
    world.configure(agents={"echo": {"avatar": "https://example.org/echo.png"}})
    world.model.script("senior-pm", say("@everyone ", 0.1, "https://example.org"))
    daemon = await world.start()
    await until(lambda: len(discord.roles) == len(AGENTS) - 1)
    await until(
        lambda: len(world.sql("SELECT 1 FROM marks WHERE key LIKE 'discord.role%'")) == len(AGENTS) - 1
    )

    await world.tell(discord.general, f"{discord.roles['Senior PM'].mention} hi")
    await world.tell(discord.general, "@echo hi")
    await world.tell(discord.general, "again", reply_to=discord.general.messages[1])

    first, echo, again = discord.general.messages[1::2]
    assert [(each.author, each.username) for each in (first, echo, again)] == [
        ("webhook", name) for name in ("Senior PM", "Echo", "Senior PM")
    ]
    assert first.avatar_url == again.avatar_url != echo.avatar_url == "https://example.org/echo.png"
    assert not first.pinged and not first.unfurled
    assert all(role.mentionable and not role.permissions for role in discord.roles.values())

    await daemon.stop()
    await world.start("echo")
    await world.tell(discord.general, f"{discord.roles['Echo'].mention} hi")
    await world.tell(discord.general, "@social hi")
    assert [each.author for each in discord.general.messages[-3::2]] == ["echo", "webhook"]
    assert len(discord.roles) == len(AGENTS) - 1 and len(discord.general.webhooks) == 1

    discord.rate_limits, discord.webhook_window = True, 0.5
    world.model.script("social", "\n\n".join(letter * 1900 for letter in "abcdef"))
    await world.tell(discord.general, "@social more")
    assert [each.content[0] for each in discord.general.messages[-6:]] == list("abcdef")
    assert discord.limited == 0


@pytest.mark.parametrize("fault", ["lost", "deleted"])
async def test_a_webhook_that_fails_gives_one_answer(world, discord, fault):
    await world.start()
    await world.tell(discord.general, "@echo hi")
    if fault == "lost":
        discord.fail("POST", r"^/webhooks/", status=502, after=True)
    else:
        discord.general.webhooks.clear()

    await world.tell(discord.general, "@echo hi")

    assert said(discord.general) == said(discord.general, "webhook") == ["echo here."] * 2


async def test_without_the_permission_the_bot_speaks_under_a_name_and_status_says_how_to_mend_it(
    world, discord
):
    discord.bots["luna"].manage_webhooks = False
    await world.start()
    await until(lambda: world.sql("SELECT 1 FROM conditions WHERE name LIKE 'Making%'"))

    await world.tell(discord.general, "@echo hi")
    await world.tell(discord.general, "/status")

    answer, status = said(discord.general, "luna")
    assert answer == "**Echo**\necho here."
    assert "✅ Connected to Discord: luna" in status and "the Manage Webhooks permission" in status
    assert "Reading missed Discord messages" in status.partition("✅ Last worked on")[2]
    assert "Manage Roles" not in status


async def test_slash_commands_belong_to_senior_pms_bot_and_obey_only_the_owner(world, discord):
    daemon = await world.start("senior-pm")
    pm = discord.bots["senior-pm"]
    await until(lambda: world.sql("SELECT 1 FROM conditions WHERE name LIKE 'Registering%'"))

    stranger = await discord.slash(discord.general, "senior-pm", "new", user=discord.stranger_id)
    asked = await discord.slash(discord.general, "senior-pm", "council", question="move?")
    await world.settled(jobs=2)
    await daemon.stop()
    await world.start()
    await world.tell(discord.general, "/help")

    assert stranger.private == ["Only the owner can do this."] and asked.acknowledged < 3
    assert sorted(said(discord.general)[:3]) == ["/council move?", "loid here.", "luna here."]
    assert "stop" in pm.commands and pm.syncs == 1 and discord.bots["luna"].commands == []


async def test_a_forward_with_a_pdf_is_seen_whole_as_someone_elses_words(world, discord):
    world.model.script("luna", "@echo have a look")
    await world.start()
    world.sql("INSERT INTO marks VALUES ('usage-limit.parked-until.auto', 1e12)")
    forward = ("Pay this now", [("bill.pdf", samples.pdf("Total due"))])

    await world.heard(await discord.say(discord.general, "", forward=forward))
    await world.heard(await discord.say(discord.general, "@luna is this real?"))
    discord.expire_attachments()
    world.sql("DELETE FROM marks WHERE key LIKE 'usage%'")
    await world.tell(discord.general, "/usage")

    request, colleague = world.model.requests
    assert request.body["messages"][0]["content"][0]["source"]["media_type"] == "application/pdf"
    assert 'origin="outside">Forwarded, in someone else\'s words:\nPay this now' in request.prompt
    [saved] = (world.home / "workspace/attachments").iterdir()
    assert saved.name in colleague.prompt and saved.read_bytes() == forward[1][0][1]


async def test_a_long_paste_goes_straight_into_the_prompt_of_each_agent_named(world, discord):
    paste = "\r\n".join(f"line {number}" for number in range(8000))
    await world.start()

    await world.tell(
        discord.general, "@luna @echo why?", files=[("message.txt", b"\xef\xbb\xbf" + paste.encode())]
    )

    assert [request.prompt.count(paste.replace("\r", "")) for request in world.model.requests] == [1, 1]


async def test_only_workspace_files_are_attached_and_private_ones_only_in_private(world, discord):
    await world.start()
    (world.home / "workspace/link").symlink_to(world.home / "config.yaml")
    (world.home / "workspace/key").write_text(discord.bots["luna"].token)
    attach = [
        {"action": "attach_file", "path": path} for path in ("health.md", "../config.yaml", "link", "key")
    ]
    world.model.script(
        "luna", use("Write", file_path="health.md", content="x"), actions(*attach), actions(attach[0])
    )

    await world.tell(discord.dm("luna"), "send them")
    await world.tell(discord.general, "@luna here too")

    assert [name for each in discord.dm("luna").messages for name in each.files] == ["health.md"]
    assert said(discord.dm("luna"))[0].count("❌") == 3
    [refusal] = said(discord.general)
    assert "It is private" in refusal


async def test_stopping_a_turn_ends_its_mcp_server_too_and_other_agents_go_on(world, discord):
    server = "import signal, time; from mcp.server.fastmcp import FastMCP; signal.signal(15, signal.SIG_IGN)"
    config = {"command": sys.executable, "args": ["-c", f"{server}; FastMCP().run(); time.sleep(600)"]}
    # No setting adds an outside server, so the test puts one among the engine's options.
    (world.folder / "sitecustomize.py").write_text(
        "from neural_bridge.engine.process import Process\n"
        "plain = Process._options\n"
        "def options(self, *arguments):\n"
        "    made = plain(self, *arguments)\n"
        f"    made.mcp_servers |= {{'extra': {config}}} if self._agent.id == 'luna' else {{}}\n"
        "    return made\n"
        "Process._options = options\n"
    )
    world.env["PYTHONPATH"] = str(world.folder)
    go = asyncio.Event()
    world.model.script("luna", say("Busy", asyncio.Event()))
    world.model.script("echo", say("Also busy", go, ", and done."))
    daemon = await world.start()
    await discord.say(discord.general, "@luna go")
    await until(lambda: discord.general.messages[-1].content.startswith("Busy"))
    busy, processes = discord.general.messages[-1], daemon.children()
    await discord.say(discord.general, "@echo go")
    await until(lambda: busy.buttons and world.model.asked("echo"))

    await discord.press(busy, "Stop")
    await until(lambda: not any(map(alive, processes)))
    go.set()
    await world.settled(jobs=2)

    assert len(processes) == 2
    assert said(discord.general) == ["Busy …", "Also busy, and done."] and busy.buttons == []


async def test_a_reply_brings_in_what_it_points_at_once_and_only_when_an_agent_is_addressed(world, discord):
    await world.start()
    theirs = await discord.say(discord.general, "STRANGER", discord.stranger_id)
    await world.tell(discord.general, "haha yes", reply_to=theirs)
    await world.tell(discord.general, "@luna hello")
    picture = await world.tell(discord.general, "", files=[("dot.png", samples.png())])

    await world.tell(discord.general, "@echo what is this?", reply_to=picture)
    await world.tell(discord.general, "@luna true?", reply_to=theirs)

    clean, looked, asked = world.model.requests
    assert "STRANGER" not in clean.prompt and "someone else's words:\nSTRANGER" in asked.prompt
    assert [block["type"] for block in looked.body["messages"][0]["content"]].count("image") == 1

    await world.tell(discord.dm("luna"), "", sticker="Wave")
    assert said(discord.dm("luna")) == ["luna here."] and "A sticker:\nWave" in world.model.requests[3].prompt
