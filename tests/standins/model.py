"""A scripted Messages API for the real `claude` binary."""

import asyncio
import json
import re
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from aiohttp import web

from neural_bridge import memory

from .serving import serve

_MEMORY_PROMPTS = {
    path.stem: path.read_text().strip() for path in Path(memory.__path__[0]).glob("prompts/*.md")
}


@dataclass
class Say:
    """One assistant message. A piece is text, a pause in seconds, an event to wait for, or CUT."""

    pieces: tuple
    tool: tuple | None = None
    input_tokens: int = 100
    hits: tuple = ()
    stop_reason: str = "end_turn"


@dataclass
class Refuse:
    status: int
    kind: str
    message: str
    headers: dict = field(default_factory=dict)


CUT = object()
FOREVER = 3600.0


def say(*pieces, input_tokens=100):
    return Say(pieces, input_tokens=input_tokens)


def use(tool, saying="", **arguments):
    return Say((saying,) if saying else (), (tool, arguments))


def fill(*pieces, **form):
    """A structured answer, after any pauses or events."""
    return Say(pieces, ("StructuredOutput", form))


def search_results(text, *urls):
    """The answer to the request that the CLI makes for a WebSearch."""
    return Say((text,), hits=urls)


def actions(*items):
    return f"\n\n```actions\n{json.dumps(items)}\n```"


def usage_limit(resets_at):
    headers = {
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-reset": str(resets_at),
        "anthropic-ratelimit-unified-representative-claim": "five_hour",
    }
    return Refuse(429, "rate_limit_error", "This request would exceed your account's rate limit.", headers)


def _text(content):
    if isinstance(content, str):
        return content
    return "\n".join(block.get("text") or _text(block.get("content", "")) for block in content)


class Request:
    def __init__(self, raw, headers):
        self.at = time.monotonic()
        self.size = len(raw)
        self.headers = headers
        self.body = json.loads(raw)
        self.system = _text(self.body.get("system", ""))
        self.tools = [tool["name"] for tool in self.body.get("tools", [])]
        named = re.search(r"Your id is `([\w-]+)`", self.system)
        steps = (step for step, prompt in _MEMORY_PROMPTS.items() if prompt in self.system)
        self.agent = named[1] if named else next(steps, None)

    @property
    def given(self):
        """The JSON that one of memory's calls was handed."""
        return json.JSONDecoder().raw_decode(self.prompt[self.prompt.index('{"') :])[0]

    @property
    def transcript(self):
        return "\n".join(_text(message["content"]) for message in self.body["messages"])

    @property
    def prompt(self):
        """All that came after the model last spoke: the new user message, or tool results."""
        messages = self.body["messages"]
        spoke = max((i for i, message in enumerate(messages) if message["role"] == "assistant"), default=-1)
        return "\n".join(_text(message["content"]) for message in messages[spoke + 1 :])


class Model:
    def __init__(self):
        self.requests = []
        self.otherwise = lambda request: f"{request.agent} here."
        self._scripts = defaultdict(deque)
        self._ids = count(1)

    def script(self, agent, *steps):
        """Queue that agent's next responses: text, `say`, `use`, `Refuse`, or a function of the request."""
        self._scripts[agent].extend(steps)

    def asked(self, agent):
        return [request for request in self.requests if request.agent == agent]

    async def start(self):
        app = web.Application(client_max_size=64 << 20)
        app.router.add_post("/v1/messages", self._messages)
        self._runner, port = await serve(app, handler_cancellation=True, shutdown_timeout=0.05)
        self.url = f"http://127.0.0.1:{port}"

    async def stop(self):
        await self._runner.cleanup()

    async def _messages(self, http):
        request = Request(await http.read(), http.headers)
        self.requests.append(request)
        script = self._scripts[request.agent]
        step = script.popleft() if script else self.otherwise
        if callable(step):
            step = step(request)
        if isinstance(step, Refuse):
            error = {"type": "error", "error": {"type": step.kind, "message": step.message}}
            return web.json_response(error, status=step.status, headers=step.headers)
        if not request.body.get("stream"):
            # The CLI's last resort after streams that were cut. The network is no better for it.
            http.transport.abort()
            return web.Response()
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(http)
        async for event in self._events(say(step) if isinstance(step, str) else step, request):
            if event is CUT:
                http.transport.abort()
                break
            await response.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())
        return response

    async def _events(self, step, request):
        number = next(self._ids)
        message = {
            "id": f"msg_{number}",
            "type": "message",
            "role": "assistant",
            "model": request.body["model"],
            "content": [],
            "stop_reason": None,
            "usage": {"input_tokens": step.input_tokens, "output_tokens": 1},
        }
        yield {"type": "message_start", "message": message}
        if step.pieces:
            yield {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
            for piece in step.pieces:
                if isinstance(piece, str):
                    delta = {"type": "text_delta", "text": piece}
                    yield {"type": "content_block_delta", "index": 0, "delta": delta}
                elif isinstance(piece, asyncio.Event):
                    await piece.wait()
                elif piece is CUT:
                    yield CUT
                else:
                    await asyncio.sleep(piece)
            yield {"type": "content_block_stop", "index": 0}
        if step.tool:
            index, (name, arguments) = int(bool(step.pieces)), step.tool
            block = {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
            yield {"type": "content_block_start", "index": index, "content_block": block}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        if step.hits:
            hits = [{"type": "web_search_result", "title": "A page", "url": url} for url in step.hits]
            block = {"type": "web_search_tool_result", "tool_use_id": f"srvtoolu_{number}", "content": hits}
            yield {"type": "content_block_start", "index": 1, "content_block": block}
            yield {"type": "content_block_stop", "index": 1}
        stop = {"stop_reason": "tool_use" if step.tool else step.stop_reason}
        yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 10}}
        yield {"type": "message_stop"}
