"""What kind of file this is: by its first bytes where they can tell, and otherwise by its extension."""

import re
from pathlib import Path, PurePath

from neural_bridge.documents.limits import DAMAGED, LOCKED, MAX_BYTES
from neural_bridge.errors import Fixable

TEXT, PDF, EML = "text", "pdf", "eml"
OFFICE = ("docx", "xlsx", "pptx")
MEDIA_TYPES = {PDF: "application/pdf"} | {kind: f"image/{kind}" for kind in ("png", "jpeg", "gif", "webp")}

_SIGNATURES = {
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "webp": rb"RIFF....WEBP",
    PDF: rb"%PDF-\d",
}
_OLD_OFFICE = rb"\xd0\xcf\x11\xe0"  # Also the wrapper of an encrypted file in a current format.
_ENCRYPTED_STREAM = "EncryptedPackage".encode("utf-16-le")

# The first match gives the refusal, so the narrower patterns come first.
_UNREADABLE = {
    rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1|avi[fs])|II\*\0|MM\0\*|BM....\0\0\0\0": (
        "It is a picture in a format that I cannot read, so send it as a JPEG or PNG."
    ),
    rb"\0...ftyp|\x1aE\xdf\xa3|RIFF....(AVI |WAVE)|OggS\0|ID3[\x02-\x04]|fLaC[\0\x80]": (
        "It is a video or a recording, so send a screenshot, a transcript or a voice note instead."
    ),
    _OLD_OFFICE: "It is in an old Office or Outlook format, so save it as docx, xlsx, pptx, eml or PDF.",
    rb"PK\x03\x04.*(mimetypeapplication/|\[Content_Types\]|Index/)": (
        "It is a document in a format that I cannot read, so export it as docx, xlsx, pptx or PDF."
    ),
    rb"PK\x03\x04|PK\x05\x06|\x1f\x8b|7z\xbc\xaf|Rar!\x1a|\xfd7zXZ|BZh\d1AY|\x28\xb5\x2f\xfd"
    rb"|.{257}ustar[\0 ][0 ]": ("It is an archive, so unpack it and send the files that matter."),
}


def identify(path: Path, name: str) -> str:
    size = path.stat().st_size
    if not size:
        raise Fixable("It is empty, so check that it was saved and send it again.")
    if size > MAX_BYTES:
        raise Fixable(f"It is larger than {MAX_BYTES // 10**6} MB, so send a smaller copy or a part of it.")
    with path.open("rb") as file:
        head = file.read(512)

    def starts(pattern: bytes) -> bool:
        return bool(re.match(pattern, head, re.DOTALL))

    for kind, signature in _SIGNATURES.items():
        if starts(signature):
            return kind
    extension = PurePath(name).suffix.lower().removeprefix(".")
    if extension in OFFICE and starts(b"PK"):
        return extension
    if starts(_OLD_OFFICE) and _ENCRYPTED_STREAM in path.read_bytes():
        raise Fixable(LOCKED)
    for signature, refusal in _UNREADABLE.items():
        if starts(signature):
            raise Fixable(refusal)
    if extension in (*OFFICE, PDF):
        raise Fixable(DAMAGED)
    return EML if extension == EML else TEXT
