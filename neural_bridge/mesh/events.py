"""A hub's connection to its bus, and the five channels."""

import logging
import os
import re
import secrets
import socket
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

from neural_bridge.errors import Fixable, Retryable
from neural_bridge.home import Home
from neural_bridge.mesh import bells, keys
from neural_bridge.mesh.bus import Bus, Feed
from neural_bridge.mesh.local_bus import LocalBus
from neural_bridge.mesh.models import CHANNELS, MISSIONS, Mission, Model, Presence
from neural_bridge.mesh.waiting import Deadline, Yielding
from neural_bridge.mesh.wire import MAX_SKEW_SECONDS, Opened, Replays, Skip, Wire
from neural_bridge.schema import nearest
from neural_bridge.store.mesh_file import MeshFile

log = logging.getLogger(__name__)

_Model = TypeVar("_Model", bound=Model)
_HUB_NAME = re.compile(r"[a-z0-9][a-z0-9-]{0,62}")


def hub_name(typed: str) -> str:
    if not _HUB_NAME.fullmatch(name := typed.strip().lower()):
        raise Fixable("A hub's name takes up to 63 letters, digits and hyphens.")
    return name


def _own_name(file: MeshFile) -> str:
    if not file.fact("name"):
        machine = re.sub(r"[^a-z0-9]+", "-", socket.gethostname().partition(".")[0].lower()).strip("-")
        file.set_fact("name", f"{machine[:30] or 'hub'}-{secrets.token_hex(2)}", unless_set=True)
    return file.fact("name")


class Event(NamedTuple):
    channel: str
    fields: dict[str, Any]
    signed: bool


class Events:
    _waits: ClassVar[Yielding] = Yielding()

    def __init__(
        self,
        redis_url: str | None = None,
        redis_password: str | None = None,
        *,
        key: str | None = None,
        home: Home | None = None,
        patience: float = 30,
    ) -> None:
        """What is not given comes from REDIS_URL, REDIS_PASSWORD, NB_MESH_KEY and the home."""
        self.home = home or Home.open()
        url = keys.redis_url() if redis_url is None else redis_url
        signer = None
        if url and (key := keys.checked(key, "That key") if key else keys.find_key(self.home)):
            from neural_bridge.mesh.signing import Signer

            signer = Signer(key)
        self.wire = Wire(signer, private=not url)
        self.file = MeshFile(self.home.root, signer.mesh if signer else "unsigned" if url else "local")
        self.instance = _own_name(self.file)
        self.bus: Bus
        if url:
            from neural_bridge.mesh.redis_bus import RedisBus

            password = redis_password or os.environ.get("REDIS_PASSWORD") or None
            self.bus = RedisBus(url, password, self.file.mesh, self._waits, patience)
        else:
            self.bus = LocalBus(self.home, self.file, self._waits)
            # A daemon that has had no use for the mesh so far joins now.
            bells.ring(self.home)

    async def close(self) -> None:
        await self.bus.close()

    @property
    def skipped(self) -> dict[str, int]:
        """How many messages this hub has passed over, by reason."""
        return self.file.skipped()

    def skip(self, reason: Skip) -> None:
        log.debug("Skipped a message: %s", reason)
        self.file.count_skipped(str(reason))

    def need_key(self) -> None:
        if not self.wire.trusts:
            raise Fixable(keys.NO_KEY)

    def _trusted(self, model: type[_Model], channel: str, message: bytes) -> tuple[_Model, Opened]:
        opened = self.wire.open(channel, message)
        if not opened.trusted:
            raise Skip("unsigned")
        try:
            return model.of(opened.fields), opened
        except Fixable as error:
            raise Skip("malformed") from error

    def _all_trusted(self, model: type[_Model], channel: str, messages: Iterable[bytes]) -> list[_Model]:
        found = []
        for message in messages if self.wire.trusts else ():
            try:
                found.append(self._trusted(model, channel, message)[0])
            except Skip as reason:
                self.skip(reason)
        return found

    async def announce(self, channel: str, fields: Mapping[str, Any], once: str = "") -> None:
        """Publish an event and add it to the channel's history. One `once` is published only once."""
        message = self.wire.seal(channel, {"sourceInstance": self.instance, **fields})
        await self.bus.announce(channel, message, once or secrets.token_hex(12))

    async def update_mission(self, mission: Mission | Mapping[str, Any]) -> None:
        await self.announce(MISSIONS, Mission.of(mission).wire() | {"sourceInstance": self.instance})

    async def list_missions(self) -> list[Mission]:
        """The last word on each recent mission."""
        updates = self._all_trusted(Mission, MISSIONS, await self.bus.history(MISSIONS))
        return list({mission.id: mission for mission in updates}.values())

    async def host(self, agents: Mapping[str, str]) -> None:
        """Tell other hubs that these agents, each with its description, take handoffs here."""
        presence = Presence.of({"id": self.instance, "agents": agents})
        await self.bus.put("hubs", self.instance, self.wire.seal("hubs", presence.wire()))

    async def list_hubs(self) -> list[Presence]:
        return sorted(
            self._all_trusted(Presence, "hubs", await self.bus.table("hubs")), key=lambda hub: hub.id
        )

    async def subscribe(self, *channels: str, unsigned: bool = False) -> "Subscription":
        """To these channels, or to all five. A hub with a key hears `unsigned` events only on request."""
        for channel in channels:
            if channel not in CHANNELS:
                raise Fixable(f"There is no channel `{channel}`. {nearest(channel, CHANNELS)}")
        channels = tuple(dict.fromkeys(channels)) or CHANNELS
        return Subscription(
            self, channels, await self.bus.subscribe(channels), unsigned or not self.wire.trusts
        )

    def heard(self, channel: str, opened: Opened) -> None:
        """A trusted event has arrived. May raise Skip."""


class Subscription:
    def __init__(self, events: Events, channels: Sequence[str], feed: Feed, unsigned: bool) -> None:
        self._events = events
        self._channels = channels
        self._feed: Feed | None = feed
        self._unsigned = unsigned
        self._replays = Replays(MAX_SKEW_SECONDS)
        self.gaps = 0
        """How often the connection was lost and made again. What was announced meanwhile is not here."""

    async def next(self, timeout: float | None = None) -> Event | None:
        """None after `timeout` seconds without an event, and straight after a gap."""
        deadline = Deadline(timeout)
        while True:
            if not self._feed:
                self._feed = await self._events.bus.subscribe(self._channels)
                self.gaps += 1
                return None
            try:
                found = await self._feed.next(deadline.spell(3600))
            except Retryable:
                await self.close()
                continue
            if found and (event := self._checked(*found)):
                return event
            if deadline.passed:
                return None

    def _checked(self, channel: str, message: bytes) -> Event | None:
        try:
            opened = self._events.wire.open(channel, message)
            if opened.trusted:
                self._replays.check(opened)
                self._replays.note(opened.stamp)
                self._events.heard(channel, opened)
            elif not self._unsigned:
                raise Skip("unsigned")
        except Skip as reason:
            self._events.skip(reason)
            return None
        return Event(channel, opened.fields, opened.trusted)

    async def close(self) -> None:
        feed, self._feed = self._feed, None
        if feed:
            await feed.close()
