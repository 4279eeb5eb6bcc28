"""The Telegram stand-in, checked with real python-telegram-bot clients."""

import asyncio
import time

import pytest
import telegram
from telegram import InlineKeyboardButton, InlineKeyboardMarkup, MessageEntity
from telegram.error import BadRequest, Conflict, InvalidToken, NetworkError, RetryAfter
from telegram.request import HTTPXRequest

from tests.standins.telegram import Telegram
from tests.standins.telegram.limits import Budget

pytestmark = pytest.mark.filterwarnings("ignore::telegram.warnings.PTBDeprecationWarning")


@pytest.fixture
async def t():
    t = Telegram()
    await t.start()
    yield t
    await t.stop()
    assert t.unknown == []


@pytest.fixture
async def connect(t):
    request = HTTPXRequest(httpx_kwargs={"trust_env": False, "verify": False})

    def connect(name):
        token = t.add_bot(name).token
        return telegram.Bot(token, t.base_url, t.base_file_url, request, get_updates_request=request)

    yield connect
    await request.shutdown()


@pytest.fixture
def bot(connect):
    return connect("research")


def keys(data="yes"):
    return InlineKeyboardMarkup([[InlineKeyboardButton("Approve", callback_data=data)]])


async def heard(bot):
    return [update.message for update in await bot.get_updates()]


async def polling(t, bot):
    polls = t.bots["research"].polls
    task = asyncio.create_task(bot.get_updates(timeout=30))
    while t.bots["research"].polls == polls:
        await asyncio.sleep(0.005)
    return task


async def test_only_a_higher_offset_confirms(t, bot):
    for text in "🙂 @research_bot /status", "two":
        await t.say(t.dm("research"), text)
    [first] = await bot.get_updates(limit=1)
    assert list(first.message.parse_entities().values()) == ["@research_bot", "/status"]
    assert len(await bot.get_updates(offset=first.update_id)) == 2
    assert len(await bot.get_updates(offset=first.update_id + 1)) == len(t.bots["research"].pending) == 1


async def test_a_poll_ends_on_a_rival_a_message_or_a_stop(t, bot):
    assert not t.bots["research"].online
    first, second = await polling(t, bot), await polling(t, bot)
    with pytest.raises(Conflict):
        await first
    assert t.bots["research"].online
    await t.say(t.dm("research"), "hello")
    assert len(await second) == 1
    await bot.delete_webhook(drop_pending_updates=True)
    third = await polling(t, bot)
    await asyncio.wait_for(t.stop(), 2)
    assert await third == ()


async def test_groups_number_and_filter_messages_for_each_bot(t, bot, connect):
    docs, basic, big = connect("docs"), t.add_group("basic"), t.add_group("big", supergroup=True)
    await t.say(basic, "one")
    await t.say(big, "two")
    answer = await bot.send_message(big.id, "from a bot")
    ours, theirs = await heard(bot), await heard(docs)
    assert [a.id == b.id for a, b in zip(ours, theirs, strict=True)] == [False, True]
    with pytest.raises(BadRequest, match="replied not found"):
        await docs.send_message(basic.id, "x", reply_to_message_id=ours[0].id)

    t.bots["research"].privacy = True
    assert not (await bot.get_me()).can_read_all_group_messages
    for text in "@research_bot hi", "/status@docs_bot", "/status@research_bot":
        await t.say(big, text)
    await t.say(big, "why?", reply_to=big.messages[1], quote="a bot")
    command, reply = (await heard(bot))[2:]
    assert command.text == "/status@research_bot"
    assert (reply.reply_to_message.id, reply.quote.text) == (answer.id, "a bot")


async def test_limits_bite(t, bot):
    def link(url):
        return {"text": "x", "entities": [MessageEntity("text_link", 0, 1, url=url)]}

    for reason, arguments in [
        ("too long", {"text": "🙂" * 2049}),
        ("non-empty", {"text": " \n"}),
        ("after the end", {"text": "x", "entities": [MessageEntity("bold", 0, 2)]}),
        ("middle", {"text": "🙂", "entities": [MessageEntity("bold", 0, 1)]}),
        ("host is empty", link("/notes/a.md")),
        ("wrong http url", link("http://localhost:8000")),
        ("button_data_invalid", {"text": "x", "reply_markup": keys("é" * 33)}),
        ("parse_mode", {"text": "x", "parse_mode": "HTML"}),
    ]:
        with pytest.raises(BadRequest, match=f"(?i){reason}"):
            await bot.send_message(t.owner_id, **arguments)
    assert t.unknown.pop() == ("sendMessage", "parse_mode")
    with pytest.raises(BadRequest, match="caption is too long"):
        await bot.send_document(t.owner_id, b"x", caption="x" * 1025)

    bold = [MessageEntity("bold", 2 * n, 1) for n in range(101)]
    sent = await bot.send_message(t.owner_id, "x" * 4096, entities=bold)
    [message] = t.dm("research").messages
    assert len(message.entities) == 100
    with pytest.raises(BadRequest, match=r"(?i)reaction_invalid"):
        await sent.set_reaction(telegram.ReactionTypeEmoji("✅"))
    await sent.set_reaction("👀")
    assert message.reactions == [("research", "👀")]


async def test_edits_and_taps(t, bot):
    sent = await bot.send_message(t.owner_id, "Sure?", reply_markup=keys())
    [message] = t.dm("research").messages
    tap = await t.press(message, "Approve")
    [update] = await bot.get_updates()
    await update.callback_query.answer("Done")
    assert tap.acknowledged is not None and tap.private == ["Done"]

    with pytest.raises(BadRequest, match="not modified"):
        await sent.edit_text("Sure?\n", reply_markup=keys())
    await sent.edit_text("https://example.org", disable_web_page_preview=True)
    assert not message.buttons and not message.unfurled
    await sent.edit_text("https://example.org/a")
    assert message.unfurled and len(message.versions) == 3
    await sent.delete()
    with pytest.raises(BadRequest, match="to edit not found"):
        await sent.edit_text("gone")


async def test_files(t, bot, connect):
    dm = t.dm("research")
    await t.say(dm, "look", files=[("a.jpg", b"picture")], album="1", forwarded=True)
    await t.say(dm, files=[("big.pdf", bytes(21 * 2**20))])
    photo, big = await heard(bot)
    assert (photo.caption, photo.media_group_id, photo.forward_origin.type) == ("look", "1", "hidden_user")
    assert await (await photo.photo[-1].get_file()).download_as_bytearray() == b"picture"
    with pytest.raises(BadRequest, match="too big"):
        await big.document.get_file()
    with pytest.raises(BadRequest, match="file_id"):
        await connect("docs").get_file(photo.photo[-1].file_id)
    await bot.send_voice(dm.id, b"OggS...")
    assert dm.messages[-1].is_voice


async def test_faults(t, bot):
    t.fail("POST", "/sendDocument$", 502, after=True)
    with pytest.raises(NetworkError, match="Bad Gateway"):
        await bot.send_document(t.owner_id, b"a\r\n\r\nb\r\n", filename="é.md")
    assert t.dm("research").messages[0].files == {"é.md": b"a\r\n\r\nb\r\n"}
    t.fail("POST", "/sendMessage$", 429)
    with pytest.raises(RetryAfter):
        await bot.send_message(t.owner_id, "x")
    t.bots["research"].conflict = True
    with pytest.raises(Conflict):
        await bot.get_updates()
    t.bots["research"].revoked = True
    with pytest.raises(InvalidToken):
        await bot.get_me()


async def test_a_burst_is_limited(t, bot):
    t.rate_limits = True
    with pytest.raises(RetryAfter):
        for _ in range(20):
            await bot.send_message(t.owner_id, "x")
    assert t.limited == 1


@pytest.mark.parametrize(("group", "wait"), [(False, 0), (True, 40)])
def test_a_group_takes_twenty_a_minute(monkeypatch, group, wait):
    budget, seconds = Budget(group), iter(range(100, 200))
    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: next(seconds))
        assert [budget.spend() for _ in range(21)] == [0] * 20 + [wait]
