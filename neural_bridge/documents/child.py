"""The short-lived process in which parsers meet a file: `python -m ...child KIND PATH`.

It prints the file's text, or a refusal and exits with `REFUSED`. Any other exit means a parser gave up.
"""

import sys
from pathlib import Path

from neural_bridge.documents import kinds, limits, mail, media, office
from neural_bridge.errors import Fixable

_NETWORK = {"socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto", "socket.sendmsg"}


def stay_offline(event: str, _: tuple[object, ...]) -> None:
    """Documents link to pictures and templates. No converter fetches them today, and none may start to."""
    if event in _NETWORK:
        raise PermissionError("A document is read without the network.")


def _read(kind: str, path: Path) -> str:
    if kind == kinds.EML:
        return limits.checked(mail.read(path))
    if kind in kinds.OFFICE:
        return limits.checked(office.read(path, kind))
    if kind == kinds.PDF:
        media.check_pdf(path)
    else:
        media.check_image(path, kind)
    return ""


def main(kind: str, path: str) -> int:
    sys.addaudithook(stay_offline)
    try:
        code, text = 0, _read(kind, Path(path))
    except Fixable as refusal:
        code, text = limits.REFUSED, str(refusal)
    except ModuleNotFoundError as error:
        code, text = limits.REFUSED, f"The library `{error.name}` is missing, so install Neural Bridge again."
    sys.stdout.buffer.write(text.encode(errors="replace"))
    return code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
