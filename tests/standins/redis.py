"""A real redis-server on loopback, with its append-only file on."""

import shutil
import socket
import subprocess
import time
from contextlib import suppress

import redis


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class RedisServer:
    def __init__(self, folder, password="dummy-redis-password"):
        self.folder, self.password, self.port = folder / "redis", password, free_port()
        self.folder.mkdir()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.env = {"REDIS_URL": self.url, "REDIS_PASSWORD": password}
        self.client = redis.Redis.from_url(self.url, password=password, protocol=2)

    def start(self, *options):
        settings = ["--bind", "127.0.0.1", "--port", str(self.port), "--requirepass", self.password]
        settings += ["--appendonly", "yes", "--save", "", "--logfile", "redis.log", *options]
        self._process = subprocess.Popen([shutil.which("redis-server"), *settings], cwd=self.folder, env={})
        deadline = time.monotonic() + 30
        while True:
            try:
                return self.client.ping()
            except redis.ConnectionError:
                assert self._process.poll() is None and time.monotonic() < deadline, "Redis did not start"
                time.sleep(0.01)

    def kill(self):
        # On a busy disk, Redis's default answers up to two seconds before it writes.
        with suppress(redis.RedisError):
            self.client.config_set("appendfsync", "always")
            self.client.pipeline().set("flushed", 1).delete("flushed").execute()
        self.client.close()
        self._process.kill()
        self._process.wait()
