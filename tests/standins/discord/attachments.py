"""Attachments: how they are described, and the signed URLs that serve them."""

import mimetypes
from urllib.parse import quote

from aiohttp import web

from .world import Attachment

OPUS_RATE = 48_000
TYPES = mimetypes.MimeTypes()  # Python's own table, which is the same on every machine.
TYPES.add_type("audio/ogg", ".ogg")
TYPES.add_type("image/webp", ".webp")
TYPES.add_type("text/markdown", ".md")


def voice_note(id, ogg):
    """The last Ogg page says how many samples there are. Other bytes pass for a second of sound."""
    _, found, page = ogg.rpartition(b"OggS\0")
    seconds = int.from_bytes(page[1:9], "little") / OPUS_RATE if found else 1.0
    return Attachment(id, "voice-message.ogg", ogg, seconds)


def content_type(file):
    kind = TYPES.guess_type(file.name)[0]
    return f"{kind}; charset=utf-8" if kind and kind.startswith("text/") else kind


def payload(d, file):
    """A file of no known type has no `content_type` at all."""
    url = f"{d.api_url}/attachments/{file.id}/{quote(file.name, safe='')}?hm={d.attachment_signature}"
    data = {"id": str(file.id), "filename": file.name, "size": len(file.data), "url": url, "proxy_url": url}
    if kind := content_type(file):
        data["content_type"] = kind
    if file.duration is not None:
        data |= {"duration_secs": file.duration, "waveform": "AECAQAA="}
    return data


def stored(d):
    """A file goes when its message does."""
    for holder in *d.channels.values(), *d.taps.values():
        for message in holder.messages:
            if not message.deleted:
                yield from (message.snapshot or message).attachments


async def serve(d, request):
    id = int(request.match_info["attachment"])
    file = next((each for each in stored(d) if each.id == id), None)
    if not file or request.query.get("hm") != d.attachment_signature:
        return web.Response(status=404, text="This content is no longer available.")
    kind = content_type(file) or "application/octet-stream"
    return web.Response(body=file.data, headers={"Content-Type": kind})
