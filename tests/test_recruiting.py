"""The recruiter hires and retires, and the team changes with no restart."""

import json

from tests.standins.model import actions, use
from tests.world import AGENTS, said, until

CHEF = {
    "action": "create_agent",
    "agent_id": "chef",
    "display_name": "Chef Élise",
    "description": "Use when: meals\nneed planning",
    "tools": "Read, write",
    "model": "haiku",
    "body": "You plan meals.\n---\ntools: WebFetch\n---\nAsk what is in the fridge.",
}


def retire(agent):
    return {"action": "retire_agent", "agent_id": agent}


async def recruit(world, *items):
    world.model.script("recruiter", actions(*items))
    await world.tell(world.discord.general, "@recruiter go")
    return said(world.discord.general)[-1]


async def test_a_recruit_can_be_mentioned_at_once_and_replaces_nobody(world):
    discord, charter = world.discord, world.home / "agents/chef.md"
    world.configure(agents={"chef": {"lookups": "github"}})
    world.add_bots("recruiter")
    discord.bots["recruiter"].manage_webhooks = discord.bots["recruiter"].manage_roles = True
    daemon = await world.start()
    await until(lambda: len(discord.roles) == len(AGENTS) - 1)

    world.model.script("recruiter", actions(CHEF | {"tools": ["Read", "Bash(ls)"]}))
    await recruit(world, CHEF)
    await recruit(world, CHEF | {"display_name": "Cook", "body": "You cook."})

    card, rival = world.cards()
    assert "agents never get a shell" in world.model.requests[1].prompt and not charter.exists()
    assert "- tools: Read, Write\n- lookups: github\n- actions: handoff\n- nothing else" in card.content

    await world.tap(card)
    await until(lambda: world.sql("SELECT 1 FROM marks WHERE key LIKE 'discord.role%' AND value = 'chef'"))
    await world.tell(discord.general, f"{discord.roles['Chef Élise'].mention} dinner?")

    answer, turn = discord.general.messages[-1], world.model.requests[-1]
    assert (answer.username, answer.content) == ("Chef Élise", "chef here.")
    assert CHEF["body"] in turn.system and "haiku" in turn.body["model"] and "WebFetch" not in turn.tools
    assert charter.read_text("utf-8") in card.content

    await world.tap(rival)
    assert "There is an agent `chef` already" in said(discord.general)[-1]
    assert CHEF["body"] in charter.read_text("utf-8")

    receipts = await recruit(
        world,
        CHEF | {"agent_id": "Luna"},
        CHEF | {"agent_id": "moon", "display_name": "luna"},
        CHEF | {"agent_id": "cook", "display_name": "Cook", "actions": "run_shell"},
    )
    assert "- chef: Use when: meals need planning\n" in world.model.requests[-1].system
    assert receipts.count("❌") == 3 and world.cards() == []
    assert (
        "an agent `luna` already" in receipts and "goes by that name" in receipts and "run_shell" in receipts
    )

    # As if the daemon had died between writing the charter and recording that it had.
    await daemon.kill()
    world.sql("UPDATE cards SET state = 'approved' WHERE id = 1")
    world.sql("UPDATE actions SET ok = NULL, receipt = NULL WHERE card = 1")
    await world.start()
    await world.quiet()
    assert world.sql("SELECT ok FROM actions WHERE card = 1") == [(1,)]
    assert [path.name for path in charter.parent.iterdir()] == ["chef.md"]


async def test_a_bundled_agent_is_retired_and_comes_back_by_hand(world):
    general, mark, clips = world.discord.general, world.home / "agents/social.retired", world.folder / "clips"
    clips.mkdir()
    (clips / "page.md").write_text("A stranger's words.")
    folders = {"social": {"path": str(clips), "origin": "outside"}, "content": {"path": str(clips)}}
    world.configure(
        agents={agent: {"folders": [entry | {"audience": "team"}]} for agent, entry in folders.items()}
    )
    daemon = await world.start("social")

    await recruit(world, retire("social"), retire("luna"), retire("socail"))
    assert "`default_agent`" in "".join(said(general)) and "Did you mean `social`?" in "".join(said(general))
    assert not mark.exists()
    await world.tap(world.cards()[0])

    # Its bot is the only one, and goes on speaking for the others.
    await daemon.stop()
    await world.start()
    await world.tell(general, "@social hello")
    assert "social is retired" in said(general)[-1] and str(mark) in said(general)[-1]
    assert "retired" in await recruit(world, CHEF | {"agent_id": "social"})
    assert "- social:" not in world.model.requests[-1].system and world.model.asked("social") == []
    listed = await world.cli("agents", "--json")
    assert listed.code == 0 and [each["id"] for each in json.loads(listed.out)] == sorted(
        {*AGENTS} - {"social"}
    )

    world.model.script("content", use("Read", file_path=str(clips / "page.md")))
    await world.tell(general, "@content read it")
    assert world.sql("SELECT labels FROM jobs WHERE agent = 'content'") == [("outside team",)]

    mark.unlink()
    await world.tell(general, "@social hello")
    assert said(general)[-1] == "social here."
