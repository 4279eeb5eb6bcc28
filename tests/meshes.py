"""Fixtures for the mesh: a Redis, and hubs as the library opens them."""

import os
import shutil
import sys

import pytest

from neural_bridge import NeuralBridge
from neural_bridge.home import Home
from neural_bridge.store.mesh_file import MeshFile
from tests.standins.redis import RedisServer

KEY = "nbk1-" + "5a" * 32


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


@pytest.fixture
def sandbox():
    need("sandbox-exec" if sys.platform == "darwin" else "bwrap")


@pytest.fixture
def redis_server(tmp_path):
    need("redis-server")
    server = RedisServer(tmp_path)
    server.start()
    yield server
    server.kill()


def named_home(root, name):
    (root / ".run").mkdir(parents=True, exist_ok=True)
    MeshFile(root, "local").set_fact("name", name)
    return Home(root)


class Hubs:
    """Calling it opens a hub. On SQLite there is one home, and so one hub, whatever the name."""

    def __init__(self, folder, server):
        self.folder, self.server, self.opened = folder, server, []

    def __call__(self, name="attic", kind=NeuralBridge, key=KEY, **options):
        name = name if self.server else "attic"
        where = (self.server.url, self.server.password) if self.server else ("",)
        bridge = kind(*where, key=key, home=named_home(self.folder / name, name), **options)
        self.opened += [bridge] * (kind is NeuralBridge)
        return bridge

    def env(self, name="attic", key=KEY):
        """For a process of that hub."""
        name = name if self.server else "attic"
        env = {"HOME": str(self.folder), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
        env["NB_HOME"] = str(named_home(self.folder / name, name).root)
        return env | (self.server.env | {"NB_MESH_KEY": key} if self.server else {})


def _hubs(folder, server, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("REDIS_", "NB_", "EH_")):
            monkeypatch.delenv(name)
    hubs = Hubs(folder, server)
    yield hubs
    for bridge in hubs.opened:
        bridge.close()


@pytest.fixture
def on_redis(tmp_path, redis_server, monkeypatch):
    yield from _hubs(tmp_path, redis_server, monkeypatch)


@pytest.fixture
def on_sqlite(tmp_path, monkeypatch):
    yield from _hubs(tmp_path, None, monkeypatch)


@pytest.fixture(params=["on_redis", "on_sqlite"])
def on_either(request):
    return request.getfixturevalue(request.param)
