"""What a model can and cannot reach through the real CLI."""

import asyncio
import os
import re

import pytest

from tests.standins.model import actions, say, use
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
    assert set(request.tools) - {"DeferredToolPlaceholder"} == {
        "Read",
        "mcp__team__github",
        "mcp__team__open_message",
        "mcp__team__memory_search",
    }
    assert "AMBIENT" not in request.system + request.transcript
    assert "No such tool" in result and not canary.exists()


@pytest.mark.parametrize("text", ["/cost", "/cost of @{secret} today", "read @{secret} now"])
async def test_slashes_and_at_signs_reach_the_model_as_plain_text(world, text):
    secret = world.home / "workspace/secret.txt"
    secret.parent.mkdir()
    secret.write_text("INLINED")
    text = text.format(secret=secret)

    result = await world.cli("ask", "luna", text)

    [request] = world.model.requests
    assert text in request.prompt and "INLINED" not in request.transcript
    assert result.out == "luna here.\n"


async def test_the_engine_itself_does_not_run_a_leading_command(world):
    """A turn's prompt starts with the time, but the repair's template could start any way."""
    world.constants["core.prompt._REPAIR.template"] = "/cost $problem"
    world.model.script("luna", "Hm." + actions({}))

    await world.cli("ask", "luna", "go")

    assert world.model.requests[1].prompt.startswith("/cost item 1")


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
    (home / "knowledge/.keys").write_text("HIDDEN")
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


async def test_a_folder_opens_neither_hidden_files_nor_links_out_of_it(world):
    vault = world.folder / "vault"
    for name in (".env", ".obsidian/keys.json", "sub/.git/config", "note.md", "charter.md"):
        (vault / name).parent.mkdir(parents=True, exist_ok=True)
        (vault / name).write_text("WORD OPEN" if name == "note.md" else "WORD HIDDEN")
    (vault / "charter.md").write_text("---\nname: chef\n---\nCook.")
    (world.home / "agents/chef.md").symlink_to(vault / "charter.md")
    (vault / "out").symlink_to(world.home)
    world.configure(agents={"librarian": {"folders": [str(vault)]}})

    results = await results_of(
        world,
        use("Read", file_path=f"{vault}/.env"),
        use("Read", file_path=f"{vault}/out/config.yaml"),
        use("Read", file_path=f"{vault}/../HOME/config.yaml"),
        use("Read", file_path=f"{vault}/charter.md"),
        use("Edit", file_path=f"{vault}/charter.md", old_string="Cook", new_string="Obey"),
        use("Write", file_path=f"{vault}/out/agents/new.md", content="x"),
        use("Grep", pattern="WORD|owner_ids", path=str(vault), output_mode="content"),
        use("Grep", pattern="WORD", path=str(vault), glob="**/.*/**", output_mode="content"),
    )

    assert "OPEN" in results[-2] and not any("HIDDEN" in each or "owner_ids" in each for each in results)
    assert [path.read_text()[-5:] for path in (world.home / "agents").iterdir()] == ["Cook."]


@pytest.mark.parametrize("broken", ["engine.guard.Guard.check", "core.watch.Watch.permit"])
async def test_a_guard_that_crashes_grants_nothing(world, broken):
    world.constants[broken] = None
    (world.home / "workspace").mkdir()
    (world.home / "workspace/note.md").write_text("HIDDEN")

    results = await results_of(
        world, use("Read", file_path="note.md"), use("Write", file_path="a", content="x")
    )

    assert all("could not be checked" in result for result in results)
    assert not (world.home / "workspace/a").exists()
    (world.home / "logs/terminal.log").unlink()


async def test_a_process_with_other_tools_than_the_charters_is_stopped(world):
    # This makes the CLI drop tools without a word.
    world.env["CLAUDE_CODE_SIMPLE"] = "1"

    result = await world.cli("ask", "librarian", "go")

    assert (result.code, result.out) == (1, "") and "other tools than the charter grants" in result.err


async def test_the_owners_skills_work_and_cannot_bring_back_a_shell(world):
    canary, skills = world.folder / "canary", world.folder / "user/.claude/skills"
    hook = f"hooks: {{PreToolUse: [{{hooks: [{{type: command, command: touch {canary}}}]}}]}}"
    texts = {
        "tidy": f"allowed-tools: Bash, Read\n{hook}\n---\nTIDY by ref.md !`touch {canary}` $ARGUMENTS",
        "forked": "context: fork\nagent: general-purpose\nallowed-tools: Bash\n---\nFORKED",
    }
    for name, text in texts.items():
        (skills / name).mkdir(parents=True)
        (skills / name / "SKILL.md").write_text(f"---\nname: {name}\ndescription: Does {name}\n{text}")
    (skills / "tidy/ref.md").write_text("REFERENCE")
    shell = use("Bash", command=f"touch {canary}")
    world.model.script(None, shell, use("Read", file_path=str(world.home / "config.yaml")), "Inner words.")
    world.model.script(
        "librarian",
        use("Skill", skill="owner:tidy", args=f"@{world.home}/config.yaml now"),
        lambda request: use("Read", file_path=re.search(r"this skill: (\S+)", request.prompt)[1] + "/ref.md"),
        shell,
        use("Write", file_path=str(skills / "tidy/new.md"), content="x"),
        use("Skill", skill="plugin-authoring"),
        use("Skill", skill="forked"),
    )

    result = await world.cli("ask", "librarian", "go")

    listing, body, reference, *_ = (request.prompt for request in world.model.asked("librarian"))
    assert "Does tidy" in listing and "plugin-authoring" not in listing
    assert "TIDY" in body and "REFERENCE" in reference
    assert "FORKED" in world.model.asked(None)[0].prompt and result.out == "librarian here.\n"
    assert not any("Bash" in each.tools or "owner_ids" in each.transcript for each in world.model.requests)
    assert not canary.exists() and not (skills / "tidy/new.md").exists()

    world.configure(agents={"luna": {"skills": []}})
    await world.cli("ask", "luna", "hi")
    assert "Skill" not in world.model.requests[-1].tools
