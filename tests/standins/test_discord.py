"""The Discord stand-in, checked with real discord.py clients."""

import asyncio
import io
import time

import aiohttp
import discord
import pytest
import yarl
from discord import app_commands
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


def view(*labels):
    view = discord.ui.View(timeout=None)
    for label in labels:
        view.add_item(discord.ui.Button(label=label, custom_id=f"do:{label}"))
    return view


async def received(client, tapping):
    tap = await tapping
    return tap, await client.wait_for("interaction", timeout=5)


async def test_buttons_and_files_are_checked_and_outlive_edits(d, connect):
    d.rate_limits = False
    client = await connect()
    channel, data = client.get_channel(d.general.id), b"\r\n--\xff\r\n\r\n".ljust(10 << 20, b"\n")
    d.hold("POST", "/messages$").release()
    sent = await channel.send(file=discord.File(io.BytesIO(data), "é.bin"), view=view("Yes", "No"))
    [stored] = d.general.messages
    sent = await sent.edit(content="text")
    assert (sent.attachments[0].size, stored.files) == (len(data), {"é.bin": data})
    assert [(b.label, b.custom_id, b.disabled) for b in stored.buttons][1] == ("No", "do:No", False)
    await sent.edit(view=None, attachments=[])
    assert (stored.content, stored.buttons, stored.files) == ("text", [], {})
    assert await refusal(sent.edit(content=None)) == (400, 50006)
    assert await refusal(channel.send(file=discord.File(io.BytesIO(data + b"!"), "big"))) == (413, 40005)

    def row(*buttons):
        body = {"components": [{"type": 1, "components": [{"type": 2, "style": 1, **b} for b in buttons]}]}
        return client.http.request(discord.http.Route("POST", f"/channels/{channel.id}/messages"), json=body)

    six = [{"label": "x" * 80, "custom_id": str(n) * 100} for n in range(6)]
    await row(*six[:5])
    for bad in six, [], six[:1] * 2, [six[0] | {"label": "x" * 81}], [six[0] | {"custom_id": "x" * 101}]:
        assert await refusal(row(*bad)) == (400, 50035)


@pytest.mark.parametrize("private", [False, True])
async def test_a_press_and_a_stale_press_reach_a_dynamic_item(d, connect, private):
    done = asyncio.Queue()

    class Item(discord.ui.DynamicItem[discord.ui.Button], template="do:.*"):
        @classmethod
        async def from_custom_id(cls, interaction, item, match):
            return cls(item)

        async def callback(self, interaction):
            await interaction.response.edit_message(content="done", view=None)
            await interaction.followup.send("noted", ephemeral=True)
            done.put_nowait((interaction.user.id, interaction.guild_id))

    client, place = await connect(), d.dm("research") if private else d.general
    client.add_dynamic_items(Item)
    await client.get_partial_messageable(place.id).send("sure?", view=view("Yes"))
    [card] = place.messages
    for button, user in ("Yes", d.owner_id), (card.buttons[0], d.owner_id if private else d.stranger_id):
        tap = await d.press(card, button, user=user)
        assert await asyncio.wait_for(done.get(), 5) == (user, None if private else d.guild_id)
        assert 0 < tap.acknowledged < 3 and tap.private == ["noted"]
        assert (place.messages, card.content, card.buttons) == ([card], "done", [])


async def test_an_interaction_is_acknowledged_once_and_in_time(d, connect):
    client = await connect()
    await client.get_channel(d.general.id).send("sure?", view=view("Yes"))
    [card] = d.general.messages
    tap, it = await received(client, d.press(card, "Yes"))
    assert await refusal(it.followup.send("early")) == (404, 10015)
    await it.response.defer()
    assert await refusal(discord.InteractionResponse(it).defer()) == (400, 40060)
    await it.edit_original_response(content="edited")
    await (await it.followup.send("public")).edit(content="aloud")
    assert [message.content for message in d.general.messages] == ["edited", "aloud"]
    tap.at -= 15 * 60
    assert await refusal(it.followup.send("expired")) == (401, 50027)

    tap, it = await received(client, d.press(card, "Yes"))
    tap.at -= 3
    assert await refusal(it.response.send_message("late")) == (404, 10062)
    assert tap.acknowledged is None

    tap, it = await received(client, d.press(card, "Yes"))
    await it.response.defer(thinking=True, ephemeral=True)
    assert tap.private == []
    await it.followup.send("private, like the deferral")
    assert tap.private == [(await it.original_response()).content] and len(d.general.messages) == 2


async def test_commands_are_registered_and_used(d, connect):
    client, bot, guild = await connect(), d.bots["research"], discord.Object(d.guild_id)
    tree, group = app_commands.CommandTree(client), app_commands.Group(name="notes", description="Notes")

    @tree.command()
    async def greet(interaction: discord.Interaction, name: str, times: int = 1):
        await interaction.response.send_message(name * times)

    @group.command()
    async def find(interaction: discord.Interaction, text: str):
        await interaction.response.send_message(text, ephemeral=True)

    tree.add_command(group, guild=guild)
    await tree.sync()
    [synced] = await tree.sync(guild=guild)
    assert await tree.fetch_commands(guild=guild) == [synced]
    for bad in {"name": "Up"}, {"name": "x" * 33}, {"description": ""}, {"description": "x" * 101}:
        body = [greet.to_dict(tree) | bad]
        assert await refusal(client.http.bulk_upsert_global_commands(bot.id, body)) == (400, 50035)
    assert (bot.commands, bot.syncs) == (["greet", "notes"], 2)

    await d.slash(d.dm("research"), "research", "greet", name="hi", times=2)
    assert (await client.next()).content == d.dm("research").messages[0].content == "hihi"
    tap = await d.slash(d.general, "research", "notes find", user=d.stranger_id, text="x")
    await client.wait_for("app_command_completion", check=lambda it, _: it.id == tap.id, timeout=5)
    assert (tap.private, d.general.messages) == (["x"], [])
    with pytest.raises(AssertionError, match="not registered"):
        await d.slash(d.dm("research"), "research", "notes find", text="x")
    with pytest.raises(AssertionError, match="requires name"):
        await d.slash(d.general, "research", "greet")
