"""`chat` in a real pseudo-terminal, and `ask` in scripts."""

import asyncio
import signal
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pexpect
import psutil
import pyte
import pytest

from tests.standins.model import actions, say, use
from tests.world import ROOT, alive, said, until


class Terminal:
    def __init__(self, world, *arguments):
        program, *rest = world.command
        env = world.environment() | {"TERM": "xterm-256color"}
        self.child = pexpect.spawn(program, [*rest, *arguments], env=env, cwd=ROOT, dimensions=(50, 100))
        self._screen = pyte.Screen(100, 50)
        self._screen.write_process_input = self.child.send
        self._stream = pyte.ByteStream(self._screen)

    def text(self):
        with suppress(pexpect.TIMEOUT, pexpect.EOF):
            while True:
                # pyte drops whatever follows an emoji's variation selector.
                self._stream.feed(self.child.read_nonblocking(65536, 0).replace(b"\xef\xb8\x8f", b""))
        return "\n".join(row.rstrip() for row in self._screen.display).rstrip()

    async def shows(self, wanted):
        await until(lambda: wanted in self.text())

    async def types(self, prompt, keys):
        await until(lambda: self.text().endswith(f"to {prompt} >"))
        self.child.send(keys)

    async def status(self):
        await until(lambda: self.text() is None or not self.child.isalive())
        return self.child.exitstatus


@pytest.fixture
def terminal(world):
    opened = []
    yield lambda *arguments: opened.append(Terminal(world, *arguments)) or opened[-1]
    for each in opened:
        text = each.text()
        each.child.close(force=True)
        print(text)
        assert "Traceback" not in text


async def test_chat_completes_streams_and_remembers(world, terminal):
    go = asyncio.Event()
    world.model.script("research", say("A **bold** List<int>", go, "\x1b[2J\n\n- one\n- two"))
    world.env = {name: value for name, value in world.env.items() if not name.startswith("GH_")}
    (world.home / "config.yaml").unlink()
    chat = terminal()

    await chat.types("luna", "@rese")
    await chat.shows("@research")
    chat.child.send("\t")
    await chat.shows("> @research")
    chat.child.send("look\r")
    await chat.shows("A bold List<int>")
    go.set()
    await chat.types("research", "and more\r")
    await chat.shows("research here.")
    await chat.types("research", "/ag")
    await chat.shows("who is on the team")
    chat.child.send("ents\r")
    await chat.shows("ux-designer")
    assert chat.text().count("A bold List<int>") == 1 and "• two" in chat.text()
    await chat.types("research", "\x04")
    assert await chat.status() == 0

    again = terminal("chat")
    await again.types("research", "")
    await asyncio.sleep(0.5)
    again.child.send("\x1b[A\x1b[A")
    await again.shows("> and more")


async def test_ctrl_c_stops_the_turn_and_the_chat_goes_on(world, terminal):
    world.model.script("luna", say("Rambling", asyncio.Event()))
    chat = terminal()
    await chat.types("luna", "talk\r")
    await chat.shows("Rambling")
    [claude] = psutil.Process(chat.child.pid).children()

    chat.child.sendintr()
    await chat.shows("Stopped.")
    await until(lambda: not alive(claude))
    await chat.types("luna", "@lunna hi\r")
    await chat.shows("Did you mean `luna`?")
    await chat.types("luna", "again\r")

    await chat.shows("luna here.")


async def test_with_no_login_chat_offers_one(world, terminal):
    del world.env["ANTHROPIC_API_KEY"]
    chat = terminal()

    await chat.shows("Claude is not logged in. Log in now? [Y/n]")
    chat.child.send("n\r")

    assert await chat.status() == 78 and "neural-bridge login" in chat.text()


async def test_an_open_chat_hands_the_jobs_over_to_a_daemon(world, terminal):
    chat = terminal()
    await chat.types("luna", "hi\r")
    await chat.shows("luna here.")

    await world.start("luna")
    await world.discord.say(world.discord.general, "@luna hi")
    await until(lambda: said(world.discord.general))
    await chat.types("luna", "@echo hi\r")

    await chat.shows("echo here.")
    assert psutil.Process(chat.child.pid).children() == []


async def test_chat_reads_piped_lines(world):
    result = await world.cli("chat", stdin="hello\n\n@echo and you\n/help\n")

    assert result.out.startswith("[luna]\nluna here.\n[echo]\necho here.\nAddress an agent")


async def test_asks_at_the_same_time_each_get_their_own_answer(world):
    results = await asyncio.gather(*(world.cli("ask", agent, "hi") for agent in ("luna", "@Echo", "social")))

    assert [(result.code, result.out, result.err) for result in results] == [
        (0, f"{agent} here.\n", "") for agent in ("luna", "echo", "social")
    ]


async def test_an_interrupted_ask_stops_its_turn_in_the_daemon(world):
    world.model.script("luna", say(asyncio.Event()))
    daemon = await world.start("luna")
    asking = await world.spawn("ask", "luna", "hi")
    await until(lambda: world.model.requests)

    asking.process.send_signal(signal.SIGINT)

    assert (await asking.result()).code == 130
    await until(lambda: not daemon.children())


@pytest.mark.parametrize(
    ("arguments", "stdin", "complaint"),
    [
        (["lunna", "hi"], "", "Did you mean `luna`?"),
        (["luna", " "], "", "empty"),
        (["luna", "-"], "x" * 200_001, "over"),
    ],
    ids=["agent", "empty", "long"],
)
async def test_a_bad_ask_is_refused(world, arguments, stdin, complaint):
    result = await world.cli("ask", *arguments, stdin=stdin)

    assert result.code == 78 and complaint in result.err and world.model.requests == []


async def test_a_terminated_ask_leaves_no_process(world):
    world.model.script("luna", say(asyncio.Event()))
    asking = await world.spawn("ask", "luna", "hi")
    await until(lambda: world.model.requests)
    [claude] = asking.children()

    assert (await asking.stop()).code == -signal.SIGTERM
    assert not alive(claude)


async def test_a_daemon_takes_over_from_an_ask_in_the_middle_of_a_long_turn(world):
    world.model.script("luna", say(asyncio.Event()))
    asking = await world.spawn("ask", "luna", "hi")
    await until(lambda: world.model.requests)

    await world.start("echo")
    await world.tell(world.discord.general, "@echo hi")

    assert said(world.discord.general) == ["echo here."]
    assert (await asking.result()).out == "luna here.\n"


async def test_a_card_is_answered_at_the_prompt(world, terminal, gh):
    issue = {"action": "create_issue", "title": "From the web", "body": "<b>bold</b>"}
    world.model.script("research", use("WebSearch", query="news"), "Filing." + actions(issue))
    chat = terminal()
    await chat.types("luna", "@research go\ra\r")

    await chat.shows("[a]pprove, [r]eject, allow [m]ore like this")
    assert "<b>bold</b>" in chat.text() and world.github.issues() == []
    chat.child.send("\r")
    await chat.types("research", "/inbox\r")
    await until(lambda: chat.text().count("[a]pprove") == 2)
    chat.child.send("a\r")

    await chat.shows("Filed #1: From the web")


async def test_a_follow_up_typed_during_a_turn_is_visibly_queued(world, terminal):
    go = asyncio.Event()
    world.model.script("luna", say("Working", go), "Second answer.")
    chat = terminal()
    await chat.types("luna", "one\r")
    await chat.shows("Working")

    chat.child.send("twoo\x7f")
    await until(lambda: chat.text().endswith("> two"))
    chat.child.send("\rthr")
    await chat.shows("Your next message is queued")
    go.set()

    await chat.shows("to luna > thr")
    assert "Second answer." in chat.text() and ">two</request>" in world.model.requests[1].prompt


async def test_a_reminder_rings_at_an_idle_prompt(world, terminal):
    def in_a_moment(request):
        at = datetime.now(UTC) + timedelta(seconds=1.5)
        return "Will do." + actions({"action": "remind", "text": "Stand up", "at": at.isoformat()})

    world.model.script("luna", in_a_moment)
    chat = terminal()

    await chat.types("luna", "nudge me\r")
    await chat.shows("⏰")
    await chat.types("luna", "done\r")
    await chat.shows("luna here.")

    assert "This reminder was just sent: Stand up" in world.model.requests[-1].prompt
