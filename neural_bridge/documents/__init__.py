"""Files in: what the model should get for a file that the owner sent, or why it can get nothing."""

import asyncio
import logging
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from neural_bridge.documents import kinds, limits, plain
from neural_bridge.documents.limits import MAX_BYTES, MAX_CHARACTERS
from neural_bridge.errors import Fixable

if TYPE_CHECKING:  # The child imports this package too, and has no use for the store.
    from neural_bridge.children import Children

__all__ = ["MAX_BYTES", "MAX_CHARACTERS", "Document", "read"]

log = logging.getLogger(__name__)

# The child inherits no variable, not even a proxy. openpyxl imports numpy, which would start a thread a core.
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1"}


@dataclass(frozen=True, slots=True)
class Document:
    text: str
    media_type: str = ""  # Set when the file goes to the model as it is, and then there is no text.


async def read(path: Path, name: str, children: "Children") -> Document:
    """Read the file at `path`, which its sender called `name`. The text of a `Fixable` does not name it."""
    kind = await asyncio.to_thread(kinds.identify, path, name)
    if kind == kinds.TEXT:
        return Document(await asyncio.to_thread(plain.read, path))
    return Document(await _in_child(kind, path, children), kinds.MEDIA_TYPES.get(kind, ""))


async def _in_child(kind: str, path: Path, children: "Children") -> str:
    argv = [sys.executable, "-P", "-m", f"{__name__}.child", kind, str(path.absolute())]
    try:
        done = await children.run(argv, _ENVIRONMENT, Path("/"), timeout=limits.MAX_SECONDS)
    except TimeoutError:
        raise Fixable(
            f"It took more than {limits.MAX_SECONDS} seconds to read, so send only the part that matters."
        ) from None
    if done.code == limits.REFUSED:
        raise Fixable(done.stdout.decode())
    if done.code:
        log.warning("The %s reader exited with %s: %r", kind, done.code, done.stderr[-300:])
        raise Fixable(limits.DAMAGED)
    return done.stdout.decode()
