"""The routes of a Honcho server that its SDK calls for peers, sessions, messages and a peer's card."""

import asyncio
import re

from aiohttp import web

from .serving import serve

_ID = re.compile(r"[A-Za-z0-9_-]+")
_CREATED = {"metadata": {}, "configuration": {}, "created_at": "2030-01-01T00:00:00Z"}


class Honcho:
    def __init__(self):
        self.messages = []
        self.card = None
        self.requests = 0
        self.answering = asyncio.Event()
        self.answering.set()

    async def start(self):
        app = web.Application()
        app.router.add_post("/v3/workspaces", self._create)
        app.router.add_post("/v3/workspaces/{workspace}/{kind:peers|sessions}", self._create)
        app.router.add_post("/v3/workspaces/{workspace}/sessions/{session}/messages", self._add)
        app.router.add_get("/v3/workspaces/{workspace}/peers/{peer}/card", self._card)
        self._runner, port = await serve(app, handler_cancellation=True, shutdown_timeout=0.05)
        self.url = f"http://127.0.0.1:{port}"

    async def stop(self):
        await self._runner.cleanup()

    async def _create(self, request):
        self.requests += 1
        await self.answering.wait()
        name = (await request.json())["id"]
        if not _ID.fullmatch(name):
            raise web.HTTPUnprocessableEntity
        within = {"workspace_id": request.match_info["workspace"]} if request.match_info else {}
        active = {"is_active": True} if request.match_info.get("kind") == "sessions" else {}
        return web.json_response({"id": name, **within, **active, **_CREATED})

    async def _add(self, request):
        messages = (await request.json())["messages"]
        if not 0 < len(messages) <= 100 or any(len(each["content"]) > 25_000 for each in messages):
            raise web.HTTPUnprocessableEntity
        self.messages += [(each["peer_id"], each["content"]) for each in messages]
        where = {"workspace_id": request.match_info["workspace"], "session_id": request.match_info["session"]}
        stored = {"id": "m", "metadata": {}, "created_at": _CREATED["created_at"], "token_count": 1, **where}
        return web.json_response(
            [stored | {key: each[key] for key in ("content", "peer_id")} for each in messages]
        )

    async def _card(self, request):
        return web.json_response({"peer_card": self.card})
