"""A mention becomes an answer, an issue and a colleague's turn, with nothing mocked in the product."""

from tests.standins.model import actions
from tests.world import THIRTEEN, said, until

ISSUE = {"action": "create_issue", "title": "Add a --dry-run flag", "body": "@/etc/hosts", "labels": ["P2"]}
HANDOFF = {"action": "handoff", "to": "content", "task": "Announce the flag.", "context": "Keep it short."}


def script_the_story(world):
    world.model.script("senior-pm", "Filing it now." + actions(ISSUE, HANDOFF))
    world.model.script("content", "Here is the announcement.")


def check_the_story(world):
    [issue] = world.github.issues()
    assert (issue.title, issue.labels) == ("Add a --dry-run flag", ["P2"])
    assert issue.body.startswith("@/etc/hosts\n")
    [brief] = [request.prompt for request in world.model.asked("content")]
    for part in ("we need a dry run", "Filing it now.", issue.url, "Announce the flag.\n\nKeep it short."):
        assert part in brief
    return issue


async def test_on_discord(world, gh):
    script_the_story(world)
    discord = world.discord
    await world.start(*THIRTEEN)

    asked = await discord.say(discord.general, f"{discord.bots['senior-pm'].mention} we need a dry run")
    await world.settled(jobs=2)

    issue = check_the_story(world)
    assert [(message.author, message.content) for message in discord.general.messages[1:]] == [
        ("senior-pm", "Filing it now."),
        ("senior-pm", f"✅ Filed #1: Add a --dry-run flag\n{issue.url}"),
        ("senior-pm", "➡️ Over to **Content**\nAnnounce the flag.\n\nKeep it short."),
        ("content", "Here is the announcement."),
    ]
    assert await until(lambda: asked.reactions) == [("senior-pm", "👀")]
    assert not any(message.unfurled for message in discord.general.messages)
    assert discord.unknown == []


async def test_through_ask(world, gh):
    script_the_story(world)

    result = await world.cli("ask", "senior-pm", "we need a dry run")

    issue = check_the_story(world)
    assert (result.code, result.err) == (0, "")
    assert result.out == (
        f"Filing it now.\n\n✅ Filed #1: Add a --dry-run flag\n{issue.url}\n\n"
        "➡️ Over to **Content**\nAnnounce the flag.\n\nKeep it short.\n\n"
        "[content]\nHere is the announcement.\n"
    )


async def test_through_ask_while_the_daemon_runs(world, gh):
    script_the_story(world)
    daemon = await world.start("luna")

    result = await world.cli("ask", "senior-pm", "we need a dry run")

    assert check_the_story(world).url in result.out
    assert result.code == 0
    assert len(daemon.children()) == 2, "the daemon ran both turns"
    assert said(world.discord.general) == []
