"""A message's bytes: the bare JSON object, whose last field signs the exact bytes before it.

Nothing is put in a canonical form, so two languages need not agree on how to write a number.
"""

import os
import re
import time
from collections import OrderedDict
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic_core import from_json, to_json

from neural_bridge.errors import Fixable

if TYPE_CHECKING:
    from neural_bridge.mesh.signing import Signer

MAX_BYTES = 1 << 20
MAX_SKEW_SECONDS = 300
ENCRYPTED = "[encrypted]"

_SIGNATURE = re.compile(rb',"signature":"(v1\.(\d{13})\.[0-9a-f]{24})\.([0-9a-f]{64})"\}')
_SIGNATURE_BYTES = len(b',"signature":"v1..."}') + 13 + 24 + 64
_SECRET = (("task", "description"), ("task", "context"), ("state", "result"))
_MAX_REMEMBERED = 200_000


class Skip(Exception):
    """A message that must not be acted on. Its text is the reason under which it is counted."""


class Opened(NamedTuple):
    fields: dict[str, Any]
    trusted: bool
    at: float
    """When it was signed, or 0."""
    stamp: bytes


class Wire:
    def __init__(self, signer: "Signer | None", *, private: bool) -> None:
        """A `private` bus is a file that only the owner can open, so it needs no key."""
        self.signer = signer
        self._private = private
        self.trusts = private or signer is not None

    def seal(self, channel: str, fields: dict[str, Any]) -> bytes:
        random = os.urandom(24)
        stamp = b"v1.%013d.%s" % (time.time() * 1000, random[:12].hex().encode())
        message = self.sealed_with(channel, fields, stamp, random[12:])
        if len(message) > MAX_BYTES:
            raise Fixable(f"That message would be over {MAX_BYTES >> 20} MiB. Send less, or send a link.")
        return message

    def sealed_with(self, channel: str, fields: dict[str, Any], stamp: bytes, nonce: bytes) -> bytes:
        fields = {name: value for name, value in fields.items() if name not in ("signature", "sealed")}
        if not self.signer:
            return _json(fields)
        secret = {}
        for part, name in _SECRET:
            if isinstance(fields.get(part), dict) and name in fields[part]:
                secret[name] = fields[part][name]
                fields[part] = fields[part] | {name: ENCRYPTED}
        if secret:
            fields["sealed"] = self.signer.encrypt(_json(secret), nonce)
        body = _json(fields)
        return b'%s,"signature":"%s.%s"}' % (body[:-1], stamp, self.signer.sign(channel, stamp, body))

    def open(self, channel: str, message: bytes) -> Opened:
        if len(message) > MAX_BYTES:
            raise Skip("oversized")
        try:
            fields = from_json(message, allow_inf_nan=False)
            if not isinstance(fields, dict):
                raise Skip("malformed")
            signed = self.signer and _SIGNATURE.fullmatch(message[-_SIGNATURE_BYTES:])
            body = message[:-_SIGNATURE_BYTES] + b"}"
            if not (self.signer and signed and self.signer.verifies(channel, signed[1], body, signed[3])):
                return Opened(fields, self._private, 0, b"")
            del fields["signature"]
            if "sealed" in fields:
                secret = from_json(self.signer.decrypt(fields.pop("sealed")), allow_inf_nan=False)
                for part, name in _SECRET:
                    if name in secret:
                        fields[part][name] = secret[name]
        except (ValueError, TypeError, KeyError) as error:
            raise Skip("malformed") from error
        return Opened(fields, True, int(signed[2]) / 1000, signed[1])


def _json(value: object) -> bytes:
    try:
        text = to_json(value, inf_nan_mode="null")
        if text.count(b"{") + text.count(b"[") > 190:
            # Only the sender can be told that it is nested past what a reader takes.
            from_json(text)
    except ValueError as error:
        raise Fixable(f"That cannot be sent as JSON: {error}.") from error
    return text


class Replays:
    """Refuses a signed message that is older than `seconds`, or that was noted before."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._noted: OrderedDict[bytes, None] = OrderedDict()

    def check(self, opened: Opened) -> None:
        if opened.stamp and (opened.stamp in self._noted or abs(time.time() - opened.at) > self._seconds):
            raise Skip("replayed")

    def note(self, stamp: bytes) -> None:
        self._noted[stamp] = None
        if len(self._noted) > _MAX_REMEMBERED:
            self._noted.popitem(last=False)
