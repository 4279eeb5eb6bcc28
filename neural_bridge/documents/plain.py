"""Text and code."""

from pathlib import Path

from neural_bridge.documents.limits import MAX_CHARACTERS, checked
from neural_bridge.errors import Fixable

# Unicode only. Offered every code page, the library reads "£5" as "Ł5", and offered even Windows-1252
# alone it prefers that for some valid UTF-8. A refusal does less harm.
_ENCODINGS = ["utf_8", "utf_16", "utf_32"]
_MAX_TEXT_BYTES = 4 * (MAX_CHARACTERS + 1)


def decode(data: bytes) -> str:
    from charset_normalizer import from_bytes

    match = from_bytes(data, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    if match is None or "\0" in str(match):
        raise Fixable("It is binary or in an old text encoding, so save it as UTF-8 text or a PDF.")
    return str(match)


def read(path: Path) -> str:
    if path.stat().st_size > _MAX_TEXT_BYTES:
        raise Fixable(
            f"It is binary or has more than {MAX_CHARACTERS:,} characters, "
            "so send the part that matters as text or a PDF."
        )
    return checked(decode(path.read_bytes()))
