"""A keyring that is a JSON file in the scratch HOME."""

import json
from pathlib import Path

from keyring.backend import KeyringBackend

FILE = "keyring.json"


class Ring(KeyringBackend):
    priority = 1

    def _items(self):
        path = Path.home() / FILE
        return json.loads(path.read_text()) if path.exists() else {}

    def get_password(self, service, username):
        return self._items().get(f"{service} {username}")

    def set_password(self, service, username, password):
        (Path.home() / FILE).write_text(json.dumps(self._items() | {f"{service} {username}": password}))
