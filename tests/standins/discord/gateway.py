"""The websocket: handshakes, sessions and the delivery of events."""

import asyncio
import contextlib
import json
import secrets
import time

from aiohttp import WSMsgType, web

from . import payloads
from .world import DM

DISPATCH, HEARTBEAT, IDENTIFY, RESUME, INVALID_SESSION, HELLO, HEARTBEAT_ACK = 0, 1, 2, 6, 9, 10, 11
GUILDS, GUILD_MESSAGES, DIRECT_MESSAGES, MESSAGE_CONTENT = 1 << 0, 1 << 9, 1 << 12, 1 << 15
GUILD_TYPING, DIRECT_TYPING = 1 << 11, 1 << 14
UNKNOWN_ERROR, AUTHENTICATION_FAILED, DISALLOWED_INTENTS = 4000, 4004, 4014


class Connection:
    """One socket. Its outbox keeps frames in order and lets synchronous code send them."""

    def __init__(self, transport):
        self.transport = transport
        self.outbox = asyncio.Queue()  # Frames, then a close code.
        self.session = None
        self.closing = False

    def send(self, op, data=None):
        self.outbox.put_nowait(json.dumps({"op": op, "d": data, "s": None, "t": None}))

    def close(self, code):
        if self.session:
            self.session.connection = None
            self.session = None
        self.closing = True
        self.outbox.put_nowait(code)


class Session:
    """Outlives its connection, and goes on collecting events for a RESUME."""

    def __init__(self, bot, intents):
        self.id = secrets.token_hex(16)
        self.bot = bot
        self.intents = intents
        self.events = []  # An event's sequence number is its index plus one.
        self.connection = None

    def attach(self, connection, seen=0):
        if self.connection:
            self.connection.close(UNKNOWN_ERROR)
        self.connection, connection.session = connection, self
        for sequence in range(seen + 1, len(self.events) + 1):
            self._deliver(sequence)

    def dispatch(self, event, serialized):
        self.events.append((event, serialized))
        if self.connection:
            self._deliver(len(self.events))

    def _deliver(self, sequence):
        event, data = self.events[sequence - 1]
        self.connection.outbox.put_nowait(f'{{"op":{DISPATCH},"t":"{event}","s":{sequence},"d":{data}}}')


class Gateway:
    def __init__(self, discord):
        self.d = discord
        self.connections = set()

    def guild_event(self, event, data, channel=None):
        serialized = json.dumps(data)
        for session in self._audience(GUILDS, channel):
            session.dispatch(event, serialized)

    def message_event(self, event, message, **extra):
        """Serializes once for each distinct view of the message, not once for each bot."""
        views = {}
        parts = [message, message.reply_to] if message.reply_to else [message]
        for session in self._readers(message.channel):
            bot, intent = session.bot, bool(session.intents & MESSAGE_CONTENT)
            view = tuple(payloads.readable(part, bot, intent) for part in parts)
            if view not in views:
                views[view] = json.dumps(payloads.message_event(self.d, message, bot, intent) | extra)
            session.dispatch(event, views[view])

    def message_deleted(self, message):
        serialized = json.dumps({"id": str(message.id), **payloads.location(self.d, message.channel)})
        for session in self._readers(message.channel):
            session.dispatch("MESSAGE_DELETE", serialized)

    def typing(self, channel, user):
        data = {"user_id": str(user.id), "timestamp": int(time.time()), **payloads.location(self.d, channel)}
        if not isinstance(channel, DM):
            data["member"] = payloads.member(user) | {"user": payloads.user(user)}
        for session in self._audience(DIRECT_TYPING if isinstance(channel, DM) else GUILD_TYPING, channel):
            session.dispatch("TYPING_START", json.dumps(data))

    def interaction(self, bot, data):
        """No intent is needed for these."""
        serialized = json.dumps(data)
        for session in bot.sessions.values():
            session.dispatch("INTERACTION_CREATE", serialized)

    def disconnect(self, bot, code, resumable):
        for session in bot.sessions.values():
            if session.connection:
                session.connection.close(code)
        if not resumable:
            bot.sessions.clear()

    def abort_all(self):
        for connection in self.connections:
            connection.close(UNKNOWN_ERROR)
            connection.transport.abort()

    async def serve(self, request):
        if self.d.offline:
            return web.Response(status=503)
        if self.d.refuse_handshakes > 0:
            self.d.refuse_handshakes -= 1
            return web.Response(status=503)

        connection = Connection(request.transport)  # aiohttp has already set TCP_NODELAY on it.
        socket = web.WebSocketResponse(compress=False, timeout=1)
        await socket.prepare(request)
        self.connections.add(connection)
        connection.send(HELLO, {"heartbeat_interval": 41_250})
        reader = asyncio.create_task(self._read(socket, connection))
        try:
            with contextlib.suppress(ConnectionError):  # The client may vanish at any moment.
                while isinstance(item := await connection.outbox.get(), str):
                    await socket.send_str(item)
                # With a read pending, aiohttp skips the closing handshake and the client can miss the code.
                reader.cancel()
                await asyncio.wait([reader])
                await socket.close(code=item)
        finally:
            reader.cancel()
            connection.close(UNKNOWN_ERROR)
            self.connections.discard(connection)
        return socket

    async def _read(self, socket, connection):
        try:
            while (frame := await socket.receive()).type is WSMsgType.TEXT and not connection.closing:
                packet = json.loads(frame.data)
                if packet["op"] == HEARTBEAT:
                    connection.send(HEARTBEAT_ACK)
                elif packet["op"] == IDENTIFY:
                    self._identify(connection, packet["d"])
                elif packet["op"] == RESUME:
                    self._resume(connection, packet["d"])
            # A client that says goodbye with one of these codes ends its session.
            if frame.type is WSMsgType.CLOSE and frame.data in (1000, 1001) and connection.session:
                del connection.session.bot.sessions[connection.session.id]
        finally:
            connection.close(UNKNOWN_ERROR)

    def _identify(self, connection, data):
        bot = self.d.bot_with_token(data["token"])
        if bot:
            bot.identifies += 1
        if not bot or bot.revoked:
            connection.close(AUTHENTICATION_FAILED)
        elif data["intents"] & MESSAGE_CONTENT and not bot.content_intent:
            connection.close(DISALLOWED_INTENTS)
        else:
            session = Session(bot, data["intents"])
            bot.sessions[session.id] = session
            session.attach(connection)
            session.dispatch("READY", json.dumps(payloads.ready(self.d, bot, session.id)))
            if session.intents & GUILDS:
                session.dispatch("GUILD_CREATE", json.dumps(payloads.guild(self.d, bot)))

    def _resume(self, connection, data):
        bot = self.d.bot_with_token(data["token"])
        if not bot or bot.revoked:
            connection.close(AUTHENTICATION_FAILED)
        elif session := bot.sessions.get(data["session_id"]):
            bot.resumes += 1
            session.attach(connection, seen=data["seq"] or 0)
            session.dispatch("RESUMED", "{}")
        else:
            connection.send(INVALID_SESSION, False)

    def _readers(self, channel):
        return self._audience(DIRECT_MESSAGES if isinstance(channel, DM) else GUILD_MESSAGES, channel)

    def _audience(self, intent, channel):
        for bot in self.d.bots.values():
            if channel is None or channel.shows(bot):
                yield from (session for session in bot.sessions.values() if session.intents & intent)
