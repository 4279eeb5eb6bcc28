"""One HTTP request: what it carries, what it names, and how it is answered or refused."""

import json
from email import message_from_string

from aiohttp import web

from . import payloads

MAX_REQUEST = 25 << 20

ERRORS = {
    10003: (404, "Unknown Channel"),
    10004: (404, "Unknown Guild"),
    10008: (404, "Unknown Message"),
    10013: (404, "Unknown User"),
    10014: (400, "Unknown Emoji"),
    10015: (404, "Unknown Webhook"),
    10062: (404, "Unknown interaction"),
    30005: (400, "Maximum number of guild roles reached (250)"),
    30007: (400, "Maximum number of webhooks reached (15)"),
    30032: (400, "Maximum number of application commands reached"),
    40005: (413, "Request entity too large"),
    40060: (400, "Interaction has already been acknowledged."),
    50001: (403, "Missing Access"),
    50005: (403, "Cannot edit a message authored by another user"),
    50006: (400, "Cannot send an empty message"),
    50007: (400, "Cannot send messages to this user"),
    50013: (403, "Missing Permissions"),
    50024: (400, "Cannot execute action on this channel type"),
    50027: (401, "Invalid Webhook Token"),
    50035: (400, "Invalid Form Body"),
    50083: (400, "Thread is archived"),
    50109: (400, "The request body contains invalid JSON."),
    160004: (400, "A thread has already been created for this message"),
    220003: (400, "Webhooks can only create threads in forum channels"),
}


class Refused(Exception):
    def __init__(self, code, **extra):
        self.status, message = ERRORS[code]
        self.body = {"message": message, "code": code, **extra}


def invalid(field, why):
    return Refused(50035, errors={field: {"_errors": [{"code": "INVALID", "message": why}]}})


def check_length(field, text, least, most):
    if not isinstance(text, str):
        raise invalid(field, "Must be a string.")
    if not least <= len(text.encode("utf-16-le", "surrogatepass")) // 2 <= most:
        span = f"between {least} and {most}" if least else f"{most} or fewer"
        raise invalid(field, f"Must be {span} in length.")


def respond(data, status=200):
    if data is None:
        return web.Response(status=204)
    # discord.py takes the body for text if the content type names a charset.
    return web.Response(status=status, body=json.dumps(data).encode(), content_type="application/json")


def form_parts(raw, boundary):
    """Field name: (file name, bytes). aiohttp's reader needs the stream, which a hold has already drained."""
    parts = {}
    for part in (b"\r\n" + raw).split(b"\r\n--" + boundary.encode())[1:-1]:
        head, _, data = part.partition(b"\r\n\r\n")
        headers = message_from_string(head.decode().lstrip())
        parts[headers.get_param("name", header="Content-Disposition")] = headers.get_filename(), data
    return parts


class Call:
    def __init__(self, d, bot, request, raw):
        self.d = d
        self.bot = bot
        self.path = request.match_info
        self.query = request.query
        self.uploads = []  # (file name, bytes)
        self._raw = raw
        if len(raw) > MAX_REQUEST:
            raise Refused(40005)
        if request.content_type == "multipart/form-data":
            boundary = message_from_string(f"Content-Type: {request.headers['Content-Type']}").get_boundary(
                ""
            )
            parts = form_parts(raw, boundary)
            _, self._raw = parts.pop("payload_json", (None, b"{}"))
            self.uploads = [(name, data) for name, data in parts.values() if name]

    def body(self):
        try:
            return json.loads(self._raw)
        except ValueError:
            raise Refused(50109) from None

    def flag(self, name):
        return self.query.get(name, "").lower() in ("1", "true")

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
