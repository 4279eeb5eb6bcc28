"""The HTTP client under python-telegram-bot."""

import asyncio
import random

import psutil
import pytest
from telegram.error import InvalidToken, NetworkError, TimedOut

from neural_bridge.core.health import Health
from neural_bridge.store import Store
from neural_bridge.tokens import Token
from neural_bridge.transports.telegram import bot
from tests.world import said, until


@pytest.fixture
def telegram(world, monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(bot, "API_URL", world.telegram.base_url)
    world.telegram.add_bot("luna")
    return world.telegram


async def test_a_cancelled_request_loses_no_connection(telegram):
    await telegram.say(chat := telegram.dm("luna"), "hi")
    moments, before = random.Random(1), psutil.Process().num_fds()
    async with bot.logged_in_with(telegram.bots["luna"].token) as client:
        for _ in range(400):
            hint = asyncio.create_task(client.send_chat_action(chat.id, "typing"))
            for _ in range(moments.randint(1, 30)):
                await asyncio.sleep(0)
            hint.cancel()
            await client.get_me()

        await client.send_message(chat.id, "Still here: a+b & 100%")
        # Both ends of each connection are in this process.
        await until(lambda: psutil.Process().num_fds() <= before + 10, 10)

    assert said(chat) == ["Still here: a+b & 100%"]


async def test_silence_and_a_cut_connection_are_errors_that_hold_no_token(telegram):
    async with bot.logged_in_with(token := telegram.bots["luna"].token) as client:
        telegram.hold("POST", "getMe")
        with pytest.raises(TimedOut):
            await client.get_me(read_timeout=0.05)
        telegram.fail("POST", "getMe", status=None)
        with pytest.raises(NetworkError, match=r"Disconnected|ClientOSError") as cut:
            await client.get_me()

    assert token not in str(cut.value)


async def test_the_environments_proxy_is_used_unless_the_host_is_excepted(world, telegram, monkeypatch):
    # Any other server will do. Its 404 is how Telegram refuses a token.
    monkeypatch.setenv("http_proxy", world.model.url)
    with pytest.raises(InvalidToken):
        async with bot.logged_in_with(telegram.bots["luna"].token):
            pass
    assert telegram.requests == []

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    async with bot.logged_in_with(telegram.bots["luna"].token):
        assert telegram.requests == [("luna", "getMe")]


async def test_a_misshapen_update_is_passed_over_and_one_that_is_not_stored_counts_as_down(
    telegram, tmp_path, caplog, monkeypatch
):
    store, luna, heard, full = Store(tmp_path / "state.db"), telegram.bots["luna"], [], True
    monkeypatch.setattr(bot.Bot, "back_off", lambda self, afresh: asyncio.sleep(0.01))

    async def hear(_bot, update):
        heard.append(update.message.text)
        if full:
            raise RuntimeError("It was not committed.")

    # It lacks fields that the library counts on.
    luna.deliver("message", {"message_id": 1, "text": "private words"})
    await telegram.say(telegram.dm("luna"), "next")
    listener = bot.Bot("luna", Token(luna.token, ""), Health(store, lambda: None), hear)
    running = asyncio.create_task(listener.run())
    await until(lambda: len(heard) > 2)

    # Never connected in between, or the time to an alert would start again.
    [down] = [each for each in store.conditions.all() if each.kind == "bot"]
    assert "cannot store" in down.detail and down.failures == 2 and listener.logged_in and luna.pending
    full = False
    await until(lambda: not luna.pending)
    running.cancel()
    [alert] = store.outbox.waiting()
    assert "passed over it" in alert.text and set(heard) == {"next"} and "private words" not in caplog.text
