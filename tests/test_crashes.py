"""kill -9 in each state of a job leaves one answer and one issue."""

import asyncio
import time

import pytest

from tests.standins.model import actions, say, usage_limit
from tests.world import alive, said, until

ANSWER = "Filing it." + actions(
    {"action": "create_issue", "title": "Once", "body": "Only once."},
    {"action": "handoff", "to": "echo", "task": "Check it."},
)


@pytest.fixture
def world(world, gh):
    world.model.otherwise = lambda request: ANSWER if request.agent == "luna" else "Checked."
    # So that only looking at the channel can prevent a double.
    world.discord.nonce_window = 0
    return world


async def crash_and_check(world, daemon, state, then=lambda: None):
    assert world.sql("SELECT state FROM jobs WHERE id = 1") == [(state,)]
    await daemon.kill()
    then()
    await world.start()
    await world.settled(jobs=2)

    [issue] = world.github.issues()
    assert said(world.discord.general) == [
        "Filing it.",
        f"✅ Filed #1: Once\n{issue.url}",
        "➡️ Over to **Echo**\nCheck it.",
        "**Echo**\nChecked.",
    ]


async def ask(world):
    daemon = await world.start("luna")
    await world.discord.say(world.discord.general, "@luna file it")
    return daemon


async def test_queued(world):
    daemon = await world.start("luna")
    world.sql("INSERT INTO marks VALUES ('usage-limit.parked-until.auto', ?)", time.time() + 600)
    await world.heard(await world.discord.say(world.discord.general, "@luna file it"))

    await crash_and_check(
        world, daemon, "queued", lambda: world.sql("DELETE FROM marks WHERE key LIKE 'usage%'")
    )

    assert len(world.model.asked("luna")) == 1


async def test_running_takes_over_its_half_written_message_and_reaps_its_orphan(world):
    world.model.script("luna", say("Half of a first try. " * 150, asyncio.Event()))
    daemon = await ask(world)
    await until(lambda: len(said(world.discord.general)) == 2)
    [orphan] = daemon.children()

    await crash_and_check(world, daemon, "running")

    assert not alive(orphan)
    assert world.discord.general.messages[1].versions[0][1].startswith("Half of a first try.")
    assert "Half of" not in world.model.asked("luna")[-1].transcript


@pytest.mark.parametrize("landed", [False, True])
async def test_running_while_its_first_words_are_in_flight(world, landed):
    world.model.script("luna", say("Half", asyncio.Event()))
    hold = world.discord.hold("POST", "/messages$", after=landed)
    daemon = await ask(world)
    await hold.reached.wait()

    await crash_and_check(world, daemon, "running", hold.discard)


@pytest.mark.parametrize("landed", [False, True])
async def test_replied_while_the_issue_is_in_flight(world, landed):
    hold = world.github.hold("POST", "/issues$", after=landed)
    daemon = await ask(world)
    await hold.reached.wait()

    await crash_and_check(world, daemon, "replied", hold.discard)

    assert len(world.model.asked("luna")) == 1


async def test_replied_when_the_issue_lands_only_after_the_restart_has_looked(world):
    world.constants["github.writing.SETTLE_SECONDS"] = 5
    hold = world.github.hold("POST", "/issues$")
    daemon = await ask(world)
    await hold.reached.wait()
    look = world.github.hold("GET", "/issues$", after=True)

    async def land_late():
        await look.reached.wait()
        hold.release()
        look.release()

    await asyncio.gather(land_late(), crash_and_check(world, daemon, "replied"))


@pytest.mark.parametrize("landed", [False, True])
async def test_done_while_the_receipt_is_in_flight(world, landed):
    filing = world.github.hold("POST", "/issues$")
    daemon = await ask(world)
    await until(lambda: filing.reached.is_set() and said(world.discord.general))
    hold = world.discord.hold("POST", "/messages$", after=landed)
    filing.release()
    await hold.reached.wait()

    await crash_and_check(world, daemon, "done", hold.discard)

    assert len(world.model.asked("luna")) == 1


async def test_a_turn_that_keeps_dying_is_given_up_with_an_explanation(world):
    world.model.otherwise = say("Half", asyncio.Event())
    daemon = await ask(world)
    for tries in (1, 2, 3):
        await until(lambda tries=tries: len(world.model.requests) == tries and said(world.discord.general))
        await daemon.kill()
        daemon = await world.start()
    await world.settled(jobs=1)

    [explanation] = said(world.discord.general)
    assert "each of 3 tries" in explanation
    assert len(world.model.requests) == 3


async def test_sigterm_lets_the_turn_finish_and_leaves_no_process(world):
    go = asyncio.Event()
    world.model.script("luna", say("Begin", go, " and end."))
    daemon = await ask(world)
    await until(lambda: said(world.discord.general))
    children = daemon.children()

    daemon.process.terminate()
    await until(lambda: "Stopping" in daemon.err)
    go.set()

    assert (await daemon.result()).code == 0
    assert said(world.discord.general) == ["Begin and end."]
    assert children and not any(map(alive, children))


async def test_a_turn_too_long_for_the_shutdown_runs_again_without_losing_a_try(world):
    world.constants["app.daemon.DRAIN_SECONDS"] = 0.1
    world.model.script("luna", say("Half", asyncio.Event()))
    daemon = await ask(world)
    await until(lambda: said(world.discord.general))

    assert (await daemon.stop()).code == 0

    assert world.sql("SELECT state, attempts FROM jobs") == [("queued", 0)]
    await world.start()
    await world.settled(jobs=2)
    assert said(world.discord.general)[0] == "Filing it."


async def test_a_usage_limit_outlasts_a_crash_without_a_second_notice(world):
    world.use_subscription()
    world.model.script("luna", lambda _: usage_limit(int(time.time()) + 6))
    daemon = await ask(world)
    await until(lambda: said(world.discord.general))
    await until(lambda: world.sql("SELECT 1 FROM outbox WHERE delivered"))

    await daemon.kill()
    await world.start()
    await world.settled(jobs=2)

    assert sum("usage limit" in text for text in said(world.discord.general)) == 1
    first, second = world.model.asked("luna")
    assert second.at - first.at > 5


async def test_ask_finishes_the_job_itself_when_the_daemon_dies(world):
    hold = world.github.hold("POST", "/issues$", after=True)
    daemon = await world.start("luna")
    asking = await world.spawn("ask", "luna", "file it")
    await hold.reached.wait()

    await daemon.kill()
    result = await asking.result()

    assert result.code == 0 and result.out.count("Filing it.") == result.out.count("✅") == 1
    assert len(world.github.issues()) == 1


async def test_the_answer_to_a_killed_ask_is_shown_by_the_next(world):
    hold = world.github.hold("POST", "/issues$", after=True)
    asking = await world.spawn("ask", "luna", "file it")
    await hold.reached.wait()
    await asking.kill()

    result = await world.cli("ask", "social", "hello")

    assert result.out == "Checked.\n" and "✅ Filed #1" in result.err
    assert len(world.github.issues()) == 1
