"""Short runs of the fault campaign and the soak, a crash loop, and a full queue."""

import time

from neural_bridge.store import Store
from neural_bridge.transports.discord.logins import Logins
from scripts.bench.campaign import Campaign
from scripts.bench.soak import Soak
from tests.standins.model import FOREVER, say
from tests.world import said, until


async def test_a_short_fault_campaign_breaks_no_promise(world, gh, redis_server):
    campaign = Campaign(world, redis_server, seed=1)

    verdict, _ = await campaign.run(messages=30, kills=3, patience=180)

    assert {name: cases for name, cases in verdict.broken.items() if cases} == {}
    assert verdict.counts["Messages sent"] == 30 and campaign.faults["kill -9"] == 3


async def test_descriptors_and_children_stay_flat_under_a_limit_of_256(world, gh):
    world.constants["engine.pool._MAX_KEPT"] = 5
    soak = Soak(world, ["luna"], kept=5)
    await soak.start()

    first, last = await soak.run(turns=50, samples=2)

    assert set(soak.problems(first, last)) <= {"memory grew"}, "So few turns say nothing about memory."


def test_a_day_of_crashes_stays_far_below_a_thousand_logins(tmp_path, monkeypatch):
    marks, now, logins = Store(tmp_path / "state.db").marks, 1.8e9, 0
    monkeypatch.setattr(time, "time", lambda: now)
    for _ in range(86_400 // 10):
        now += 10
        if not (ration := Logins(marks, 1)).wait():
            ration.spend()
            logins += 1

    assert 288 < logins < 450
    assert not Logins(marks, 2).wait()
    now -= 365 * 86_400
    now += Logins(marks, 1).wait()
    assert now < 1.8e9 - 364 * 86_400 + 301 and not Logins(marks, 1).wait()


async def test_logins_are_rationed_across_crashes_and_the_owner_is_told_once(world):
    discord = world.discord
    world.constants["transports.discord.logins.BURST"] = 1
    world.model.script("luna", say("Half", FOREVER))
    daemon = await world.start("luna")
    await discord.say(discord.general, "@luna hi")
    await until(lambda: said(discord.general))

    for _ in range(2):
        await daemon.kill()
        daemon = await world.spawn("run")
        await until(lambda daemon=daemon: "being spaced out" in daemon.err)
        await world.settled(jobs=1)

    assert discord.bots["luna"].identifies == 1
    assert said(discord.general) == ["luna here."]
    [alert] = said(discord.dm("luna"))
    assert "keeps restarting" in alert


async def test_a_full_queue_refuses_requests_and_still_takes_commands(world):
    discord = world.discord
    world.constants["core.routing.MAX_OPEN_JOBS"] = 2
    world.model.script("luna", say("Half", FOREVER))
    await world.start("luna")
    await discord.say(discord.general, "@luna one")
    await until(lambda: said(discord.general))

    await discord.say(discord.general, "@luna two")
    await discord.say(discord.general, "@luna three")
    await until(lambda: any("this one was not taken" in text for text in said(discord.general)))
    await world.tell(discord.general, "/stop")
    await world.tell(discord.general, "@luna four")

    assert said(discord.general)[-1] == "luna here."
    await world.settled(jobs=3)
