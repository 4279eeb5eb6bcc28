"""Where the mesh is, and the key that each of its hubs holds."""

import os
import re
import secrets
import tempfile

from neural_bridge.errors import Fixable
from neural_bridge.home import Home
from neural_bridge.redaction import learn
from neural_bridge.schema import read_text

NO_KEY = (
    "This hub has no mesh key, and only signed work is acted on. Run `neural-bridge mesh init`, "
    "or `neural-bridge mesh join` with another hub's key."
)
_FILE = "mesh.key"
# One of ours is known to be whole. Any other long secret will do too.
_SHAPE = re.compile(r"nbk1-[0-9a-f]{64}|(?!nbk1-)[!-~]{32,500}")


def redis_url() -> str:
    return os.environ.get("REDIS_URL", "").strip().strip("\"'")


def new_key() -> str:
    return f"nbk1-{secrets.token_hex(32)}"


def checked(pasted: str, source: str) -> str:
    key = pasted.strip().strip("\ufeff\"'`")
    key = key.lower() if key.lower().startswith("nbk1-") else key
    if not _SHAPE.fullmatch(key):
        raise Fixable(
            f"{source} is not a mesh key, which is `nbk1-` and 64 hex digits, or 32 or more characters "
            "of your own, without spaces. "
            "Make one with `neural-bridge mesh init`, or copy it again from `neural-bridge mesh key`."
        )
    learn(key)
    return key


def find_key(home: Home) -> str | None:
    if (given := os.environ.get("NB_MESH_KEY", "")).strip():
        return checked(given, "NB_MESH_KEY")
    path = home.root / _FILE
    return checked(read_text(path), str(path)) if path.exists() else None


def save_key(home: Home, key: str) -> None:
    with tempfile.NamedTemporaryFile("w", dir=home.root, delete=False) as file:
        file.write(f"{key}\n")
        file.flush()
        os.fsync(file)
    os.replace(file.name, home.root / _FILE)  # noqa: PTH105
