"""Bringing the INDEX of one of the owner's folders up to date."""

import asyncio
from functools import partial
from typing import Annotated, ClassVar

from pydantic import Field

from neural_bridge.actions.base import Context, Request, Tap
from neural_bridge.errors import Fixable
from neural_bridge.files import Files
from neural_bridge.markdown import literal
from neural_bridge.memory.apart import apart
from neural_bridge.memory.vault import folders_of, index_page, outermost
from neural_bridge.model import Receipt

_MOST_LISTED = 500


class RebuildIndex(Request):
    """Rewrite the list of notes in a folder's INDEX.md. Whatever else that page says is kept."""

    tap: ClassVar[Tap] = Tap.IF_OUTSIDE

    folder: Annotated[str, Field(max_length=1000, description="if you have several")] = ""

    @property
    def aim(self) -> str:
        return f"rebuild the INDEX of {literal(self.folder, 100) or 'your notes'}"

    async def run(self, context: Context) -> Receipt:
        files = Files(context.home, context.roster, context.settings, context.store.provenance)
        root, *others = outermost(
            folders_of(context.roster.get(context.job.agent), context.home, self.folder)
        )
        if others:
            raise Fixable("There are several folders. Name one as `folder`.")
        page = await apart(context.children, partial(index_page, root, context.home))
        index = page.path
        allowed, names = await files.labels(index), []
        for name in page.starting_points:
            # A clipping's title is outside text too. Listed here, it would pass for the owner's own.
            if await files.labels(root / name) | allowed == allowed:
                names.append(name)
            if len(names) == _MOST_LISTED:
                break
        # A page that is known only by its content would lose its labels with the change.
        if written := await files.written(index):
            files.about_to_write(index, written)
        await asyncio.to_thread(page.write, names)
        if written:
            await files.wrote(index)
        # The receipt may be read by others, so it tells nothing of what the folder holds.
        return Receipt(True, f"Rebuilt {index.name} in {literal(root.name)}.")
