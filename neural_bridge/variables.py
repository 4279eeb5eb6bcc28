"""`${NAME}` in a config value, which keeps a secret out of the file."""

import os
import re

from neural_bridge.errors import Fixable

VARIABLE = re.compile(r"\$\{(\w+)\}")


def expanded(text: str) -> str:
    def value(found: re.Match[str]) -> str:
        if not (held := os.environ.get(found[1], "").strip()):
            raise Fixable(f"The variable `{found[1]}` is not set. Set it for the daemon, and restart.")
        return held

    return VARIABLE.sub(value, text)
