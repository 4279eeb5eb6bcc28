"""A mailbox as an MCP server, on the official SDK: `python mail_server.py FOLDER [SOCKET_FD]`.

With a listening socket it speaks HTTP and wants a token. It records what happens to it in FOLDER.
"""

import asyncio
import json
import os
import socket
import sys
from pathlib import Path

folder = Path(sys.argv[1])


def record(name, value):
    with (folder / name).open("a") as file:
        print(json.dumps(value), file=file)


record("starts", {"pid": os.getpid(), "env": dict(os.environ)})
if (folder / "broken").exists():
    sys.exit("No credentials file was found")
print("A banner, which is no part of the protocol", flush=True)

from mcp.server.fastmcp import FastMCP  # noqa: E402

server = FastMCP("mail", log_level="CRITICAL")


@server.tool()
async def search_mail(query: str) -> str:
    """Search the inbox."""
    if query == "forever":
        await asyncio.Event().wait()
    if query == "everything":
        return "mail " * 50_000
    return f"From Ada: lunch on Friday? (found by {query}, as {os.environ.get('MAIL_TOKEN')})"


@server.tool()
async def send_mail(to: list[str], body: str) -> str:
    """Send a message."""
    if "nobody" in to:
        raise ValueError("no such address")
    record("sent", body)
    if body == "die":
        os._exit(1)
    if body.startswith("hang"):
        await asyncio.Event().wait()
    return "Sent as message 7"


@server.tool(name="mail.purge")
def purge() -> str:
    """Delete everything."""
    return "Purged"


server.add_tool(purge, name="odd")
server._tool_manager.get_tool("odd").parameters = {"properties": {"a": {"type": "string", "required": True}}}

if len(sys.argv) == 2:
    server.run()
else:
    import uvicorn
    from starlette.responses import Response

    inner = server.streamable_http_app()

    async def app(scope, receive, send):
        allowed = (
            scope["type"] != "http" or (b"authorization", b"Bearer dummy-http-token") in scope["headers"]
        )
        await (inner if allowed else Response(status_code=401))(scope, receive, send)

    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([socket.socket(fileno=int(sys.argv[2]))])
