"""Reads a whole wiki or vault in a process of its own.

In a thread, collecting among its objects would stall the loop, their memory would stay, and /stop could not
end it.
"""

import gc
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

from neural_bridge import redaction
from neural_bridge.errors import Fixable

if TYPE_CHECKING:
    from neural_bridge.children import Children

LONGEST_SECONDS = 900

T = TypeVar("T")


async def apart(children: "Children", work: Callable[[], T]) -> T:
    """`work` and its result are pickled."""
    from neural_bridge.children import environment  # Not for the child, which has no use for asyncio.

    env = environment() | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    # It cuts quotations short, and half a secret could not be masked afterwards.
    given = pickle.dumps((redaction.known(), work))
    argv = [sys.executable, "-P", "-m", __name__]
    try:
        done = await children.run(argv, env, Path("/"), stdin=given, timeout=LONGEST_SECONDS)
    except TimeoutError:
        raise Fixable(f"Reading it took over {LONGEST_SECONDS // 60} minutes. Check its disk.") from None
    if done.code < 0:
        raise Fixable(f"Reading it was ended by signal {-done.code}. Check that there is memory to spare.")
    if done.code:
        raise RuntimeError(done.stderr.decode(errors="replace"))
    if isinstance(result := pickle.loads(done.stdout), Fixable | OSError):
        raise result
    return cast(T, result)


def _main() -> None:
    gc.set_threshold(100_000)
    secrets, work = pickle.load(sys.stdin.buffer)
    for secret in secrets:
        redaction.learn(secret)
    try:
        result = work()
    except (Fixable, OSError) as problem:
        result = problem
    pickle.dump(result, sys.stdout.buffer)


if __name__ == "__main__":
    _main()
