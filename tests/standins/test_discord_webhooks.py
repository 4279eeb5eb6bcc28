"""The Discord stand-in's incoming files, webhooks and roles, checked with real discord.py clients."""

import io

import aiohttp
import discord
import pytest

from tests.standins import test_discord
from tests.standins.test_discord import received, refusal, view

d, connect = test_discord.d, test_discord.connect


@pytest.fixture
async def client(d, connect):
    d.rate_limits = False
    d.bots["research"].manage_webhooks = d.bots["research"].manage_roles = True
    return await connect()


@pytest.fixture
async def hook(d, client):
    return await client.get_channel(d.general.id).create_webhook(name="Team")


async def test_files_are_served_until_they_expire(d, client):
    said = await d.say(d.general, "look", files=[("é #1.txt", b"hello"), ("a.unheard", b"\0")])
    heard = await client.next()
    text, other = heard.attachments
    assert (text.size, text.content_type, other.content_type) == (5, "text/plain; charset=utf-8", None)
    assert await text.read() == b"hello"

    d.expire_attachments()
    assert await refusal(text.read()) == (404, 0)
    renewed = (await heard.fetch()).attachments[0]
    assert await renewed.read() == b"hello"
    await d.delete(said)
    assert await refusal(renewed.read()) == (404, 0)


async def test_a_voice_note_and_a_forward_have_no_text_of_their_own(d, client, connect):
    ogg = b"OggS\0\4" + (120_000).to_bytes(8, "little")
    await d.say(d.general, voice=ogg)
    heard = await client.next()
    [note] = heard.attachments
    assert (heard.content, heard.flags.voice, note.is_voice_message()) == ("", True, True)
    assert (note.duration, note.content_type, await note.read()) == (2.5, "audio/ogg", ogg)

    docs = await connect("docs", content=False)
    await d.say(d.general, forward=("news", [("a.pdf", b"%PDF")]))
    heard = await client.next()
    [snapshot] = heard.message_snapshots
    assert (heard.content, heard.attachments) == ("", [])
    assert (heard.type, heard.reference.type) == (
        discord.MessageType.default,
        discord.MessageReferenceType.forward,
    )
    assert (snapshot.content, await snapshot.attachments[0].read()) == ("news", b"%PDF")
    assert (await docs.next()).message_snapshots[0].content == ""


async def test_managing_takes_permission(d, client, connect):
    granted = client.guilds[0].me.guild_permissions
    assert granted.manage_webhooks and granted.manage_roles
    channel = (await connect("docs")).get_channel(d.general.id)
    granted = channel.permissions_for(channel.guild.me)
    assert not granted.manage_webhooks and not granted.manage_roles
    for request in channel.webhooks(), channel.create_webhook(name="a"), channel.guild.create_role():
        assert await refusal(request) == (403, 50013)


async def test_webhooks_are_listed_and_limited(d, client, hook):
    channel = client.get_channel(d.general.id)
    d.add_webhook(d.general, "Theirs", d.bots["docs"])
    ours, theirs = await channel.webhooks()
    assert (ours.token, ours.user.id, theirs.token) == (hook.token, client.user.id, None)
    for name in "x" * 81, " ", "My Discord", "CLYDE":
        assert await refusal(channel.create_webhook(name=name)) == (400, 50035)
        assert await refusal(hook.send("hi", username=name)) == (400, 50035)
    assert await refusal(hook.send("hi", avatar_url="data:image/png;base64,AA")) == (400, 50035)
    thread = d.add_thread(d.general, "side")
    assert await refusal(client.http.create_webhook(thread.id, name="a")) == (404, 10003)
    for _ in range(13):
        await channel.create_webhook(name="x" * 80)
    assert await refusal(channel.create_webhook(name="a")) == (400, 30007)

    assert await refusal(discord.Webhook.partial(hook.id, "no", client=client).send("hi")) == (401, 50027)
    d.general.webhooks.pop(0)
    assert await refusal(hook.send("hi")) == (404, 10015)


async def test_a_webhook_speaks_under_any_name(d, client, hook):
    text, avatar = f"<@{d.owner_id}> https://example.com", "https://example.com/a.png"
    quiet = {"allowed_mentions": discord.AllowedMentions.none(), "suppress_embeds": True}
    file = discord.File(io.BytesIO(b"notes"), "a.md")
    sent = await hook.send(text, username="Luna", avatar_url=avatar, file=file, wait=True, **quiet)
    [stored], heard = d.general.messages, await client.next()
    assert (stored.author, stored.username, stored.avatar_url) == ("webhook", "Luna", avatar)
    assert (stored.files, stored.pinged, stored.unfurled) == ({"a.md": b"notes"}, False, False)
    assert (heard.webhook_id, heard.application_id) == (hook.id, client.user.id)
    assert (heard.author.id, heard.author.name, heard.author.bot) == (hook.id, "Luna", True)
    assert [each.webhook_id async for each in heard.channel.history()] == [hook.id]

    await sent.edit(content=text + "!")
    assert (stored.pinged, stored.unfurled) == (True, False)
    assert await refusal(heard.edit(content="no")) == (403, 50005)
    assert await refusal(heard.delete()) == (403, 50013)

    said = await d.say(d.general, "thanks", reply_to=stored)
    reply = await client.next()
    assert (reply.mentions, reply.reference.resolved.author.name) == ([], "Luna")
    assert await refusal(hook.edit_message(said.id, content="no")) == (404, 10008)
    assert await hook.send(text) is None
    assert (d.general.messages[-1].username, d.general.messages[-1].unfurled) == ("Team", True)


async def test_a_webhook_reaches_a_thread_only_by_its_id(d, hook):
    thread, foreign = d.add_thread(d.general, "side"), d.add_thread(d.add_channel("other"), "far")
    assert await refusal(hook.send("hi", thread=foreign)) == (404, 10003)
    thread.archived = True
    sent = await hook.send("one", thread=thread, wait=True)
    assert await refusal(hook.edit_message(sent.id, content="two")) == (404, 10008)
    await hook.edit_message(sent.id, content="two", thread=thread)
    assert (await hook.fetch_message(sent.id, thread=thread)).content == "two"
    thread.archived = True
    assert await refusal(hook.edit_message(sent.id, content="three", thread=thread)) == (400, 50083)
    await hook.delete_message(sent.id, thread=thread)
    assert thread.messages == []


async def test_a_press_reaches_the_bot_that_made_the_webhook(d, client, hook):
    await hook.send("Sure?", username="Luna", view=view("Yes"))
    [card] = d.general.messages
    tap, interaction = await received(client, d.press(card, "Yes"))
    await interaction.response.edit_message(content="Done", view=None)
    await interaction.followup.send("Noted", ephemeral=True)
    assert (card.content, card.username, card.buttons, tap.private) == ("Done", "Luna", [], ["Noted"])

    made = d.add_webhook(d.general, "By hand")
    theirs = discord.Webhook.partial(made.id, made.token, client=client)
    assert await refusal(theirs.send("Sure?", view=view("Yes"))) == (400, 50035)


async def test_a_webhook_has_a_rate_limit_of_its_own_and_no_nonce(d, client, hook):
    d.rate_limits, d.webhook_window = True, 60
    url, body = f"{d.api_url}/webhooks/{hook.id}/{hook.token}", {"content": "hi", "nonce": "n"}
    async with aiohttp.ClientSession() as session:
        answers = [await session.post(url, json=body | {"enforce_nonce": True}) for _ in range(6)]
        assert [each.status for each in answers] == [204] * 5 + [429]
        assert 0 < (await answers[-1].json())["retry_after"] <= 60
    await client.get_channel(d.general.id).send("hi")
    assert (len(d.general.messages), d.limited) == (6, 1)


async def test_the_webhooks_of_a_channel_share_thirty_posts_a_minute(d, hook):
    d.rate_limits, d.webhook_window = True, 0
    url = f"{d.api_url}/webhooks/{hook.id}/{hook.token}"
    async with aiohttp.ClientSession() as session:
        answers = [await session.post(url, json={"content": "hi"}) for _ in range(31)]
    assert [each.status for each in answers] == [204] * 30 + [429]


async def test_a_created_role_can_be_mentioned(d, client, connect):
    guild = client.guilds[0]
    made = await guild.create_role(name="luna", mentionable=True)
    role = d.roles["luna"]
    assert (role.id, role.mention, role.mentionable, role.permissions) == (made.id, made.mention, True, 0)
    await d.say(d.general, f"{role.mention} hello")
    assert (await client.next()).role_mentions == [made]
    assert (await connect("docs")).guilds[0].get_role(role.id).mentionable
    assert await refusal(guild.create_role(permissions=discord.Permissions(8))) == (403, 50013)
    assert await refusal(guild.create_role(name="x" * 101)) == (400, 50035)

    d.delete_role("luna")
    await client.wait_for("guild_role_delete", timeout=5)
    assert made not in await guild.fetch_roles()
