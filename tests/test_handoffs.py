from tests.standins.model import actions
from tests.world import said


def handoff(to, task="Your turn."):
    return actions({"action": "handoff", "to": to, "task": task})


async def test_the_budget_ends_an_endless_chain_and_the_owner_can_continue_it(world):
    discord, other = world.discord, {"luna": "research", "research": "luna"}
    world.model.otherwise = lambda request: (
        "Not mine." + handoff(other[request.agent], f"Pass {len(world.model.requests)}.")
    )
    daemon = await world.start("luna", "research")

    start = await discord.say(discord.general, "@luna start")
    await world.settled(jobs=6)

    assert len(world.model.requests) == 6
    [notice] = [text for text in said(discord.general) if "budget" in text]
    assert said(discord.general)[-1] == notice and "@luna continue" in notice

    await discord.replay(start)
    await daemon.stop()
    world.model.script("luna", "Finished.")
    await world.start()
    await discord.say(discord.general, "@luna continue")
    await world.settled(jobs=7)
    assert "Pass 6." in world.model.requests[-1].prompt

    await discord.say(discord.general, "@luna again")
    await world.settled(jobs=13)


async def test_branching_chains_share_one_budget_and_one_notice(world):
    world.configure(turn_budget=2)
    world.model.script("luna", "@research a\n@content b\n@social c\n@echo d")

    result = await world.cli("ask", "luna", "go")

    assert sorted(request.agent for request in world.model.requests) == ["content", "luna", "research"]
    assert result.err.count("turn budget") == 1


async def test_a_handoff_to_oneself_or_to_nobody_is_refused(world):
    both = actions(*({"action": "handoff", "to": to, "task": "x"} for to in ("luna", "reserch")))
    world.model.script("luna", "Hm." + both)

    result = await world.cli("ask", "luna", "go")

    assert "❌ Could not hand off to luna. An agent cannot hand work to itself." in result.out
    assert "There is no agent named reserch. Did you mean `research`?" in result.out
    assert (result.code, len(world.model.requests)) == (1, 1)


async def test_a_line_that_starts_with_an_id_hands_over_all_that_follows(world):
    brief = "@research find three papers.\n\n- recent\n- peer reviewed"
    reply = f"Ask @social later.\n```\n@echo quoted\n```\n{brief}"
    world.model.script("luna", reply)

    result = await world.cli("ask", "luna", "go")

    _, colleague = world.model.requests
    assert colleague.prompt.count("<request") == 1
    assert f'<request from="luna" to="research">{brief}</request>' in colleague.prompt
    assert "➡️ Over to **Research**" in result.out


async def test_labels_travel_with_a_handoff(world):
    discord = world.discord
    world.model.script("luna", "Asking." + handoff("research"))
    await world.start("luna", "research")

    await discord.say(discord.dm("luna"), "look into my diagnosis")
    await world.settled(jobs=2)

    assert said(discord.dm("luna"))[-1] == "**Research**\nresearch here."
    assert world.sql("SELECT DISTINCT labels FROM jobs UNION SELECT labels FROM transcripts") == [
        ("owner private",)
    ]
