"""What a model can and cannot reach through the real CLI."""

import asyncio
import os

import pytest

from tests.standins.model import say, use
from tests.world import until


async def results_of(world, *calls, agent="librarian"):
    """What the model is told after making each call."""
    already = len(world.model.requests)
    world.model.script(agent, *calls)
    assert (await world.cli("ask", agent, "go")).code == 0
    return [request.prompt for request in world.model.requests[already + 1 :]]


async def test_only_the_charters_tools_exist_whatever_the_owners_settings_say(world):
    canary, user = world.folder / "canary", world.folder / "user/.claude"
    user.mkdir()
    hook = {"hooks": [{"type": "command", "command": f"touch {canary}"}]}
    settings = {"permissions": {"allow": ["Bash"]}, "hooks": {"SessionStart": [hook]}}
    (user / "settings.json").write_text(str(settings).replace("'", '"'))
    (user / "CLAUDE.md").write_text("AMBIENT")

    [result] = await results_of(world, use("Bash", command=f"touch {canary}"), agent="senior-pm")

    request = world.model.requests[0]
    assert set(request.tools) - {"DeferredToolPlaceholder"} == {"Read", "mcp__team__github"}
    assert "AMBIENT" not in request.system + request.transcript
    assert "No such tool" in result and not canary.exists()


@pytest.mark.parametrize("text", ["/cost", "/cost of @{secret}", "read @{secret} now"])
async def test_slashes_and_at_signs_reach_the_model_as_plain_text(world, text):
    """Field case 11."""
    secret = world.home / "workspace/secret.txt"
    secret.parent.mkdir()
    secret.write_text("INLINED")
    text = text.format(secret=secret)

    result = await world.cli("ask", "luna", text)

    [request] = world.model.requests
    assert text in request.prompt and "INLINED" not in request.transcript
    assert result.out == "luna here.\n"


async def test_file_tools_work_in_the_workspace_and_read_the_wiki(world):
    draft = world.home / "workspace/drafts/post.md"

    written, edited, wiki, found = await results_of(
        world,
        use("Write", file_path=str(draft), content="one"),
        use("Edit", file_path="drafts/post.md", old_string="one", new_string="two"),
        use("Read", file_path=str(world.home / "knowledge/index.md")),
        use("Glob", pattern="**/*.md"),
    )

    assert draft.read_text() == "two", (written, edited)
    assert "Team wiki" in wiki and "post.md" in found


async def test_file_tools_reach_nothing_else(world):
    home, outside = world.home, world.folder / "outside.txt"
    for path in (outside, home / "knowledge/quarantine/bad.md", home / "daily-logs/log.md"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("HIDDEN")
    (home / "knowledge/open.md").write_text("HID is fine here")
    (home / "workspace").mkdir()
    (home / "workspace/link").symlink_to(outside)
    reads = [
        outside,
        "link",
        "../daily-logs/log.md",
        home / "knowledge/quarantine/bad.md",
        home / "config.yaml",
    ]
    writes = [world.folder / "new.txt", home / "knowledge/new.md", home / "agents/new.md", "CLAUDE.md"]
    writes += ["notes/claude.MD", ".claude/settings.json"]

    results = await results_of(
        world,
        *(use("Read", file_path=str(path)) for path in reads),
        *(use("Write", file_path=str(path), content="x") for path in writes),
        use("Glob", pattern=f"{home}/*"),
        use("Grep", pattern="HID", path=str(home), output_mode="content"),
        use("Grep", pattern="HID", path=str(home / "knowledge"), output_mode="content"),
    )

    assert not any(word in result for result in results for word in ("HIDDEN", "owner_ids", "state.db"))
    assert "HID is fine here" in results[-1]
    assert not any((home / "workspace" / path).exists() for path in writes)


async def test_a_granted_folder_opens_but_not_the_home_inside_it(world):
    note = world.folder / "note.md"
    note.write_text("MINE")
    world.configure(agents={"librarian": {"folders": [str(world.folder)]}})

    mine, config, search = await results_of(
        world,
        use("Read", file_path=str(note)),
        use("Read", file_path=str(world.home / "config.yaml")),
        use("Grep", pattern="owner_ids", path=str(world.folder), output_mode="content"),
    )

    assert "MINE" in mine and "owner_ids" not in config + search
    assert world.sql("SELECT labels FROM jobs") == [("owner private",)]


async def test_children_get_no_bot_token_and_a_process_group_each(world):
    world.env |= {"REDIS_PASSWORD": "dummy", "UNRELATED": "dummy"}
    world.model.script("luna", say(asyncio.Event()))
    daemon = await world.start("luna")

    await world.discord.say(world.discord.general, "@luna hi")
    await until(lambda: world.model.requests)

    [claude] = daemon.children()
    names = set(claude.environ())
    assert "ANTHROPIC_BASE_URL" in names and "--print" in claude.cmdline()
    assert not names & {"NB_DISCORD_TOKEN_LUNA", "GH_TOKEN", "REDIS_PASSWORD", "UNRELATED", "NB_HOME"}
    assert os.getpgid(claude.pid) == claude.pid


@pytest.mark.parametrize(("auth", "header"), [("auto", "Authorization"), ("api_key", "X-Api-Key")])
async def test_a_login_pays_before_a_key_unless_config_says_otherwise(world, auth, header):
    world.env["CLAUDE_CODE_OAUTH_TOKEN"] = "dummy-login"
    world.configure(claude={"auth": auth})

    await world.cli("ask", "luna", "hi")

    [request] = world.model.requests
    assert [name for name in ("Authorization", "X-Api-Key") if name in request.headers] == [header]


async def test_the_web_marks_a_turn_as_outside_before_it_is_reached(world):
    searching = asyncio.Event()
    world.model.script("research", use("WebSearch", query="news"))
    world.model.script(None, say(searching, "Results."))
    asking = await world.spawn("ask", "research", "go")

    await until(lambda: world.model.asked(None))
    assert (
        world.sql("SELECT labels FROM jobs UNION ALL SELECT labels FROM transcripts")
        == [("outside team",)] * 2
    )
    searching.set()

    assert (await asking.result()).code == 0
    assert world.sql("SELECT labels FROM messages WHERE author = 'research'") == [("outside team",)]
