"""The nightly removal of old jobs, attachments and transcripts. Memory is never pruned."""

import asyncio
import re
import time
from pathlib import Path

from neural_bridge.actions.base import Services
from neural_bridge.core.flow import Flow
from neural_bridge.engine import transcripts

KEEP_DAYS = 90
# A transcript is not resumed after 12 idle hours. The rest is for looking back at what went wrong.
KEEP_TRANSCRIPT_DAYS = 30


def _ago(days: float) -> float:
    return time.time() - days * 86_400


def is_due(services: Services) -> bool:
    return services.store.pruning.has_older(_ago(KEEP_TRANSCRIPT_DAYS))


async def prune(flow: Flow) -> None:
    home, store, before = flow.services.home, flow.store, _ago(KEEP_DAYS)
    for _ in store.pruning.batches(before):
        await asyncio.sleep(0.005)
    for seq, path in await asyncio.to_thread(_attachments, home.workspace / "attachments", before):
        if not store.pruning.keeps(seq):
            await asyncio.to_thread(path.unlink, missing_ok=True)
    idle = await asyncio.to_thread(transcripts.idle_since, home, _ago(KEEP_TRANSCRIPT_DAYS))
    await asyncio.to_thread(transcripts.delete, home, idle)
    if not flow.job.unasked:
        flow.tell("report", f"What had ended over {KEEP_DAYS} days ago is removed. Memory is untouched.")


def _attachments(folder: Path, before: float) -> list[tuple[int, Path]]:
    """Those unchanged since then, each with the number of the message that it came as."""
    named = ((re.match(r"([0-9]{1,15})-", path.name), path) for path in folder.glob("*-*"))
    return [
        (int(seq[1]), path) for seq, path in named if seq and path.is_file() and path.stat().st_mtime < before
    ]
