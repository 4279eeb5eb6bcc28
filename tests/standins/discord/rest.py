"""The HTTP API: its routes, its refusals and its rate limits."""

import json
import math
import time
from datetime import datetime

from aiohttp import web

from . import payloads
from .world import SUPPRESS_EMBEDS, Bot, Message, Thread

MAX_CONTENT = 2000
MAX_NONCE = 25
BUCKET_SIZE = 5

ERRORS = {
    10003: (404, "Unknown Channel"),
    10008: (404, "Unknown Message"),
    10013: (404, "Unknown User"),
    10014: (400, "Unknown Emoji"),
    50001: (403, "Missing Access"),
    50005: (403, "Cannot edit a message authored by another user"),
    50006: (400, "Cannot send an empty message"),
    50007: (400, "Cannot send messages to this user"),
    50013: (403, "Missing Permissions"),
    50035: (400, "Invalid Form Body"),
    50083: (400, "Thread is archived"),
    50109: (400, "The request body contains invalid JSON."),
}


class Refused(Exception):
    def __init__(self, code, **extra):
        self.status, message = ERRORS[code]
        self.body = {"message": message, "code": code, **extra}


def invalid(field, why):
    return Refused(50035, errors={field: {"_errors": [{"code": "INVALID", "message": why}]}})


def respond(data, status=200):
    if data is None:
        return web.Response(status=204)
    # discord.py takes the body for text if the content type names a charset.
    return web.Response(status=status, body=json.dumps(data).encode(), content_type="application/json")


class Call:
    """One authenticated request."""

    def __init__(self, d, bot, request, raw):
        self.d = d
        self.bot = bot
        self.path = request.match_info
        self.query = request.query
        self._raw = raw

    def body(self):
        try:
            return json.loads(self._raw)
        except ValueError:
            raise Refused(50109) from None

    def channel(self):
        channel = self.d.channels.get(int(self.path["channel"]))
        if channel is None:
            raise Refused(10003)
        if not channel.shows(self.bot):
            raise Refused(50001)
        return channel

    def writable_channel(self):
        channel = self.channel()
        if channel.mutes(self.bot):
            raise Refused(50013)
        return channel

    def message(self):
        message = self.channel().find(int(self.path["message"]))
        if message is None:
            raise Refused(10008)
        return message

    def user(self, id):
        if int(id) not in self.d.users:
            raise Refused(10013)
        return self.d.users[int(id)]

    def limit(self, least):
        limit = int(self.query.get("limit", 50))
        if not least <= limit <= 100:
            raise invalid("limit", f"int value should be between {least} and 100.")
        return limit

    def show(self, message):
        return payloads.message(self.d, message, self.bot, self.bot.content_intent)


class Rest:
    def __init__(self, discord):
        self.d = discord
        self._nonces = {}  # (bot, nonce): (when, message)
        self._buckets = {}  # (name, bot, channel id): (when it resets, requests so far)

    def routes(self):
        channel = r"/channels/{channel:\d+}"
        message = channel + r"/messages/{message:\d+}"
        return [
            self._route("GET", "/users/@me", lambda call: payloads.user(call.bot)),
            self._route(
                "GET", r"/users/{user:\d+}", lambda call: payloads.user(call.user(call.path["user"]))
            ),
            self._route("GET", "/oauth2/applications/@me", self.application),
            self._route("GET", "/applications/@me", self.application),
            self._route("POST", "/users/@me/channels", self.open_dm),
            self._route("GET", channel, lambda call: payloads.channel(self.d, call.channel())),
            self._route("PATCH", channel, self.reopen),
            self._route("GET", channel + "/threads/archived/public", self.archived_threads),
            self._route("POST", channel + "/typing", self.typing),
            self._route("GET", channel + "/messages", self.history),
            self._route("POST", channel + "/messages", self.send, bucket="send"),
            self._route("GET", message, lambda call: call.show(call.message())),
            self._route("PATCH", message, self.edit, bucket="edit"),
            self._route("DELETE", message, self.delete),
            self._route("PUT", message + "/reactions/{emoji}/@me", self.react),
            web.route("*", "/{path:.*}", self._unknown),
        ]

    def caller(self, request):
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        return self.d.bot_with_token(token) if scheme == "Bot" else None

    def application(self, call):
        return payloads.application(self.d, call.bot)

    def open_dm(self, call):
        user = call.user(call.body()["recipient_id"])
        if isinstance(user, Bot):
            raise Refused(50007)
        return payloads.channel(self.d, self.d.dm(call.bot.name, user.id))

    def reopen(self, call):
        """The bots manage nothing, so the one change that they may make is to reopen a thread."""
        channel = call.writable_channel()
        if not isinstance(channel, Thread) or call.body() != {"archived": False}:
            raise Refused(50013)
        channel.archived = False
        return payloads.channel(self.d, channel)

    def archived_threads(self, call):
        parent, limit = call.channel(), call.limit(least=2)
        threads = [
            payloads.channel(self.d, each)
            for each in self.d.channels.values()
            if isinstance(each, Thread) and each.parent is parent and each.archived and each.shows(call.bot)
        ]

        def archived_at(thread):
            return datetime.fromisoformat(thread["thread_metadata"]["archive_timestamp"])

        if "before" in call.query:
            before = datetime.fromisoformat(call.query["before"])
            threads = [thread for thread in threads if archived_at(thread) < before]
        threads.sort(key=archived_at, reverse=True)
        return {"threads": threads[:limit], "members": [], "has_more": len(threads) > limit}

    def typing(self, call):
        call.writable_channel().typing.append((time.monotonic(), call.bot.name))

    def history(self, call):
        messages, limit = call.channel().messages, call.limit(least=1)
        if "after" in call.query:
            after = int(call.query["after"])
            page = [message for message in messages if message.id > after][:limit]
        else:
            before = int(call.query.get("before", 1 << 64))
            page = [message for message in messages if message.id < before][-limit:]
        return [call.show(message) for message in reversed(page)]

    def send(self, call):
        channel, body = call.writable_channel(), call.body()
        content, nonce = checked_content(body), body.get("nonce")
        echo = {} if nonce is None else {"nonce": nonce}
        if echo and len(str(nonce)) > MAX_NONCE:
            raise invalid("nonce", f"Must be {MAX_NONCE} or fewer in length.")
        if echo and body.get("enforce_nonce") and (original := self._original(call.bot, nonce)):
            return call.show(original) | echo

        reply_to = replied_message(channel, body.get("message_reference"))
        flags = body.get("flags") or 0
        message = Message(self.d.snowflakes.next(), channel, call.bot, reply_to=reply_to, flags=flags)
        message.write(content, body.get("allowed_mentions"))
        if echo:
            self._nonces[call.bot, str(nonce)] = time.monotonic(), message
        self.d.publish(message, **echo)
        return call.show(message) | echo

    def edit(self, call):
        message, body = call.message(), call.body()
        if message.user is not call.bot:
            raise Refused(50005)
        require_open(message.channel)
        content = checked_content(body) if "content" in body else None
        if "flags" in body:
            message.flags = message.flags & ~SUPPRESS_EMBEDS | (body["flags"] or 0) & SUPPRESS_EMBEDS
        message.write(content, body.get("allowed_mentions"))
        self.d.gateway.message_event("MESSAGE_UPDATE", message)
        return call.show(message)

    def delete(self, call):
        message = call.message()
        if message.user is not call.bot:
            raise Refused(50013)
        self.d.remove(message)

    def react(self, call):
        message, emoji = call.message(), call.path["emoji"]
        require_open(message.channel)
        if emoji.isascii():  # The guild has no custom emoji.
            raise Refused(10014)
        if (call.bot.name, emoji) not in message.reactions:
            message.reactions.append((call.bot.name, emoji))

    def _original(self, bot, nonce):
        when, message = self._nonces.get((bot, str(nonce)), (-math.inf, None))
        if time.monotonic() - when >= self.d.nonce_window:
            return None
        if message.deleted:
            raise Refused(10008)
        return message

    def _route(self, method, path, action, bucket=None):
        async def handle(request):
            raw = await request.read()
            bot = self.caller(request)
            if not bot or bot.revoked:
                return respond({"message": "401: Unauthorized", "code": 0}, 401)
            headers, wait = {}, None
            if bucket and self.d.rate_limits:
                headers, wait = self._spend(bucket, bot, request.match_info["channel"])
            if wait is not None:
                self.d.limited += 1
                body = {"message": "You are being rate limited.", "retry_after": wait, "global": False}
                response = respond(body, 429)
            else:
                try:
                    response = respond(action(Call(self.d, bot, request, raw)))
                except Refused as refusal:
                    response = respond(refusal.body, refusal.status)
            response.headers.update(headers)
            return response

        return web.route(method, path, handle)

    def _spend(self, name, bot, channel_id):
        """Count a request. Returns its headers and, if it is one too many, the seconds to wait."""
        now, key = time.monotonic(), (name, bot, channel_id)
        resets, used = self._buckets.get(key, (now, 0))
        if now >= resets:
            resets, used = now + self.d.rate_window, 0
        self._buckets[key] = resets, used + 1
        left = math.ceil((resets - now) * 1000) / 1000
        headers = {
            "X-RateLimit-Bucket": name,
            "X-RateLimit-Limit": str(BUCKET_SIZE),
            "X-RateLimit-Remaining": str(max(0, BUCKET_SIZE - used - 1)),
            "X-RateLimit-Reset": f"{time.time() + left:.3f}",
            "X-RateLimit-Reset-After": f"{left:.3f}",
        }
        if used < BUCKET_SIZE:
            return headers, None
        # Without Via, discord.py takes a 429 for a ban.
        headers |= {"Retry-After": str(math.ceil(left)), "X-RateLimit-Scope": "user", "Via": "1.1 google"}
        return headers, left

    async def _unknown(self, request):
        self.d.unknown.append((request.method, request.path))
        return respond({"message": "404: Not Found", "code": 0}, 404)


def checked_content(body):
    content = body.get("content") or ""
    if len(content.encode("utf-16-le", "surrogatepass")) // 2 > MAX_CONTENT:
        raise invalid("content", f"Must be {MAX_CONTENT} or fewer in length.")
    if not content.strip():
        raise Refused(50006)
    return content.strip()


def replied_message(channel, reference):
    if not reference:
        return None
    if int(reference.get("channel_id") or channel.id) != channel.id:
        raise invalid("message_reference", "Cannot reply to a message in a different channel")
    message = channel.find(int(reference["message_id"]))
    if message is None and reference.get("fail_if_not_exists", True):
        raise invalid("message_reference", "Unknown message")
    return message


def require_open(channel):
    if isinstance(channel, Thread) and channel.archived:
        raise Refused(50083)
