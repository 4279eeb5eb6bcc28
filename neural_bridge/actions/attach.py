"""Sending the owner a file."""

import asyncio
import re
from typing import Annotated, ClassVar

from pydantic import Field

from neural_bridge.actions.base import Context, Request, Tap, Upload
from neural_bridge.errors import Fixable
from neural_bridge.markdown import literal
from neural_bridge.model import File
from neural_bridge.redaction import redact

# What Discord takes without a boost.
MAX_BYTES = 10 * 2**20


class AttachFile(Request):
    """Send a file from the workspace to this chat."""

    tap: ClassVar[Tap] = Tap.NEVER

    path: Annotated[str, Field(min_length=1, max_length=1000)]

    @property
    def aim(self) -> str:
        return f"attach {literal(self.path, 100)}"

    async def run(self, context: Context) -> Upload:
        return await asyncio.to_thread(self._read, context)

    def _read(self, context: Context) -> Upload:
        try:
            path = (context.home.workspace / self.path).resolve()
            if not (path.is_relative_to(context.home.workspace) and path.is_file()):
                raise Fixable("There is no such file in the workspace.")
            if not 0 < path.stat().st_size <= MAX_BYTES:
                raise Fixable(f"It is empty, or larger than {MAX_BYTES >> 20} MiB.")
            data = path.read_bytes()
        except (OSError, ValueError) as error:
            raise Fixable("It cannot be read.") from error
        if redact(text := data.decode("latin-1")) != text:
            raise Fixable("It holds a secret, such as a token.")
        return Upload(path, File(re.sub(r"[^\w .-]", "_", path.name), data))
