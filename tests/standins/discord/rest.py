"""The HTTP API: its routes and its rate limits."""

import math
import time
from datetime import datetime
from functools import partial

from aiohttp import web

from . import attachments, commands, guilds, payloads, roles, webhooks
from .call import Call, Refused, check_length, invalid, respond
from .drafts import Draft, require_open
from .responses import Responses
from .world import DM, EPHEMERAL, LOADING, Bot, Message, Thread

MAX_NONCE = 25
BUCKET_SIZE = 5
WEBHOOK_POSTS_A_MINUTE = 30


class Rest:
    def __init__(self, discord):
        self.d = discord
        self._nonces = {}  # (bot, nonce): (when, message)
        self._buckets = {}  # (name, whose it is): (when it resets, requests so far)

    def routes(self):
        channel = r"/channels/{channel:\d+}"
        message = channel + r"/messages/{message:\d+}"
        application = r"/applications/{application:\d+}"
        guild = application + r"/guilds/{guild:\d+}"
        callback = r"/interactions/{interaction:\d+}/{token}/callback"
        webhook = r"/webhooks/{application:\d+}/{token}"
        guild_roles = r"/guilds/{guild:\d+}/roles"
        response = webhook + r"/messages/{message:@original|\d+}"
        responses = Responses(self.d)
        return [
            self._route("GET", "/users/@me", lambda call: payloads.user(call.bot)),
            self._route(
                "GET", r"/users/{user:\d+}", lambda call: payloads.user(call.user(call.path["user"]))
            ),
            self._route("GET", "/oauth2/applications/@me", self.application),
            self._route("GET", "/applications/@me", self.application),
            self._route("PATCH", "/applications/@me", self.edit_application),
            self._route("GET", "/users/@me/guilds", guilds.listing),
            self._route("GET", r"/guilds/{guild:\d+}", guilds.one),
            self._route("GET", r"/guilds/{guild:\d+}/channels", guilds.channels),
            self._route("GET", r"/guilds/{guild:\d+}/members/{user:\d+}", guilds.member),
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
            self._route("POST", message + "/threads", self.open_thread),
            self._route("PUT", message + "/reactions/{emoji}/@me", self.react),
            self._route("GET", application + "/commands", commands.listing),
            self._route("PUT", application + "/commands", commands.overwrite),
            self._route("GET", guild + "/commands", commands.listing),
            self._route("PUT", guild + "/commands", commands.overwrite),
            self._route("POST", callback, responses.acknowledge),
            self._webhook_route("POST", webhook, responses.follow_up, webhooks.execute),
            self._webhook_route("GET", response, responses.fetch, webhooks.fetch),
            self._webhook_route("PATCH", response, responses.edit, webhooks.edit),
            self._webhook_route("DELETE", response, responses.delete, webhooks.delete),
            self._route("GET", channel + "/webhooks", webhooks.listing),
            self._route("POST", channel + "/webhooks", webhooks.create),
            self._route("GET", guild_roles, roles.listing),
            self._route("POST", guild_roles, roles.create),
            web.get(r"/attachments/{attachment:\d+}/{name}", partial(attachments.serve, self.d)),
            web.route("*", "/{path:.*}", self._unknown),
        ]

    def caller(self, request):
        if "token" in request.match_info:  # The only credential on an interaction's or a webhook's routes.
            if hook := self.d.webhooks.get(int(request.match_info.get("application", 0))):
                return hook.bot
            tap = self.d.taps.get(request.match_info["token"])
            return tap and tap.bot
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        return self.d.bot_with_token(token) if scheme == "Bot" else None

    def application(self, call):
        return payloads.application(self.d, call.bot)

    def edit_application(self, call):
        """Of the flags, only those of the limited intents can be set."""
        call.bot.content_intent = bool(call.body()["flags"] & payloads.CONTENT_INTENT_FLAG)
        return self.application(call)

    def open_dm(self, call):
        user = call.user(call.body()["recipient_id"])
        if isinstance(user, Bot):
            raise Refused(50007)
        return payloads.channel(self.d, self.d.dm(call.bot.name, user.id))

    def reopen(self, call):
        """No bot manages channels, so the one change that they may make is to reopen a thread."""
        channel = call.writable_channel()
        if not isinstance(channel, Thread) or call.body() != {"archived": False}:
            raise Refused(50013)
        channel.archived = False
        return payloads.channel(self.d, channel)

    def open_thread(self, call):
        channel, message, body = call.writable_channel(), call.message(), call.body()
        if isinstance(channel, Thread | DM):
            raise Refused(50024)
        if message.id in self.d.channels:
            raise Refused(160004)
        check_length("name", body.get("name"), 1, 100)
        if body.get("auto_archive_duration", 60) not in (60, 1440, 4320, 10080):
            raise invalid("auto_archive_duration", "Value must be one of {60, 1440, 4320, 10080}.")
        return payloads.channel(self.d, self.d.add_thread(channel, body["name"], opened_on=message))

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
        draft, nonce = Draft(call, body), body.get("nonce")
        echo = {} if nonce is None else {"nonce": nonce}
        if echo and len(str(nonce)) > MAX_NONCE:
            raise invalid("nonce", f"Must be {MAX_NONCE} or fewer in length.")
        if echo and body.get("enforce_nonce") and (original := self._original(call.bot, nonce)):
            return call.show(original) | echo

        reply_to = replied_message(channel, body.get("message_reference"))
        flags = draft.flags & ~(EPHEMERAL | LOADING)
        message = Message(self.d.snowflakes.next(), channel, call.bot, reply_to=reply_to, flags=flags)
        draft.apply(message)
        if echo:
            self._nonces[call.bot, str(nonce)] = time.monotonic(), message
        self.d.publish(message, **echo)
        return call.show(message) | echo

    def edit(self, call):
        message, body = call.message(), call.body()
        if message.user is not call.bot:
            raise Refused(50005)
        require_open(message.channel)
        Draft(call, body, editing=message).apply(message)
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

    def _webhook_route(self, method, path, for_interaction, for_channel):
        """The two kinds of webhook share their paths. An interaction's has its application's id."""
        interaction, channel = self._handler(for_interaction), self._handler(for_channel, "webhook")

        async def handle(request):
            handler = interaction if int(request.match_info["application"]) in self.d.users else channel
            return await handler(request)

        return web.route(method, path, handle)

    def _route(self, method, path, action, bucket=None):
        return web.route(method, path, self._handler(action, bucket))

    def _handler(self, action, bucket=None):
        async def handle(request):
            raw = await request.read()
            bot = self.caller(request)
            if "token" not in request.match_info and (not bot or bot.revoked):
                return respond({"message": "401: Unauthorized", "code": 0}, 401)
            headers, wait = {}, None
            if bucket == "webhook" and self.d.rate_limits:
                headers, wait = self._spend(bucket, request.match_info["application"], self.d.webhook_window)
                if wait is None and request.method == "POST":
                    wait = self._spend_in_channel(int(request.match_info["application"]))
            elif bucket and self.d.rate_limits:
                headers, wait = self._spend(bucket, (bot, request.match_info["channel"]), self.d.rate_window)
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

        return handle

    def _spend_in_channel(self, webhook_id):
        """A channel's webhooks share a second limit, which no header announces."""
        hook = self.d.webhooks.get(webhook_id)
        return self._spend("webhook posts", hook and hook.channel, 60, WEBHOOK_POSTS_A_MINUTE)[1]

    def _spend(self, name, whose, window, size=BUCKET_SIZE):
        """Count a request. Returns its headers and, if it is one too many, the seconds to wait."""
        now, key = time.monotonic(), (name, whose)
        resets, used = self._buckets.get(key, (now, 0))
        if now >= resets:
            resets, used = now + window, 0
        self._buckets[key] = resets, used + 1
        left = math.ceil((resets - now) * 1000) / 1000
        headers = {
            "X-RateLimit-Bucket": name,
            "X-RateLimit-Limit": str(size),
            "X-RateLimit-Remaining": str(max(0, size - used - 1)),
            "X-RateLimit-Reset": f"{time.time() + left:.3f}",
            "X-RateLimit-Reset-After": f"{left:.3f}",
        }
        if used < size:
            return headers, None
        # Without Via, discord.py takes a 429 for a ban.
        headers |= {"Retry-After": str(math.ceil(left)), "X-RateLimit-Scope": "user", "Via": "1.1 google"}
        return headers, left

    async def _unknown(self, request):
        self.d.unknown.append((request.method, request.path))
        return respond({"message": "404: Not Found", "code": 0}, 404)


def replied_message(channel, reference):
    if not reference:
        return None
    if int(reference.get("channel_id") or channel.id) != channel.id:
        raise invalid("message_reference", "Cannot reply to a message in a different channel")
    message = channel.find(int(reference["message_id"]))
    if message is None and reference.get("fail_if_not_exists", True):
        raise invalid("message_reference", "Unknown message")
    return message
