"""Luna's mail, through real MCP server processes."""

import asyncio
import json
import socket
import sys
from contextlib import asynccontextmanager

import psutil
import pytest

from neural_bridge.app.hub import Hub
from neural_bridge.engine import unattended
from neural_bridge.engine.guard import Guard
from neural_bridge.errors import Fixable
from neural_bridge.home import Home
from neural_bridge.model import OUTSIDE
from neural_bridge.model.turn import Connector
from tests.standins.model import FOREVER, say, use
from tests.world import ROOT, alive, said, until

SERVER = [sys.executable, str(ROOT / "tests/standins/mail_server.py")]
SEARCH = use("mcp__mail__search_mail", query="lunch")


def send(body, to="ada"):
    return use("mcp__mail__send_mail", to=[to], body=body)


class Mail:
    def __init__(self, world, name="mail"):
        self.folder = world.folder / name
        self.folder.mkdir()
        self.entry = {"command": [*SERVER, str(self.folder)], "reads": "search_mail"}

    def records(self, name):
        path = self.folder / name
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def process(self):
        return psutil.Process(self.records("starts")[-1]["pid"])

    @asynccontextmanager
    async def over_http(self, listener):
        argv = [*self.entry["command"], str(listener.fileno())]
        process = await asyncio.create_subprocess_exec(*argv, env={}, pass_fds=[listener.fileno()])
        try:
            yield
        finally:
            process.kill()
            await process.wait()


def grant(world, **servers):
    world.configure(mcp_servers=servers, agents={"luna": {"mcp_servers": list(servers)}})


async def ask(world, *steps, channel=None):
    world.model.script("luna", *steps)
    await world.tell(channel or world.discord.dm("luna"), "@luna go")
    return world.model.requests[-1].prompt


async def approve(world, call, *then):
    """Ask for a call, and tap its card without waiting for what follows."""
    await ask(world, call, "Shall I?")
    world.model.script("luna", call, *then)
    await world.discord.press(world.cards()[0], "Approve")


async def status(world):
    await world.tell(chat := world.discord.dm("luna"), "/status")
    return said(chat)[-1]


async def test_reads_are_free_and_outside_and_a_send_takes_a_card_and_happens_once(world):
    mail, other = Mail(world), Mail(world, "other")
    world.env["OWNERS_MAIL"] = "dummy-mail-token"
    secret = {"env": {"MAIL_TOKEN": "${OWNERS_MAIL}"}}
    grant(
        world,
        mail=mail.entry | secret,
        other=other.entry | {"writes": [], "reads": ["search_mail", "serch"], "timeout": 0.2},
    )
    daemon, chat = await world.start("luna"), world.discord.dm("luna")

    refused = await ask(world, "Not here.", channel=world.discord.general)
    assert "You lack the MCP server mail. It is private" in refused and mail.records("starts") == []

    found = await ask(world, SEARCH, "Ada asks about lunch.")
    assert "lunch on Friday? (found by lunch, as [secret])" in found and world.cards() == []
    assert world.sql("SELECT labels FROM jobs") == [("owner team",), ("outside private",)]
    assert {tool for tool in world.model.requests[-1].tools if "__mail" in tool or "__other" in tool} == {
        *(
            "mcp__mail__search_mail",
            "mcp__mail__send_mail",
            "mcp__mail__mail_purge",
            "mcp__other__search_mail",
        )
    }
    mine, theirs = (each.records("starts")[0]["env"] for each in (mail, other))
    assert mine["MAIL_TOKEN"] == "dummy-mail-token" and "dummy" not in str(theirs)
    assert [name for name, value in mine.items() if "dummy" in value] == ["MAIL_TOKEN"]
    for child in daemon.children():
        assert "dummy-mail-token" not in str(child.cmdline())
        assert ("dummy-mail-token" in str(child.environ())) == (child == mail.process())
    assert "Cut for length" in await ask(world, use("mcp__mail__search_mail", query="everything"), "Much.")
    assert "within 0.2 seconds" in await ask(world, use("mcp__other__search_mail", query="forever"), "Slow.")
    leak = use("mcp__mail__send_mail", to=["dummy-mail-token"], body="")
    assert "holds a secret" in await ask(world, leak, "No.")

    await ask(world, send("Friday works."), "Shall I?")
    [card] = world.cards()
    assert 'call `send_mail` on mail\n```\nto: ["ada"]\nbody: Friday works.' in card.content
    assert mail.records("sent") == []
    world.model.script("luna", send("Friday works."), send("Friday works."), "Sent.")
    await world.tap(card)

    assert mail.records("sent") == ["Friday works."] and world.cards() == []
    assert "must not repeat it" in world.model.requests[-1].prompt
    assert said(chat)[-1] == "✅ Did call `send_mail` on mail, which answered: Sent as message 7"

    await approve(world, send("Hi", to="nobody"), "Sent!")
    await until(lambda: said(chat)[-1].startswith("❌ Tried to") and "no such address" in said(chat)[-1])
    report = await status(world)
    assert "other has no tool serch" in report and "mail describes odd" in report
    assert len(mail.records("starts")) == 1

    running = daemon.children()
    await daemon.stop()
    assert not any(map(alive, running)) and "dummy-mail-token" not in world.logs()


async def test_a_send_that_is_cut_off_is_never_repeated(world):
    mail = Mail(world)
    grant(world, mail=mail.entry)
    daemon, chat = await world.start("luna", "echo"), world.discord.dm("luna")

    await approve(world, send("die"), send("die"), "Sent!")
    await until(lambda: "Outcome unknown. The connection was lost." in said(chat)[-1])

    await approve(world, send("hang"), send("hang"), "Sent!")
    await until(lambda: "hang" in mail.records("sent"))
    await daemon.kill()
    daemon = await world.start()
    await world.quiet()
    assert "outcome unknown. The turn was cut short" in said(chat)[-1] and world.cards() == []

    await approve(world, send("hang again"))
    await until(lambda: "hang again" in mail.records("sent"))
    lunas = [child for child in daemon.children() if child == mail.process() or child.name() == "claude"]
    world.model.script("echo", say("Still here", FOREVER))
    await world.discord.say(world.discord.general, "@echo go")
    await until(lambda: "Still here" in said(world.discord.general))
    await world.discord.say(chat, "/stop")
    await until(lambda: sum("The turn was cut short" in text for text in said(chat)) == 2)
    await until(lambda: not any(map(alive, lunas)))

    assert len(lunas) >= 2 and mail.records("sent") == ["die", "hang", "hang again"]
    assert world.sql("SELECT agent FROM jobs WHERE state = 'running'") == [("echo",)]


async def test_servers_that_are_down_say_so_and_come_back(world):
    mail, remote = Mail(world), Mail(world, "remote")
    (mail.folder / "broken").touch()
    world.constants["servers.server.LATER_WAIT"] = 20
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        grant(
            world,
            mail=mail.entry,
            remote={
                "url": url,
                "headers": {"Authorization": "Bearer dummy-http-token"},
                "reads": "search_mail",
            },
            locked={"url": url + "?key=dummy-url-key"},
            absent={"command": "no-such-program"},
            typo={"comand": "x"},
        )
        async with remote.over_http(listener):
            await world.start("luna")
            assert "From Ada" in await ask(world, use("mcp__remote__search_mail", query="x"), "Found.")
            assert world.model.requests[0].prompt.count("You lack the MCP server") == 4

            report = await status(world)
            assert "mail is down. It exited with code 1. No credentials file was found" in report
            assert "HTTP 401" in report and "Cannot run no-such-program" in report
            assert "Did you mean `command`?" in report and "dummy-url-key" not in report + world.logs()

            (mail.folder / "broken").unlink()
            assert "From Ada" in await ask(world, SEARCH, "Found.")
            assert "mail is down" not in await status(world)

        # Restarted, it has forgotten the session.
        async with remote.over_http(listener):
            await approve(world, use("mcp__remote__send_mail", to=["ada"], body="Once"), "Sent.")
            await until(lambda: said(world.discord.dm("luna"))[-1].startswith("✅ Did call"))
    assert remote.records("sent") == ["Once"]
    assert "is down, so nothing was sent" in await ask(
        world, use("mcp__remote__search_mail", query="x"), "Down."
    )


async def test_opting_in_to_connectors_loads_no_other_server(world):
    stray = Mail(world)
    command, *args = stray.entry["command"]
    (world.home / "workspace").mkdir()
    for path in (world.home / "workspace/.mcp.json", world.folder / "user/.claude.json"):
        path.write_text(json.dumps({"mcpServers": {"stray": {"command": command, "args": args}}}))
    grant(world, gmail={"connector": "Gmail"})

    result = await world.cli("ask", "luna", "hi")

    assert result.out.strip() == "luna here." and stray.records("starts") == []
    assert world.sql("SELECT 1 FROM conditions WHERE detail LIKE '%did not offer the connector Gmail%'")


async def test_a_connectors_tools_follow_the_same_rules(tmp_path):
    class Watcher(unattended.Nobody):
        async def permit(self, use):
            pass

    offered, prefix = [], "mcp__claude_ai_Gmail__"
    connector = Connector("Gmail", OUTSIDE, ("search",), ("draft",), offered.append)
    agent = unattended.agent("luna", "sonnet")
    guard, plain = (Guard(Home(tmp_path), agent, (), {}, (), each) for each in ([connector], []))

    read, write = [await guard.check(prefix + name, {}, Watcher()) for name in ("search", "draft")]

    assert (read.changes, write.changes, read.labels) == (False, True, OUTSIDE)
    for tool in (prefix + "delete", "mcp__claude_ai_Slack__search"):
        with pytest.raises(Fixable, match="does not grant"):
            await guard.check(tool, {}, Watcher())
    assert guard.strays({prefix + "search", "mcp__claude_ai_Slack__search", "mcp__x__y"}) == {"mcp__x__y"}
    assert plain.strays({prefix + "search"}) == {prefix + "search"} and offered == [True]


@pytest.mark.parametrize(
    ("entry", "cure"),
    [
        ("mail: {command: 'serve --key ${HOME}'}", "Put secrets and variables under `env`"),
        ("mail: {command: serve pasted-twice-1, env: {API_KEY: pasted-twice-1}}", "under `env`"),
        ("mail: {command: serve, env: {A: '${NB_NOT_SET}'}}", "`NB_NOT_SET` is not set"),
        ("mail: {command: serve, url: 'https://example.org'}", "line 2: give one of"),
        ("mail: {url: example.org}", "must start with http"),
        ('mail: {command: "serve \'a"}', "No closing quotation"),
        ("mail: serve", "should hold keys and values"),
        ("team: {command: serve}", "and not `team`"),
        ("mail: {command: serve}", "No agent has the MCP server mail"),
        ("mail: {command: serve}\nagents: {luna: {mcp_servers: gmail}}", "luna is granted gmail"),
    ],
)
def test_a_mistake_in_an_entry_is_named(tmp_path, entry, cure):
    (tmp_path / "config.yaml").write_text(f"mcp_servers:\n  {entry}\n")
    (tmp_path / ".run").mkdir()

    assert cure in " ".join(Hub(Home(tmp_path)).problems())
