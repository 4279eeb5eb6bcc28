"""The bus between machines. Channels announce; hashes and Streams hold the truth."""

import hashlib
import os
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import redis
import redis.asyncio
from redis import exceptions

from neural_bridge.errors import Fixable, Retryable
from neural_bridge.mesh.waiting import Blocking, Deadline, Yielding
from neural_bridge.store.mesh_bus import Stored, Taken

_SCRIPT = (Path(__file__).parent / "redis.lua").read_bytes()
_DIGEST = hashlib.sha1(_SCRIPT, usedforsecurity=False).hexdigest().encode()
_SOCKET_SECONDS = 10
# Below the socket's timeout, which also applies to a blocking read.
_LONGEST_BLOCK = 5
_FAILURES = (redis.RedisError, OSError)
_PASSING = (redis.ConnectionError, redis.TimeoutError, exceptions.ReadOnlyError, OSError)


class RedisBus:
    def __init__(self, url: str, password: str | None, mesh: str, waits: Yielding, patience: float) -> None:
        """Once it has answered, a Redis that goes away is waited for, up to `patience` seconds a call."""
        self._waits = waits
        self._blocks = isinstance(waits, Blocking)
        # Each key has its own queues, so a hub with another key can neither take nor spoil our work.
        self._prefix = f"nb:{mesh}:"
        self._patience = patience
        self._answered = False
        self._idle: defaultdict[int, list[Any]] = defaultdict(list)
        try:
            # RESP2, because the shape of a reply differs by protocol.
            self._client: Any = (redis.Redis if self._blocks else redis.asyncio.Redis).from_url(
                url,
                password=password,
                protocol=2,
                socket_timeout=_SOCKET_SECONDS,
                socket_connect_timeout=5,
                socket_keepalive=True,
                max_connections=10_000,
            )
            parts = urlsplit(url)
        except ValueError:
            # Its text may quote the password.
            raise Fixable(
                "REDIS_URL should look like redis://host:6379, or rediss:// for TLS. "
                "Put a password in REDIS_PASSWORD."
            ) from None
        self.name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    async def settled(self, reply: Any) -> Any:
        return reply if self._blocks else await reply

    def explained(self, error: Exception) -> Fixable | Retryable:
        if isinstance(error, redis.AuthenticationError):
            return Fixable(f"Redis at {self.name} refused the login. Check REDIS_PASSWORD.")
        if isinstance(error, _PASSING):
            return Retryable(f"Redis at {self.name} cannot be reached: {error} Start it, or mend REDIS_URL.")
        return Fixable(f"Redis at {self.name} refused a command: {error}")

    async def _call(self, *command: object) -> Any:
        deadline, pause = None, 0.02
        while True:
            try:
                reply = (
                    self._directly(command) if self._blocks else await self._client.execute_command(*command)
                )
            except exceptions.NoScriptError:
                command = ("EVAL", _SCRIPT, *command[2:])
            except _FAILURES as error:
                problem = self.explained(error)
                # The first retry is at once: the connection may only have been closed while idle.
                if isinstance(problem, Fixable) or not self._answered or (deadline and deadline.passed):
                    raise problem from error
                if deadline:
                    await self._waits.sleep(deadline.spell(pause * random.uniform(0.5, 1)))
                deadline, pause = deadline or Deadline(self._patience), min(pause * 2, 1)
            else:
                self._answered = True
                return reply

    def _directly(self, command: tuple[object, ...]) -> Any:
        """On a connection that we keep: going through the pool adds a fifth to a handoff's time."""
        # By process, since a fork must not speak on its parent's sockets.
        idle = self._idle[os.getpid()]
        try:
            connection = idle.pop()
        except IndexError:
            connection = self._client.connection_pool.get_connection()
        try:
            connection.send_command(*command)
            return self._client.parse_response(connection, command[0])
        except BaseException:
            # Or a reply still on its way would answer the next command, which opens the socket again.
            connection.disconnect()
            raise
        finally:
            idle.append(connection)

    async def _script(self, operation: str, *arguments: object) -> Any:
        return await self._call("EVALSHA", _DIGEST, b"0", operation, self._prefix, *arguments)

    async def ping(self) -> None:
        await self._call("PING")

    async def close(self) -> None:
        await self.settled(self._client.close() if self._blocks else self._client.aclose())

    async def subscribe(self, channels: Sequence[str]) -> "_Feed":
        await self.ping()
        feed = _Feed(self, self._client.pubsub(), self._blocks)
        try:
            await feed.open(channels)
        except BaseException:
            await feed.close()
            raise
        return feed

    async def announce(self, channel: str, message: bytes, once: str) -> None:
        await self._script("announce", channel, message, once)

    async def history(self, channel: str) -> list[bytes]:
        entries = await self._call("XRANGE", f"{self._prefix}history:{channel}", "-", "+")
        return [fields.get(b"message", b"") for _, fields in entries]

    async def put(self, table: str, name: str, message: bytes) -> None:
        await self._call("HSET", self._prefix + table, name, message)

    async def table(self, table: str) -> list[bytes]:
        return list(await self._call("HVALS", self._prefix + table))

    async def register(self, id: str, replaces: bytes, message: bytes, fields: Mapping[str, bytes]) -> bool:
        return bool(await self._script("register", id, replaces, message, *chain(*fields.items())))

    async def capability(self, id: str) -> dict[bytes, bytes]:
        return dict(await self._call("HGETALL", f"cap:{id}"))

    async def capabilities(self) -> dict[str, dict[bytes, bytes]]:
        # Other programs write these hashes too, so no index of ours would be complete.
        found: dict[str, dict[bytes, bytes]] = {}
        cursor = 0
        while True:
            cursor, keys = await self._call("SCAN", cursor, "MATCH", "cap:*", "COUNT", 1000, "TYPE", "hash")
            batch = self._client.pipeline(transaction=False)
            for key in keys:
                batch.hgetall(key)
            try:
                hashes = await self.settled(batch.execute())
            except _FAILURES as error:
                raise self.explained(error) from error
            found |= {key[4:].decode(errors="replace"): each for key, each in zip(keys, hashes, strict=True)}
            if not cursor:
                return found

    async def versions(self, id: str) -> list[bytes]:
        return list(await self._call("LRANGE", f"{self._prefix}versions:{id}", 0, -1))

    async def send(self, handoffs: Sequence[tuple[str, str, bytes]]) -> list[bytes | None]:
        return [before or None for before in await self._script("send", *chain(*handoffs))]

    async def take(
        self, inboxes: Sequence[str], holder: str, lease: float, most: int, seconds: float
    ) -> list[Taken]:
        found = await self._script("take", holder, int(lease * 1000), most, *inboxes)
        if found[0] == 0 and seconds:
            streams = [f"{self._prefix}inbox:{inbox}" for inbox in inboxes]
            deadline = Deadline(min(seconds, found[1] / 1000))
            while not (await self._read(deadline.spell(seconds), *streams, *found[2:]) or deadline.passed):
                continue
            return await self.take(inboxes, holder, lease, most, 0)
        if found[0] == 0:
            return []
        return [
            Taken(
                found[at].decode(), (found[at + 1] or b"").decode(errors="replace"), *found[at + 2 : at + 4]
            )
            for at in range(0, len(found), 4)
        ]

    async def _read(self, seconds: float, *streams: object) -> Any:
        # BLOCK 0 would wait for ever.
        block = ("BLOCK", int(min(seconds, _LONGEST_BLOCK) * 1000) + 1) if seconds else ()
        return await self._call("XREAD", "COUNT", 1, *block, "STREAMS", *streams)

    async def renew(self, id: str, holder: str, progress: float, message: bytes) -> bool:
        return bool(await self._script("renew", id, holder, progress, message))

    async def finish(self, id: str, status: str, message: bytes) -> bool:
        return bool(await self._script("finish", id, status, message))

    async def handoff(self, id: str) -> Stored | None:
        key = f"{self._prefix}handoff:{id}"
        message, status, progress = await self._call("HMGET", key, "message", "status", "progress")
        with suppress(ValueError):
            return Stored(message, status == b"accepted", float(progress or 0)) if message else None
        return None

    async def result(self, id: str, seconds: float) -> bytes | None:
        found = await self._read(seconds, f"{self._prefix}result:{id}", 0)
        return bytes(found[0][1][0][1].get(b"message", b"")) if found else None


class _Feed:
    def __init__(self, bus: RedisBus, subscriber: Any, blocks: bool) -> None:
        self._bus = bus
        self._subscriber = subscriber
        self._blocks = blocks
        self._quiet = Deadline(_SOCKET_SECONDS * 3)
        self._pinged = False

    async def open(self, channels: Sequence[str]) -> None:
        try:
            await self._bus.settled(self._subscriber.subscribe(*channels))
            for _ in channels:
                await self._bus.settled(self._subscriber.get_message(timeout=_SOCKET_SECONDS))
        except _FAILURES as error:
            raise self._bus.explained(error) from error

    async def next(self, seconds: float) -> tuple[str, bytes] | None:
        try:
            event = await self._bus.settled(self._subscriber.get_message(timeout=self._quiet.spell(seconds)))
            if event:
                self._quiet, self._pinged = Deadline(_SOCKET_SECONDS * 3), False
            elif self._quiet.passed:
                # A connection that died while the machine slept gives no error until it is written to.
                if self._pinged:
                    raise redis.TimeoutError("It has stopped answering.")
                await self._bus.settled(self._subscriber.ping())
                self._quiet, self._pinged = Deadline(_SOCKET_SECONDS), True
        except _FAILURES as error:
            raise self._bus.explained(error) from error
        return (event["channel"].decode(), event["data"]) if event and event["type"] == "message" else None

    async def close(self) -> None:
        await self._bus.settled(self._subscriber.close() if self._blocks else self._subscriber.aclose())
