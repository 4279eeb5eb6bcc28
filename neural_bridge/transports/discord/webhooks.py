"""An agent that has no bot speaks through a channel's webhook, under its own name and avatar."""

import asyncio
import hashlib
import json
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import aiohttp
import discord

from neural_bridge.errors import Fixable, Retryable
from neural_bridge.redaction import learn
from neural_bridge.transports.discord.bot import Bot, proxy
from neural_bridge.transports.discord.channel import Channel, acting
from neural_bridge.transports.discord.interactions import view
from neural_bridge.transports.pages import Page
from neural_bridge.transports.parts import Gone

SENDER = "a webhook"
_UNKNOWN_WEBHOOK = 10015
_SUPPRESS_EMBEDS = 1 << 2
_SILENT = 1 << 12
_ASK_AGAIN_AFTER = 300


@dataclass(frozen=True, slots=True)
class Hook:
    id: int
    token: str
    in_thread: bool


def default_avatar(agent_id: str) -> str:
    """A pattern of its own for each agent. Discord fetches it, and it tells nothing of the owner."""
    return (
        f"https://gravatar.com/avatar/{hashlib.sha256(agent_id.encode()).hexdigest()}?d=identicon&f=y&s=128"
    )


class Webhooks:
    """One for each channel, shared by all agents. Their tokens are kept in memory only."""

    def __init__(self) -> None:
        self.known: dict[int, Hook] = {}
        self._refused_at: dict[int, float] = {}
        self._making: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._calling: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._spent_until: dict[int, float] = {}
        self._session: aiohttp.ClientSession | None = None

    async def request(
        self, hook: Hook, method: str, path: str, **options: Any
    ) -> tuple[aiohttp.ClientResponse, Any]:
        """All who speak through a webhook share its allowance, and Discord bans an address that overdraws."""
        self._session = self._session or aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(60), proxy=proxy()
        )
        url = f"{discord.http.Route.BASE}/webhooks/{hook.id}/{hook.token}{path}"
        async with self._calling[hook.id]:
            await asyncio.sleep(self._spent_until.get(hook.id, 0) - time.monotonic())
            async with self._session.request(method, url, **options) as response:
                if response.headers.get("X-RateLimit-Remaining") == "0":
                    wait = float(response.headers.get("X-RateLimit-Reset-After", 0))
                    self._spent_until[hook.id] = time.monotonic() + wait
                return response, await response.json() if response.content_type == "application/json" else {}

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def of(self, channel_id: int, bot: Bot) -> Hook | None:
        """None if this bot may not have one there."""
        refused = time.monotonic() - self._refused_at.get(channel_id, -_ASK_AGAIN_AFTER) < _ASK_AGAIN_AFTER
        if channel_id not in self.known and not refused:
            try:
                self.known[channel_id] = await self._make(channel_id, bot)
            except Fixable:
                self._refused_at[channel_id] = time.monotonic()
        return self.known.get(channel_id)

    async def _make(self, channel_id: int, bot: Bot) -> Hook:
        with acting(bot, "make a webhook") as client:
            channel = client.get_channel(channel_id) or await client.fetch_channel(channel_id)
            parent = channel.parent_id if isinstance(channel, discord.Thread) else channel_id
            async with self._making[parent]:
                # Only the application that made a webhook hears its buttons.
                ours = (
                    hook
                    for hook in await client.http.channel_webhooks(parent)
                    if hook.get("token") and str(hook.get("application_id")) == str(client.application_id)
                )
                hook = next(ours, None) or await client.http.create_webhook(parent, name="Neural Bridge")
        learn(hook["token"])
        return Hook(int(hook["id"]), hook["token"], parent != channel_id)


class WebhookChannel(Channel):
    """Not through discord.py, which repeats a webhook's send after a 5xx, when it may have landed."""

    def __init__(
        self, channel_id: int, bot: Bot, webhooks: Webhooks, hook: Hook, name: str, avatar: str
    ) -> None:
        super().__init__(channel_id, bot)
        self.name = SENDER
        self._webhooks = webhooks
        self._hook = hook
        self._persona = {"username": name, "avatar_url": avatar}

    async def send(self, page: Page, nonce: str) -> str:
        body = _body(page) | self._persona | {"flags": _SUPPRESS_EMBEDS | _SILENT * page.silent}
        form = aiohttp.FormData(quote_fields=False)
        if page.file:
            form.add_field(
                "payload_json", json.dumps(body | {"attachments": [{"id": 0, "filename": page.file.name}]})
            )
            form.add_field(
                "files[0]", page.file.data, filename=page.file.name, content_type="application/octet-stream"
            )
        with acting(self._bot, f"use a webhook in <#{self._id}>"):
            return str(
                (await self._call("POST", "", **({"data": form} if page.file else {"json": body})))["id"]
            )

    def _is_ours(self, message: discord.Message) -> bool:
        return message.webhook_id == self._hook.id and message.author.name == self._persona["username"]

    async def _edit(self, message_id: int, page: Page) -> None:
        await self._call("PATCH", f"/messages/{message_id}", json=_body(page))

    async def delete(self, message: str) -> None:
        with suppress(Gone), acting(self._bot, f"use a webhook in <#{self._id}>"):
            await self._call("DELETE", f"/messages/{message}")

    async def _call(self, method: str, path: str, **content: Any) -> Any:
        hook = self._hook
        query = {"wait": "true"} | ({"thread_id": str(self._id)} if hook.in_thread else {})
        response, answer = await self._webhooks.request(hook, method, path, params=query, **content)
        if response.ok:
            return answer
        if response.status == 429:
            # A ban comes from Cloudflare, with only the header.
            wait = answer.get("retry_after") or response.headers.get("Retry-After", 5)
            raise Retryable("Discord asks for a pause.", after=float(wait))
        if answer.get("code") == _UNKNOWN_WEBHOOK:
            self._webhooks.known.pop(self._id, None)
            raise Retryable("The channel's webhook was deleted.")
        raise (discord.DiscordServerError if response.status >= 500 else discord.HTTPException)(
            response, answer
        )


def _body(page: Page) -> dict[str, Any]:
    silent = {"allowed_mentions": {"parse": []}, "flags": _SUPPRESS_EMBEDS}
    return {"content": page.text, "components": view(page).to_components(), **silent}
