"""How an answer looks on Discord while it is written, and afterwards."""

import asyncio
from itertools import pairwise

from tests.standins.model import CUT, actions, say, use
from tests.world import said, until


async def test_first_words_show_at_once_and_edits_keep_within_the_limits(world):
    discord, seen = world.discord, asyncio.Event()
    discord.rate_limits = True
    words = [piece for number in range(200) for piece in (f" w{number}", 0.02)]
    world.model.script("luna", say("First", seen, *words))
    await world.start("luna")

    await discord.say(discord.general, "@luna talk")
    await until(lambda: said(discord.general) == ["First"])
    seen.set()
    await world.settled(jobs=1)

    [answer] = discord.general.messages[1:]
    assert answer.content == "First" + "".join(words[::2])
    times = [at for at, _ in answer.versions[:-1]]
    assert len(times) > 1 and all(later - earlier >= 1.5 for earlier, later in pairwise(times))
    assert discord.limited == 0


async def test_it_types_while_it_thinks_and_shows_progress_while_a_tool_runs(world):
    discord, thought, read = world.discord, asyncio.Event(), asyncio.Event()
    look = use("Read", file_path="plan.md")
    look.pieces = (thought, "Let me look.")
    world.model.script("luna", look, say(read, "It is empty."))
    await world.start("luna")

    await discord.say(discord.general, "@luna what is the plan?")
    await until(lambda: discord.general.typing)
    thought.set()
    await until(lambda: said(discord.general) == ["Let me look.\n-# Reading plan.md…"])
    read.set()
    await world.settled(jobs=1)

    assert said(discord.general) == ["Let me look.\n\nIt is empty."]


async def test_a_long_code_block_is_split_into_balanced_parts(world):
    discord, code = world.discord, [f"value_{number} = compute({number})  # 😀" for number in range(200)]
    world.model.script("luna", "Here:\n```python\n" + "\n".join(code) + "\n```\nDone.")
    await world.start("luna")

    await discord.say(discord.general, "@luna code")
    await world.settled(jobs=1)

    parts = said(discord.general)
    assert len(parts) == 4 and all(part.count("```") == 2 and "```python\n" in part for part in parts)
    assert [line for part in parts for line in part.split("\n") if line.startswith("value")] == code


async def test_nobody_is_pinged_and_no_link_is_previewed(world):
    discord, seen = world.discord, asyncio.Event()
    pings = f"@everyone <@{discord.owner_id}> https://example.org/a"
    world.model.script("luna", say(f"Hi {pings}", seen, f" again {pings}"))
    await world.start("luna")

    await discord.say(discord.general, "@luna hi")
    await until(lambda: said(discord.general))
    seen.set()
    await world.settled(jobs=1)

    [answer] = discord.general.messages[1:]
    assert len(answer.versions) > 1 and not answer.pinged and not answer.unfurled


async def test_the_actions_block_never_shows(world):
    discord, block = world.discord, actions({"action": "handoff", "to": "echo", "task": "Look."})
    world.constants["transports.discord.transport.PACE"] = 0
    world.model.script("luna", say("Sure.", *(piece for letter in block for piece in (letter, 0.01))))
    await world.start("luna")

    await discord.say(discord.general, "@luna go")
    await world.settled(jobs=2)

    assert {text for _, text in discord.general.messages[1].versions} == {"Sure."}


async def test_a_cut_stream_leaves_no_stale_text(world):
    discord, seen = world.discord, asyncio.Event()
    world.model.script("luna", say("A false start. " * 200, seen, CUT), "The real answer.")
    await world.start("luna")

    await discord.say(discord.general, "@luna go")
    await until(lambda: len(said(discord.general)) == 2)
    seen.set()
    await world.settled(jobs=1)

    assert said(discord.general) == ["The real answer."]


async def test_an_answer_survives_its_message_being_deleted_or_its_thread_archived(world):
    discord, go = world.discord, asyncio.Event()
    thread = discord.add_thread(discord.general, "old")
    world.model.otherwise = say("Begin", go, " and end.")
    await world.start("luna")

    for channel in (discord.general, thread):
        await discord.say(channel, "@luna go")
        await until(lambda channel=channel: said(channel))
    await discord.delete(discord.general.messages[-1])
    thread.archived = True
    go.set()
    await world.settled(jobs=2)

    assert said(discord.general) == said(thread) == ["Begin and end."]
