"""The stand-in as a test drives it: one guild, its owner, a stranger and any number of bots."""

import bisect
import secrets
from types import MappingProxyType

from aiohttp import web

from ..faults import Faults
from ..serving import serve
from . import commands, payloads
from .attachments import voice_note
from .call import MAX_REQUEST
from .drafts import MAX_FILES
from .gateway import AUTHENTICATION_FAILED, UNKNOWN_ERROR, Gateway
from .rest import Rest
from .world import (
    ALLOW_ALL,
    DM,
    HAS_SNAPSHOT,
    VOICE_NOTE,
    Attachment,
    Bot,
    Channel,
    Message,
    Role,
    Snapshot,
    Snowflakes,
    Tap,
    Thread,
    User,
    Webhook,
)

GATEWAY_PATH = "/ws"


class Discord(Faults):
    """Nothing here waits for a client, so a message said straight after `drop` always falls in the gap."""

    def __init__(self):
        super().__init__()
        self.api_url = None  # It has no /api/v10, so paths begin /channels or /users.
        self.gateway_url = None

        self.offline = False
        self.refuse_handshakes = 0
        self.nonce_window = 120
        self.rate_limits = True
        self.rate_window = 5
        self.webhook_window = 2  # One bucket for all that a webhook does, in its channel and its threads.
        self.acknowledge_window = 3
        self.token_lifetime = 15 * 60

        self.limited = 0
        self.requests = []  # (bot name, method, path)
        self.unknown = []  # (method, path)

        self.snowflakes = Snowflakes()
        self.gateway = Gateway(self)
        self._rest = Rest(self)
        self._runner = None

        self.guild_id, self.owner_id, self.stranger_id = (self.snowflakes.next() for _ in range(3))
        people = User("owner", self.owner_id), User("stranger", self.stranger_id)
        self.users = {user.id: user for user in people}
        self.bots = {}
        self.channels = {}
        self.taps = {}  # By token.
        self.webhooks = {}  # By id, deleted ones too.
        self.created_roles = []
        self.other_guilds = {}  # Id: name. Every invited bot is listed in them, and nothing more.
        self.withheld = 0  # Permissions that the listing of guilds shows no bot to have.
        self.attachment_signature = secrets.token_hex(8)
        self._dms = {}
        self.general = self.add_channel("general")

    async def start(self):
        # Well above Discord's limit, so that the refusal is Discord's and not aiohttp's.
        app = web.Application(middlewares=[self._record, self.middleware], client_max_size=8 * MAX_REQUEST)
        app.add_routes([web.get(GATEWAY_PATH, self.gateway.serve), *self._rest.routes()])
        self._runner, port = await serve(app, shutdown_timeout=0.2)
        self.api_url = f"http://127.0.0.1:{port}"
        self.gateway_url = f"ws://127.0.0.1:{port}{GATEWAY_PATH}"

    async def stop(self):
        self.offline = True
        self.release_all()
        self.gateway.abort_all()
        if self._runner:
            runner, self._runner = self._runner, None
            await runner.cleanup()

    def add_bot(self, name):
        id, role_id = self.snowflakes.next(), self.snowflakes.next()
        bot = self.bots[name] = self.users[id] = Bot(name, id, role_id, f"dummy-{secrets.token_hex(12)}")
        role = {"guild_id": str(self.guild_id), "role": payloads.managed_role(bot)}
        self.gateway.guild_event("GUILD_ROLE_CREATE", role)
        return bot

    @property
    def roles(self):
        """The created roles by name. Discord lets a name repeat, which only `created_roles` shows."""
        return MappingProxyType({role.name: role for role in self.created_roles})

    def add_role(self, name, permissions=0, mentionable=True):
        role = Role(name, self.snowflakes.next(), permissions, mentionable)
        self.created_roles.append(role)
        data = {"guild_id": str(self.guild_id), "role": payloads.role(role)}
        self.gateway.guild_event("GUILD_ROLE_CREATE", data)
        return role

    def delete_role(self, name):
        role = self.roles[name]
        self.created_roles.remove(role)
        data = {"guild_id": str(self.guild_id), "role_id": str(role.id)}
        self.gateway.guild_event("GUILD_ROLE_DELETE", data)

    def add_webhook(self, channel, name, bot=None):
        """One that `bot` owns, or without a bot one that the owner made in the app."""
        token, creator = f"dummy-{secrets.token_hex(31)}", bot or self.users[self.owner_id]
        hook = Webhook(name, self.snowflakes.next(), token, channel, creator)
        self.webhooks[hook.id] = hook
        channel.webhooks.append(hook)
        return hook

    def add_channel(self, name):
        channel = Channel(self.snowflakes.next(), name)
        self.channels[channel.id] = channel
        self.gateway.guild_event("CHANNEL_CREATE", payloads.channel(self, channel))
        return channel

    def add_thread(self, parent, name, opened_on=None):
        thread = Thread(
            opened_on.id if opened_on else self.snowflakes.next(), name, parent, self._thread_changed
        )
        self.channels[thread.id] = thread
        data = payloads.channel(self, thread) | {"newly_created": True}
        self.gateway.guild_event("THREAD_CREATE", data, thread)
        return thread

    def dm(self, bot_name, user_id=None):
        """The bot's DM with that user, by default the owner."""
        pair = self.bots[bot_name], self.users[user_id or self.owner_id]
        if pair not in self._dms:
            channel = DM(self.snowflakes.next(), *pair)
            self._dms[pair] = self.channels[channel.id] = channel
        return self._dms[pair]

    async def say(
        self,
        channel,
        text="",
        author=None,
        reply_to=None,
        attachments=(),
        type=None,
        at=None,
        ping=True,
        *,
        files=(),
        voice=None,
        forward=None,
        sticker=None,
    ):
        """Post as a person. A reply mentions the author of `reply_to` unless `ping` is off, as in the app.

        `files` are (name, bytes), `attachments` names alone, `voice` is Ogg and `forward` is (text, files).
        """
        user = self._person(channel, author)
        files = self._attach([*((name, b"\0") for name in attachments), *files])
        id = self.snowflakes.next(at)
        message = Message(id, channel, user, reply_to=reply_to, attachments=files, type=type)
        if voice is not None:
            assert not (text or files or forward), "A voice note carries nothing else"
            message.flags, message.attachments = VOICE_NOTE, [voice_note(self.snowflakes.next(), voice)]
        if forward is not None:
            assert not (text or files or reply_to), "The app sends a forward's comment as the next message"
            elsewhere, original = self.snowflakes.next(), self.snowflakes.next(at)
            message.flags = HAS_SNAPSHOT
            message.snapshot = Snapshot(elsewhere, original, forward[0], self._attach(forward[1]))
        message.sticker = sticker
        message.write(text, ALLOW_ALL | {"replied_user": ping})
        self.publish(message)
        return message

    async def edit(self, message, text=None):
        """A person's edit or, with no text, the update that brings a link's preview."""
        if text is not None:
            message.write(text)
        self.gateway.message_event("MESSAGE_UPDATE", message)

    def start_typing(self, channel, author=None):
        self.gateway.typing(channel, self._person(channel, author))

    def expire_attachments(self):
        """Every URL given out so far stops working. Fetching a message again gives new ones."""
        self.attachment_signature = secrets.token_hex(8)

    async def press(self, message, button, user=None):
        """Press the button with that label, or a Button saved from `message.buttons`.

        A saved Button arrives with the components that the message had then, like a tap that beat the edit.
        """
        if isinstance(button, str):
            matches = [each for each in message.buttons if each.label == button]
            assert len(matches) == 1, f"Not exactly one {button!r} in {message.buttons}"
            assert not message.deleted, f"{message} is deleted"
            [button] = matches
        assert button.custom_id and not button.disabled, f"{button} sends no interaction"
        person = self._person(message.channel, user)
        assert not message.ephemeral or person is message.tap.user, f"{person.name} cannot see {message}"
        bot = message.webhook.bot if message.webhook else message.user
        tap = self._tap(bot, person, message.channel, message)
        data = {"component_type": 2, "id": button.id, "custom_id": button.custom_id}
        event = payloads.interaction(self, tap, data)
        event["message"]["components"] = button.rows
        self.gateway.interaction(tap.bot, event)
        return tap

    async def slash(self, channel, bot_name, name, /, user=None, **options):
        """Use a registered command. A subcommand is named as it is typed: "memory search"."""
        bot, person = self.bots[bot_name], self._person(channel, user)
        data = commands.invocation(self, bot, person, channel, name, options)
        tap = self._tap(bot, person, channel)
        self.gateway.interaction(bot, payloads.interaction(self, tap, data))
        return tap

    async def replay(self, message):
        self.gateway.message_event("MESSAGE_CREATE", message)

    async def delete(self, message):
        self.remove(message)

    async def drop(self, name=None, resumable=True):
        """Close one bot's sockets, or everyone's. A session that is not resumable loses what it missed."""
        for bot in [self.bots[name]] if name else self.bots.values():
            self.gateway.disconnect(bot, UNKNOWN_ERROR, resumable)

    async def revoke(self, name):
        self.bots[name].revoked = True
        self.gateway.disconnect(self.bots[name], AUTHENTICATION_FAILED, resumable=False)

    def bot_with_token(self, token):
        return next((bot for bot in self.bots.values() if bot.token == token), None)

    def publish(self, message, **extra):
        channel = message.channel
        if isinstance(channel, Thread):
            channel.archived = False
        bisect.insort(channel.messages, message, key=lambda each: each.id)
        channel.last_message_id = max(channel.last_message_id or 0, message.id)
        self.gateway.message_event("MESSAGE_CREATE", message, **extra)

    def remove(self, message):
        message.channel.messages.remove(message)
        message.deleted = True
        self.gateway.message_deleted(message)

    def _attach(self, files):
        assert len(files) <= MAX_FILES, f"A message holds at most {MAX_FILES} files"
        return [Attachment(self.snowflakes.next(), name, data) for name, data in files]

    def _person(self, channel, id):
        return self.users[id or (channel.user.id if isinstance(channel, DM) else self.owner_id)]

    def _tap(self, bot, person, channel, source=None):
        if isinstance(channel, DM):
            assert (bot, person) == (channel.bot, channel.user), f"{channel} is someone else's"
        elif isinstance(channel, Thread):
            channel.archived = False
        tap = Tap(self.snowflakes.next(), bot, person, channel, source)
        self.taps[tap.token] = tap
        return tap

    def _thread_changed(self, thread):
        self.gateway.guild_event("THREAD_UPDATE", payloads.channel(self, thread), thread)

    @web.middleware
    async def _record(self, request, handler):
        if request.path != GATEWAY_PATH:
            bot = self._rest.caller(request)
            self.requests.append((bot and bot.name, request.method, request.path))
        return await handler(request)
