"""The Discord stand-in, checked with real discord.py clients."""

import asyncio
import time

import aiohttp
import discord
import pytest
import yarl
from discord.gateway import DiscordWebSocket

from tests.standins.discord import Discord


class Client(discord.Client):
    def __init__(self, content):
        intents = discord.Intents(guilds=True, messages=True, message_content=content)
        super().__init__(intents=intents, guild_ready_timeout=0.02)
        self.heard = asyncio.Queue()

    async def before_identify_hook(self, shard_id, *, initial=False):
        """Skips the five seconds that the library waits before a second IDENTIFY."""

    async def on_message(self, message):
        self.heard.put_nowait(message)

    async def next(self):
        return await asyncio.wait_for(self.heard.get(), 5)


@pytest.fixture
async def d(monkeypatch):
    d = Discord()
    await d.start()
    d.add_bot("research")
    d.add_bot("docs")
    monkeypatch.setattr(discord.http.Route, "BASE", d.api_url)
    monkeypatch.setattr(DiscordWebSocket, "DEFAULT_GATEWAY", yarl.URL(d.gateway_url))
    yield d
    await d.stop()
    assert d.unknown == []


@pytest.fixture
async def connect(d):
    clients = []

    async def connect(name="research", content=True):
        client = Client(content)
        await client.login(d.bots[name].token)
        client.task = asyncio.create_task(client.connect())
        clients.append(client)
        ready = asyncio.create_task(client.wait_until_ready())
        await asyncio.wait([client.task, ready], timeout=5, return_when=asyncio.FIRST_COMPLETED)
        ready.cancel()
        if client.task.done():
            client.task.result()
        return client

    yield connect
    for client in clients:
        await client.close()
        client.task.cancel()
        await asyncio.gather(client.task, return_exceptions=True)


async def refusal(request):
    with pytest.raises(discord.HTTPException) as caught:
        await request
    return caught.value.status, caught.value.code


async def test_mentions_and_replies_arrive_as_each_bots_intents_allow(d, connect):
    research, docs = await connect(), await connect("docs", content=False)
    question = await d.say(d.general, f"{d.bots['research'].role_mention} hello", attachments=["a.png"])
    heard = await research.next()
    assert heard.role_mentions == [heard.guild.self_role]
    assert (heard.author.id, heard.attachments[0].filename) == (d.owner_id, "a.png")
    assert (await docs.next()).content == ""

    await docs.get_channel(d.general.id).send("  answer\n")
    assert (await docs.next()).content == "answer"
    await d.say(d.general, "thanks", reply_to=d.general.messages[-1])
    reply = await docs.next()
    assert (reply.content, reply.reference.resolved.content) == ("thanks", "answer")
    assert [user.id for user in reply.mentions] == [docs.user.id]

    await heard.add_reaction("👀")
    await heard.channel.typing()
    assert question.reactions == [("research", "👀")]
    assert [name for _, name in d.general.typing] == ["research"]


async def test_messages_are_checked(d, connect):
    d.rate_limits = False
    client = await connect()
    channel = client.get_channel(d.general.id)
    await channel.send("😀" * 1000)
    assert await refusal(channel.send("😀" * 1000 + "!")) == (400, 50035)
    assert await refusal(channel.send(" \n")) == (400, 50006)
    assert await refusal(channel.send("hi", nonce="n" * 26)) == (400, 50035)
    theirs = await d.say(d.general, "mine")
    assert await refusal(channel.get_partial_message(theirs.id).edit(content="no")) == (403, 50005)
    assert await refusal(client.fetch_channel(1)) == (404, 10003)

    first = await channel.send("once", nonce="n")
    assert (await channel.send("twice", nonce="n")).id == first.id
    assert (await channel.fetch_message(first.id)).nonce is None
    await first.delete()
    assert await refusal(channel.send("again", nonce="n")) == (404, 10008)
    d.nonce_window = 0
    assert (await channel.send("again", nonce="n")).id != first.id


async def test_an_edit_can_ping_and_unfurl_what_the_send_did_not(d, connect):
    channel = (await connect()).get_channel(d.general.id)
    text = f"<@{d.owner_id}> https://example.com"
    sent = await channel.send(text, allowed_mentions=discord.AllowedMentions.none(), suppress_embeds=True)
    [stored] = d.general.messages
    assert (stored.pinged, stored.unfurled) == (False, False)
    await sent.edit(content=text + "/more")
    assert (stored.pinged, stored.unfurled, len(stored.versions)) == (True, True, 2)


async def test_a_bot_is_kept_out_of_what_is_not_its_own(d, connect):
    secret = d.add_channel("secret")
    secret.hidden_from.add("research")
    d.general.muted.add("research")
    client = await connect()
    hidden = client.get_channel(secret.id)
    assert not hidden.permissions_for(hidden.guild.me).view_channel
    assert await refusal(hidden.send("hi")) == (403, 50001)
    assert await refusal(client.get_channel(d.general.id).send("hi")) == (403, 50013)
    assert await refusal(client.fetch_channel(d.dm("docs").id)) == (403, 50001)

    for channel in secret, d.add_thread(secret, "inside"), d.dm("docs"), d.dm("research"):
        await d.say(channel, "hello")
    own = await (await client.fetch_user(d.owner_id)).create_dm()
    assert (await client.next()).channel.id == own.id == d.dm("research").id


async def test_archived_threads_are_listed_refuse_edits_and_reopen(d, connect):
    older, newer = d.add_thread(d.general, "older"), d.add_thread(d.general, "newer")
    older.archived = True
    client = await connect()
    assert client.get_channel(older.id) is None
    sent = await client.get_channel(newer.id).send("hi")
    newer.archived = True
    listed = [thread async for thread in client.get_channel(d.general.id).archived_threads()]
    assert [thread.name for thread in listed] == ["newer", "older"]
    assert await refusal(sent.edit(content="late")) == (400, 50083)
    await listed[0].edit(archived=False)
    await listed[1].send("hi")
    assert not newer.archived and not older.archived


async def test_history_pages_in_both_directions(d, connect):
    said = [await d.say(d.general, str(n)) for n in range(230)]
    old = await d.say(d.general, "old", at=time.time() - 3600)
    channel = (await connect()).get_channel(d.general.id)
    ids = [message.id for message in said]
    assert channel.last_message_id == ids[-1]
    assert [m.id async for m in channel.history(limit=None, after=discord.Object(old.id))] == ids
    assert [m.id async for m in channel.history(limit=None)] == [*reversed(ids), old.id]


async def test_the_sixth_send_waits_for_the_window(d, connect):
    d.rate_window = 1
    one, other = [(await connect()).get_channel(d.general.id) for _ in range(2)]
    began = time.monotonic()
    for n in range(4):
        await one.send(str(n))
    # Each client believes that the last place in the window is its own.
    await asyncio.gather(one.send("fifth"), other.send("sixth"))
    assert d.limited == 1
    assert d.general.messages[-1].versions[0][0] - began >= 1


async def test_a_resume_replays_and_a_new_session_does_not(d, connect):
    client, bot = await connect(), d.bots["research"]
    await d.drop()
    assert not bot.online
    await d.say(d.general, "kept")
    assert (await client.next()).content == "kept"
    assert (bot.identifies, bot.resumes) == (1, 1)

    await d.drop(resumable=False)
    await d.say(d.general, "lost")
    await client.wait_for("ready", timeout=5)
    await d.replay(await d.say(d.general, "new"))
    assert [(await client.next()).content for _ in range(2)] == ["new", "new"]
    assert bot.identifies == 2


async def test_the_gateway_turns_bots_away(d, connect):
    d.refuse_handshakes = 1
    async with aiohttp.ClientSession() as http:
        with pytest.raises(aiohttp.WSServerHandshakeError, match="503"):
            await http.ws_connect(d.gateway_url)

    d.bots["docs"].content_intent = False
    with pytest.raises(discord.PrivilegedIntentsRequired):
        await connect("docs")

    client = await connect()
    await d.revoke("research")
    with pytest.raises(discord.ConnectionClosed, match="4004"):
        await asyncio.wait_for(client.task, 5)
    async with Client(content=True) as again:
        with pytest.raises(discord.LoginFailure):
            await again.login(d.bots["research"].token)


async def test_faults_and_holds_fall_on_either_side_of_the_commit(d, connect):
    d.rate_limits = False
    channel = (await connect()).get_channel(d.general.id)
    d.fail("POST", "/messages$", status=503)
    assert await refusal(channel.send("refused")) == (503, 0)
    d.fail("POST", "/messages$", status=None, after=True)
    with pytest.raises(aiohttp.ClientError):
        await channel.send("unanswered")

    hold = d.hold("POST", "/messages$")
    sending = asyncio.create_task(channel.send("discarded"))
    await hold.reached.wait()
    hold.discard()
    with pytest.raises(aiohttp.ClientError):
        await sending

    hold = d.hold("POST", "/messages$", after=True)
    sending = asyncio.create_task(channel.send("held"))
    await hold.reached.wait()
    assert [message.content for message in d.general.messages] == ["unanswered", "held"]
    assert not sending.done()
    hold.release()
    await sending


async def test_a_held_request_can_commit_after_its_client_has_gone(d, connect):
    client = await connect()
    hold = d.hold("POST", "/messages$")
    sending = asyncio.create_task(client.get_channel(d.general.id).send("late"))
    await hold.reached.wait()
    sending.cancel()
    await asyncio.sleep(0.05)
    hold.release()
    assert (await client.next()).content == "late"


async def test_stopping_does_not_wait_for_clients(d, connect):
    await connect()
    await asyncio.wait_for(d.stop(), 1)
