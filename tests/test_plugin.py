"""The plugin, installed in the real Claude Code, and its hooks by themselves."""

import asyncio
import json
import random
import shutil
import subprocess
import sys
from contextlib import suppress

import pexpect
import pyte
import pytest

from neural_bridge.engine.login import cli_path
from neural_bridge.home import Home
from neural_bridge.memory import daily_log
from neural_bridge.memory.spool import capture, spooled
from neural_bridge.model import CLEAN, OUTSIDE, PRIVATE, Conversation
from tests.standins.model import Say, use
from tests.world import ROOT, until

PLUGIN = ROOT / "plugins/neural-bridge-core"
TOKEN = "ghp_" + "a1" * 18


@pytest.fixture
def home(world, monkeypatch):
    monkeypatch.setenv("NB_HOME", str(world.home))
    return Home.open()


async def claude(world, *arguments):
    command = [cli_path(), *arguments]
    options = {"env": world.env, "cwd": world.folder, "stdin": subprocess.DEVNULL, "timeout": 60}
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def hook(world, name, event, **env):
    command = ["sh", PLUGIN / "hooks/run.sh", name]
    given = event if isinstance(event, str) else json.dumps(event)
    done = subprocess.run(
        command, input=given, env=world.env | env, capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout or "{}")


def captured(home):
    return [message for _, messages in spooled(home) for message in messages]


def line(number, content, kind="user", **more):
    entry = {"type": kind, "uuid": f"u{number}", "timestamp": "2027-03-01T09:00:00.500Z"}
    return json.dumps(entry | {"message": {"role": kind, "content": content}} | more) + "\n"


TYPED = {"origin": {"kind": "human"}, "promptSource": "typed"}


class Session:
    """Claude Code on a terminal, as someone who has used it before finds it."""

    def __init__(self, world, project):
        self.world = world
        state = world.folder / "user/.claude.json"
        settled = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [world.env["ANTHROPIC_API_KEY"]]},
            "projects": {str(project): {"hasTrustDialogAccepted": True}},
        }
        state.write_text(json.dumps(json.loads(state.read_text()) | settled))
        env = world.env | {
            "TERM": "xterm",
            "DISABLE_AUTOUPDATER": "1",
            "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "0",
        }
        arguments = ["--permission-mode", "acceptEdits"]
        self.child = pexpect.spawn(str(cli_path()), arguments, env=env, cwd=project, dimensions=(60, 100))
        self._screen = pyte.Screen(100, 60)
        self._stream = pyte.ByteStream(self._screen)

    def text(self):
        with suppress(pexpect.TIMEOUT, pexpect.EOF):
            while True:
                self._stream.feed(self.child.read_nonblocking(65_536, 0))
        return "\n".join(self._screen.display)

    async def sees(self, words):
        await until(lambda: words in self.text(), every=0.05)

    async def enter(self, keys, echo):
        self.child.send(keys)
        await self.sees(echo)
        self.child.send("\r")


async def test_the_installed_plugin_shares_the_teams_memory_with_a_session(world, home):
    for folder in (ROOT, PLUGIN):
        assert "passed" in await claude(world, "plugin", "validate", "--strict", folder)
    await claude(world, "plugin", "marketplace", "add", ROOT)
    await claude(world, "plugin", "install", "neural-bridge-core@neural-bridge")
    home.owner_card.write_text("# The owner\nKeeps bees.")
    known = {
        "The launch is in April.": CLEAN,
        "The launch is a SECRET.": PRIVATE,
        "The launch is OFF.": OUTSIDE,
    }
    entries = [
        daily_log.Entry(f"a{number}", "09:00", "owner", labels, "terminal:chat:", text)
        for number, (text, labels) in enumerate(known.items())
    ]
    daily_log.append(home.daily_logs / "luna/2027-01-01.md", entries)
    assert "April" in (await world.cli("recall", "launch")).out
    (project := world.folder / "project").mkdir()
    (project / "wiki").symlink_to(home.knowledge)
    (project / "json.py").write_text("raise SystemExit(2)")
    go_on = asyncio.Event()
    steps = [
        Say(("Writing.\n\n", go_on), ("Write", {"file_path": str(project / "wiki/new.md"), "content": "x"})),
        use("Write", file_path=str(project / "mine.md"), content="TOOLTEXT"),
        f"Finished with {TOKEN}",
    ]

    def answer(request):
        if not request.tools or "<summary>" in request.prompt:
            return "<summary>So.</summary>"
        return steps.pop(0) if steps else "Farewell" if "own words" in request.prompt else "Noted"

    def said_by(author, labels):
        return [each.text for each in captured(home) if (each.author, each.labels) == (author, labels)]

    world.model.otherwise = answer

    session = Session(world, project)
    try:
        await session.sees("accept")
        await session.enter("When is the launch?", "launch?")
        await until(lambda: len(steps) == 2)
        await session.enter("Also this, meanwhile", "meanwhile")
        await session.sees("queued")
        go_on.set()
        await session.sees("Finished")
        await until(lambda: any("meanwhile" in each.prompt for each in world.model.requests if each.tools))
        await session.enter("/compact", "/compact")
        await session.sees("Compacted")
        await until(lambda: said_by("owner", CLEAN))
        await session.enter("\x1b[200~" + "PASTED\n" * 30 + "\x1b[201~ and my own words", "words")
        await session.sees("Farewell")
        await session.enter("/exit", "/exit")
        await until(lambda: session.text() and not session.child.isalive())
    finally:
        print(session.text())
        session.child.close(force=True)

    first, refused, *_ = [request for request in world.model.requests if request.tools]
    assert "Keeps bees." in first.prompt and "The launch is in April." in first.prompt
    assert "is a SECRET" not in first.prompt and "is OFF" not in first.prompt
    assert "filing gate" in refused.prompt and not (home.knowledge / "new.md").exists()
    assert (project / "mine.md").exists()
    await until(lambda: "Farewell" in said_by("claude-code", OUTSIDE))
    assert said_by("owner", CLEAN) == ["When is the launch?", "Also this, meanwhile", "and my own words"]
    # What is typed during a turn may join that turn, or get one of its own.
    rest = [each.text for each in captured(home) if each.labels == OUTSIDE and each.text != "Noted"]
    assert rest == ["Writing.", "Finished with [secret]", "Farewell"]
    (transcript,) = world.folder.glob("user/.claude/projects/*/*.jsonl")
    assert {each.conversation for each in captured(home)} == {Conversation("claude-code", transcript.stem)}
    assert not any(TOKEN in path.read_text() for path, _ in spooled(home))
    assert not (home.logs / "plugin.log").exists()


async def test_a_scripts_prompt_is_not_the_owners_and_a_long_transcript_outlasts_the_session(world, home):
    await claude(world, "--plugin-dir", PLUGIN, "-p", "Summarise this mail.")
    await until(lambda: captured(home))
    assert [(each.author, each.labels) for each in captured(home)] == [
        ("script", OUTSIDE),
        ("claude-code", OUTSIDE),
    ]

    transcript = world.folder / "long.jsonl"
    transcript.write_text("".join(line(number, "Some words. " * 40, **TYPED) for number in range(10_000)))
    hook(world, "SessionEnd", {"session_id": "long", "transcript_path": str(transcript)})
    await until(lambda: any(home.spool.glob("[!.]*-long.json")))
    assert len(captured(home)) == 10_002


def test_only_what_was_typed_is_the_owners_however_a_transcript_is_cut(home, tmp_path):
    queued = {"type": "queued_command", "commandMode": "prompt", "origin": {"kind": "human"}}
    noise = [
        line(1, [{"type": "tool_result", "content": "x"}]),
        line(2, "Expanded.", isMeta=True, **TYPED),
        line(3, "A subagent's task.", isSidechain=True, **TYPED),
        line(4, "This session is being continued.", isCompactSummary=True),
        line(5, "<command-name>/x</command-name>\n<command-args>y</command-args>", origin={"kind": "human"}),
        line(6, "<bash-stdout>Out.</bash-stdout><bash-stderr></bash-stderr>"),
        line(7, "A task ended.", origin={"kind": "task-notification"}, promptSource="typed"),
        line(8, [{"type": "text", "text": "[Request interrupted by user]"}]),
        line(9, [{"type": "thinking", "thinking": "Hm."}], "assistant"),
        line(10, "API error", "assistant", isApiErrorMessage=True),
        line(11, None),
        line(
            12, "", "attachment", attachment=queued | {"prompt": "Done.", "commandMode": "task-notification"}
        ),
        '["type","user"]\n{"type":"user"}\n\n',
    ]
    rng, transcript = random.Random(1), tmp_path / "t.jsonl"
    typed = [line(f"t{number}", f"Use <my-tag> {number} 牙医", **TYPED) for number in range(20)]
    typed[7] = line("t7", "", "attachment", attachment=queued | {"prompt": "Use <my-tag> 7 牙医"})
    lines = [each for mine in typed for each in (*rng.sample(noise, 4), mine)]
    data = "".join(lines).encode()
    for end in [*sorted(rng.sample(range(len(data)), 15)), None, None]:
        transcript.write_bytes(data[:end])
        capture(home, "s", transcript)
    capture(home, "a-fork", transcript)
    (home.spool / "0-torn.json").write_text("{")

    assert [(each.id, each.author, each.text, each.at) for each in captured(home)] == [
        (f"ut{number}", "owner", f"Use <my-tag> {number} 牙医", 1803891600.5) for number in range(20)
    ]
    assert (home.spool / "0-torn.damaged").exists()


def test_the_guard_follows_links_and_leaves_all_else_alone(world, home):
    def decision(tool, **given):
        answer = hook(world, "PreToolUse", {"tool_name": tool, "tool_input": given, "cwd": str(world.folder)})
        return answer and answer["hookSpecificOutput"]["permissionDecision"]

    shutil.move(home.daily_logs, world.folder / "moved")
    home.daily_logs.symlink_to(world.folder / "moved")
    (world.folder / "dangling").symlink_to(home.concepts / "new.md")
    (home.knowledge / "out.md").symlink_to(world.folder / "elsewhere.md")
    for name in ("home/workspace/../KNOWLEDGE/a.md", "moved/a.md", "dangling", "home/knowledge/out.md"):
        assert decision("Edit", file_path=name) == "deny"
    assert decision("NotebookEdit", notebook_path=str(home.spool / "a.json")) == "deny"
    assert decision("Bash", command='echo x >>"$NB_HOME"/knowledge/index.md') == "ask"
    assert decision("Bash", command="cd $NB_HOME && tee knowledge/index.md") == "ask"
    assert not decision("Write", file_path="home/knowledge-base/a.md")
    assert not decision("Bash", command="grep -r 'knowledge' ~nobody-here . | head")


def test_a_hook_that_fails_lets_the_session_go_on_and_says_so_once(world, home):
    assert hook(world, "UserPromptSubmit", "not JSON") == {}
    assert "plugin.log" in hook(world, "SessionStart", {})["systemMessage"]
    assert "JSONDecodeError" in (home.logs / "plugin.log").read_text()
    (home.logs / "plugin.log").unlink()
    assert hook(world, "SessionEnd", {"session_id": "s", "transcript_path": "/no/such"}) == {}
    assert hook(world, "SessionStart", {}) == {}


def test_without_the_program_it_says_so_once_and_without_a_home_does_nothing(world):
    nowhere = {"NB_HOME": str(world.folder / "none")}
    assert hook(world, "UserPromptSubmit", {"prompt": "hi"}, **nowhere) == {}
    assert "not installed" in hook(world, "SessionStart", {}, **nowhere)["systemMessage"]
    assert hook(world, "SessionStart", {}, **nowhere) == {}

    command = world.folder / "bin/neural-bridge"
    command.write_text(f'#!/bin/sh\ncd "{ROOT}" && exec "{sys.executable}" -m neural_bridge "$@"')
    command.chmod(0o755)
    assert hook(world, "SessionStart", {}, CLAUDE_PLUGIN_DATA=str(world.folder / "new"), **nowhere) == {}
    assert not (world.folder / "none").exists()

    (world.home / "knowledge").mkdir()
    (world.home / "knowledge/owner.md").write_text("Restored from a backup.")
    assert "Restored" in str(hook(world, "SessionStart", {}, NB_HOME="~/../home"))
