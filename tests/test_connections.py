"""Reconnects, downtime, bad tokens and a Discord that fails."""

import time

import pytest

from tests.world import THIRTEEN, said, until


async def test_reconnects_rerun_nothing_and_the_missed_message_runs_once(world):
    discord = world.discord
    await world.start("luna", "research")
    bots = discord.bots.values()
    answered = await discord.say(discord.general, "@luna one")
    await world.settled(jobs=1)

    for number in range(5):
        sessions = sum(bot.identifies + bot.resumes for bot in bots)
        await discord.drop(resumable=number in (0, 2))
        if number == 4:
            await discord.say(discord.general, "@luna two")
        await until(
            lambda sessions=sessions: sum(bot.identifies + bot.resumes for bot in bots) >= sessions + 2, 90
        )
        await discord.replay(answered)
    await world.heard(await discord.say(discord.general, "the end"))
    await world.settled(jobs=2)

    assert said(discord.general) == ["luna here."] * 2
    assert len(world.model.requests) == 2


async def test_what_was_sent_while_it_was_down_is_answered_once(world):
    discord = world.discord
    await discord.say(discord.general, "@luna from before it was ever started", at=time.time() - 5)
    daemon = await world.start("luna", "research")
    await daemon.stop()

    thread, archived = (discord.add_thread(discord.general, name) for name in ("new", "archived"))
    for number in range(150):
        await discord.say(discord.general, f"chatter {number}", discord.stranger_id)
    places = [discord.general, thread, archived, discord.dm("research")]
    for place in places:
        await discord.say(place, f"{discord.bots['research'].mention} missed")
    archived.archived = True
    world.constants["transports.discord.history._SHORTEST_ARCHIVE"] = 0
    daemon = await world.start()
    await world.settled(jobs=4)
    await daemon.stop()
    await world.start()
    await world.heard(await discord.say(discord.general, "the end"))

    await world.settled(jobs=4)
    assert [said(place) for place in places] == [["research here."]] * 4


async def test_a_live_message_does_not_hide_an_unread_gap(world):
    discord = world.discord
    await (await world.start("luna")).stop()
    await discord.say(discord.general, "@luna missed")
    outage = discord.fail("GET", "/messages$", status=503, times=1000)
    daemon = await world.start()
    await discord.say(discord.general, "@luna live")
    await world.settled(jobs=1)
    await daemon.kill()

    outage.clear()
    await world.start()

    await world.settled(jobs=2)
    assert "missed" in world.model.requests[-1].prompt


async def test_one_revoked_token_leaves_twelve_bots_and_tells_the_owner_once(world):
    discord = world.discord
    world.add_bots(*THIRTEEN)
    discord.bots["social"].revoked = True
    daemon = await world.start()

    def alerts():
        return [text for agent in THIRTEEN for text in said(discord.dm(agent))]

    [alert] = await until(alerts)
    assert "token of social" in alert and "NB_DISCORD_TOKEN_SOCIAL" in alert
    assert sum(bot.online for bot in discord.bots.values()) == 12
    await daemon.stop()
    await world.start()
    await discord.say(discord.general, "@social are you there?")
    await world.settled(jobs=1)

    assert said(discord.general) == ["**Social**\nsocial here."]
    assert alerts() == [alert]
    assert discord.bots["social"].token not in world.logs()


async def test_a_token_revoked_while_running_is_reported_and_its_mention_still_works(world):
    discord = world.discord
    await world.start("luna", "echo")

    await discord.revoke("echo")
    [alert] = await until(lambda: said(discord.dm("luna")))
    await discord.say(discord.general, f"{discord.bots['echo'].mention} hi")
    await world.settled(jobs=1)

    assert "token of echo" in alert
    assert said(discord.general) == ["**Echo**\necho here."]


@pytest.mark.parametrize(
    ("fault", "cure"),
    [
        ("intent", "turn on Message Content Intent"),
        ("owner", "Add `discord: {owner_ids:"),
        ("paste", "has spaces or stray characters"),
    ],
)
async def test_with_no_bot_able_to_hear_the_daemon_exits_and_says_why(world, fault, cure):
    world.add_bots("luna")
    if fault == "intent":
        world.discord.bots["luna"].content_intent = False
    elif fault == "owner":
        world.configure(discord={})
    else:
        world.env["NB_DISCORD_TOKEN_LUNA"] = "two\nlines"

    result = await world.cli("run")

    assert result.code == 78 and cure in result.err


async def test_a_problem_that_was_mended_before_anyone_could_be_told_is_not_announced(world):
    world.add_bots("luna", "echo")
    luna, echo = world.discord.bots.values()
    luna.revoked = echo.revoked = True
    assert (await world.cli("run")).code == 78

    luna.revoked = False
    await world.start()

    await until(lambda: said(world.discord.dm("luna")))
    await world.quiet()
    [alert] = said(world.discord.dm("luna"))
    assert "token of echo" in alert


async def test_a_token_comes_from_the_keyring_and_is_missed_when_it_is_gone(world):
    token = world.discord.add_bot("senior-pm").token
    (world.folder / "ring.py").write_text(
        "import keyring.backends.null\n"
        "class Ring(keyring.backends.null.Keyring):\n"
        "    def get_password(self, *item):\n"
        f"        return {{('neural-bridge-discord-bot-senior-pm', 'owner'): ' {token} '}}.get(item)\n"
    )
    world.env |= {"PYTHONPATH": str(world.folder), "PYTHON_KEYRING_BACKEND": "ring.Ring"}

    daemon = await world.start()
    await world.discord.say(world.discord.general, "@senior-pm hi")
    await world.settled(jobs=1)
    await daemon.stop()
    world.env["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
    deaf = await world.cli("run")

    assert said(world.discord.general, "senior-pm") == ["senior-pm here."]
    assert deaf.code == 78 and "No Discord token is found any more" in deaf.err


async def test_a_failed_first_handshake_is_tried_again(world):
    world.discord.refuse_handshakes = 1
    await world.start("luna")

    await world.discord.say(world.discord.general, "@luna hi")
    await world.settled(jobs=1)

    assert said(world.discord.general) == ["luna here."]


@pytest.mark.parametrize(("status", "after"), [(503, False), (503, True), (None, True)])
async def test_a_failed_send_is_repeated_without_a_double(world, status, after):
    discord = world.discord
    discord.nonce_window = 0
    await world.start("luna")
    await discord.say(discord.general, "@luna hi")
    await world.settled(jobs=1)

    fault = discord.fail("POST", "/messages$", status=status, after=after)
    await discord.say(discord.general, "@luna hi")
    await world.settled(jobs=2)

    assert fault.hits == 1
    assert said(discord.general) == ["luna here."] * 2


async def test_an_answer_reaches_the_owner_even_where_its_bot_may_not_post(world):
    discord, locked = world.discord, world.discord.add_channel("locked")
    discord.general.muted.add("research")
    locked.muted.update(["luna", "research"])
    await world.start("luna", "research")

    await discord.say(discord.general, "@research hi")
    await discord.say(locked, "@research hi")
    await world.settled(jobs=2)

    assert said(discord.general) == said(discord.general, "luna") == ["**Research**\nresearch here."]
    [rerouted] = said(discord.dm("research"))
    assert f"cannot post in <#{locked.id}>" in rerouted and rerouted.endswith("research here.")


async def test_a_second_daemon_is_refused(world):
    daemon = await world.start("luna")

    result = await world.cli("run")

    assert result.code == 78 and f"process {daemon.process.pid}" in result.err


async def test_a_bot_that_cannot_log_in_silences_nobody(world):
    discord = world.discord
    world.constants["transports.crew.PATIENCE"] = 1
    discord.fail("GET", "/users/@me$", status=503, times=1000).matches = lambda request: (
        request.path.endswith("/users/@me")
        and discord.bots["research"].token in request.headers["Authorization"]
    )
    world.add_bots("luna", "research")
    await world.spawn("run")
    await until(lambda: discord.bots["luna"].online)

    await world.tell(discord.general, "@research hi")
    await world.tell(discord.general, "@luna hi")

    assert said(discord.general) == ["**Research**\nresearch here.", "luna here."]


async def test_a_token_for_a_mistyped_agent_is_named(world):
    world.env["NB_TELEGRAM_TOKEN_LUNNA"] = "a-dummy-token"

    result = await world.cli("agents")

    assert result.code == 1 and "Did you mean `NB_TELEGRAM_TOKEN_LUNA`?" in result.err
