"""A saved email: its headers, the names of its attachments and its body."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from email import message_from_bytes, policy
from email.message import MIMEPart
from pathlib import Path

from neural_bridge.documents import office, plain
from neural_bridge.documents.limits import DAMAGED, LOCKED
from neural_bridge.errors import Fixable

_HEADERS = ("From", "To", "Cc", "Bcc", "Date", "Subject")
_ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")


def read(path: Path) -> str:
    message = message_from_bytes(path.read_bytes().removeprefix(BOM_UTF8).lstrip(), policy=policy.default)
    lines = [f"{name}: {value}" for name in _HEADERS for value in message.get_all(name, ())]
    if not lines:
        raise Fixable(DAMAGED)
    if message.get_content_type() in _ENCRYPTED:
        raise Fixable(LOCKED)
    parts = list(_parts(message))
    if names := [_name(part) for part in parts if not _is_body(part)]:
        lines.append(f"Attachments (not read): {', '.join(names)}")
    # The parser keeps a header's raw UTF-8 as surrogates.
    head = "\n".join(lines).encode(errors="surrogateescape").decode(errors="replace")
    return "\n\n".join([head, *filter(None, (_text(part) for part in parts if _is_body(part)))])


def _parts(part: MIMEPart) -> Iterator[MIMEPart]:
    """Every leaf but the spare versions of the body. Some mailers cut the body in two around a picture."""
    if part.get_content_maintype() != "multipart" or not part.is_multipart():
        yield part
        return
    versions = [list(_parts(each)) for each in part.iter_parts()]
    if part.get_content_subtype() == "alternative":
        # The plainest comes first, and is sometimes blank. Only the richest may hold the attachments.
        bodies = ([each for each in version if _is_body(each)] for version in versions)
        yield from next((body for body in bodies if any(map(_payload, body))), ())
        yield from (each for version in versions for each in version if not _is_body(each))
    else:
        yield from (each for version in versions for each in version)


def _is_body(part: MIMEPart) -> bool:
    readable = part.get_content_type() in ("text/plain", "text/html")
    return readable and not part.is_attachment() and not part.get_filename()


def _name(part: MIMEPart) -> str:
    return part.get_filename() or f"unnamed {part.get_content_type()}"


def _payload(part: MIMEPart) -> bytes:
    payload = part.get_payload(decode=True)
    return payload.strip() if isinstance(payload, bytes) else b""


def _text(part: MIMEPart) -> str:
    text: str = part.get_content() if part.get_content_charset() else plain.decode(_payload(part))
    return office.from_html(text) if part.get_content_subtype() == "html" else text.strip()
