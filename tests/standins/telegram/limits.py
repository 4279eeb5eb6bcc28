"""What Telegram refuses, in its own words."""

import math
import re
import time

from telegram.constants import MessageEntityType

from .world import units

MAX_TEXT = 4096
MAX_CAPTION = 1024
MAX_ENTITIES = 100
MAX_DOWNLOAD = 20 * 2**20
MAX_UPLOAD = 50 * 2**20
BURST = 3
GROUP_MINUTE = 20

LINK = re.compile(r"(?:([a-z][a-z0-9+.-]*)://)?(?:[^/?#@]*@)?([^/?#:]*)(?::([^/?#]*))?", re.IGNORECASE)
HOST = re.compile(r"(?:[\w.!$,~*'();&+=-]|[^\x00-\x7f]|%[0-9a-fA-F]{2})+")


class Refusal(Exception):
    def __init__(self, status, description, **parameters):
        self.status = status
        self.body = {"ok": False, "error_code": status, "description": description}
        if parameters:
            self.body["parameters"] = parameters


def bad(reason):
    return Refusal(400, f"Bad Request: {reason}")


def flood(seconds):
    return Refusal(429, f"Too Many Requests: retry after {seconds}", retry_after=seconds)


def formatted(text, entities, caption=False):
    """The text and entities as Telegram keeps them: trimmed, and the first hundred."""
    for entity in entities:
        check_entity(text, entity)
    content = text.strip()
    if not content and not caption:
        raise bad("text must be non-empty" if text else "message text is empty")
    if units(content) > (MAX_CAPTION if caption else MAX_TEXT):
        raise bad("message caption is too long" if caption else "message is too long")

    # Indentation that an entity covers is kept.
    lead = min([len(text) - len(text.lstrip()), *(entity["offset"] for entity in entities)])
    content = text[lead:].rstrip()
    size, kept = units(content), []
    for entity in sorted(entities, key=lambda each: (each["offset"], -each["length"])):
        offset = entity["offset"] - lead
        if (length := min(entity["length"], size - offset)) > 0:
            kept.append(entity | {"offset": offset, "length": length})
    return content, kept[:MAX_ENTITIES]


def check_entity(text, entity):
    start, end = entity["offset"], entity["offset"] + entity["length"]
    if entity["type"] not in list(MessageEntityType):
        raise bad("can't parse MessageEntity: Unsupported type specified")
    encoded = text.encode("utf-16-le")
    if not 0 <= start <= end <= len(encoded) // 2:
        raise bad(f"entity beginning at UTF-16 offset {start} ends after the end of the text")
    for edge in start, end:
        if b"\xdc" <= encoded[2 * edge + 1 : 2 * edge + 2] <= b"\xdf":
            raise bad(f"entity begins or ends in a middle of a UTF-16 symbol at offset {edge}")
    if entity["type"] == "text_link" and (fault := url_fault(entity.get("url", ""))):
        raise bad(f"entity URL '{entity.get('url', '')}' is invalid: {fault}")


def url_fault(url):
    scheme, host, port = LINK.match(url).groups()
    scheme = (scheme or "http").lower()
    if scheme not in ("http", "https", "tg", "ton"):
        return "Unsupported URL protocol"
    if port is not None and not (port.isdecimal() and 0 < int(port) < 65536):
        return "Wrong port number specified in the URL"
    if not host:
        return "URL host is empty"
    if not HOST.fullmatch(host):
        return "Disallowed character in URL host"
    if scheme.startswith("http") and ("." not in host or host == "."):
        return "Wrong HTTP URL"
    return None


def keyboard(markup):
    rows = [row for row in (markup or {}).get("inline_keyboard", []) if row]
    for row in rows:
        for key in row:
            if "url" in key:
                if url_fault(key["url"]):
                    raise bad("BUTTON_URL_INVALID")
            elif not key.get("callback_data"):
                raise bad("text buttons are unallowed in the inline keyboard")
            elif len(key["callback_data"].encode()) > 64:
                raise bad("BUTTON_DATA_INVALID")
    return rows


class Budget:
    """One bot's messages and edits in one chat."""

    def __init__(self, group):
        self.group = group
        self.drained_at = 0  # When all that was spent has been earned back, at one a second.
        self.spent = []

    def spend(self):
        """Zero, or else the seconds to wait, and then nothing is spent."""
        now = time.monotonic()
        wait = self.drained_at - now - (BURST - 1)
        if self.group and len(self.spent) >= GROUP_MINUTE:
            wait = max(wait, self.spent[-GROUP_MINUTE] + 60 - now)
        if wait > 0:
            return math.ceil(wait)
        self.drained_at = max(self.drained_at, now) + 1
        self.spent.append(now)
        return 0
