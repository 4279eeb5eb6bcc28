"""Capabilities: the bus holds the truth, and the home keeps a copy with what its owner has approved."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json, to_json

from neural_bridge.errors import Fixable
from neural_bridge.markdown import literal
from neural_bridge.mesh.events import Events
from neural_bridge.mesh.models import CAPABILITIES, UniversalCapability, Uses, now
from neural_bridge.mesh.wire import MAX_BYTES, Opened, Skip
from neural_bridge.redaction import redact
from neural_bridge.schema import nearest
from neural_bridge.store.mesh_file import Approval, MeshFile

SHORT_HASH = 12
_NESTED = ("implementation", "parameters", "resonance")
_AT_A_TIME = 100
_KINDS = {
    "bash": "bash, in a sandbox without your files",
    "api": "api, a request that carries the parameters",
    "tushell": "tushell, with no sandbox",
    "memory": "memory, a search of that hub's team memory",
    "chat": "chat, a turn of that hub's agent",
}


@dataclass(frozen=True, slots=True)
class Listing:
    """A capability, and how it stands with this hub."""

    capability: UniversalCapability
    signed: bool
    uses: int
    last_approval: Approval | None

    @property
    def approval(self) -> Approval | None:
        last = self.last_approval
        return last if last and self.signed and last.content_hash == self.capability.content_hash else None

    @property
    def standing(self) -> str:
        if not self.signed:
            return "unsigned"
        return "approved" if self.approval else "changed" if self.last_approval else "new"

    def in_full(self) -> str:
        """All that its hash covers and that can run, for the owner to read before approving."""
        one = self.capability
        return (
            f"{one.id}, version {one.version}, from {one.source_instance or 'an unnamed hub'}\n"
            f"hash: {one.content_hash[:SHORT_HASH]}\n"
            f"intent: {' '.join(one.intent.split())}\n"
            f"parameters: {', '.join(one.parameters) or 'none'}\n"
            + (f"{_KINDS[one.kind]}:\n{one.code.strip()}" if one.kind else "It has no implementation.")
        )

    @property
    def fits_a_card(self) -> bool:
        """A card masks whatever looks like a secret, and so would not show all that runs."""
        return redact(text := self.in_full()) == text

    @property
    def approve_command(self) -> str:
        return literal(f"neural-bridge mesh approve {shlex.quote(self.capability.id)}")

    def need_signature(self) -> None:
        if not self.signed:
            raise Fixable(
                f"{literal(self.capability.id)} is not signed with this hub's key, so it is only listed. "
                "Give both hubs one key (`neural-bridge mesh init`, `mesh join`), and register it again."
            )


def listings(file: MeshFile, id: str | None = None) -> list[Listing]:
    """As the home last saw them, without asking the bus."""
    return [Listing(UniversalCapability.model_validate_json(each[0]), *each[1:]) for each in file.known(id)]


def listing(file: MeshFile, id: str, *, for_agent: bool = False) -> Listing:
    """An agent is told only of ids that the owner has read, since a receipt is not labelled `outside`."""
    if found := listings(file, id):
        return found[0]
    ids = [each.capability.id for each in listings(file) if each.approval or not for_agent]
    none = "The `capabilities` tool finds them." if for_agent else "None is registered yet."
    cure = nearest(id, ids) if ids else none
    raise Fixable(f"There is no capability {literal(id)}. {cure[:300]}")


class Registry(Events):
    async def register_capability(
        self, capability: UniversalCapability | Mapping[str, Any]
    ) -> UniversalCapability:
        """Store and announce it. Its version goes up if its content differs from the stored one's."""
        given = UniversalCapability.of(capability)
        given = given.model_copy(update={"source_instance": given.source_instance or self.instance})
        while True:
            stored = (await self.bus.capability(given.id)).get(b"message", b"")
            version, content_hash = await self._last_version(given.id)
            version += content_hash != given.content_hash
            new = given.model_copy(update={"version": version, "last_update": now()})
            message = self.wire.seal(CAPABILITIES, fields := new.wire())
            flat = {
                name: value.encode() if isinstance(value, str) else to_json(value)
                for name, value in fields.items()
                if name not in ("message", "signature")
            }
            if await self.bus.register(new.id, stored, message, flat):
                self._keep(new.id, {b"message": message})
                return new

    async def register_script_capability(
        self, id: str, script: str, intent: str = "", parameters: Sequence[str] = (), pattern: str = ""
    ) -> UniversalCapability:
        """Offer a bash script. It gets its parameters as $1, $2… and as variables of those names."""
        return await self.register_capability(
            {
                "id": id,
                "intent": intent,
                "implementation": {"bash": script},
                "parameters": parameters,
                "resonance": {"pattern": pattern},
            }
        )

    async def remove_capability(self, id: str) -> bool:
        """For every hub. Returns whether there was one."""
        while stored := await self.bus.capability(id):
            version, _ = await self._last_version(id)
            message = self.wire.seal(
                CAPABILITIES,
                {"id": id, "removed": True, "version": version + 1, "sourceInstance": self.instance},
            )
            if await self.bus.register(id, stored.get(b"message", b""), message, {}):
                with suppress(Skip):
                    self.heard(CAPABILITIES, self.wire.open(CAPABILITIES, message))
                self.file.revoke(id)
                return True
        return False

    async def _last_version(self, id: str) -> tuple[int, str]:
        for last in (await self._versions(id))[-1:]:
            return last.version, "" if getattr(last, "removed", False) else last.content_hash
        return 0, ""

    async def _versions(self, id: str) -> list[UniversalCapability]:
        found = []
        for message in await self.bus.versions(id):
            with suppress(Skip, Fixable):
                opened = self.wire.open(CAPABILITIES, message)
                if opened.trusted or not self.wire.trusts:
                    found.append(UniversalCapability.of(opened.fields))
        return found

    async def capability_versions(self, id: str) -> list[UniversalCapability]:
        """Its versions among its last 20 registrations, oldest first."""
        versions = [each for each in await self._versions(id) if not getattr(each, "removed", False)]
        return list({each.version: each for each in versions}.values())

    async def get_capability(self, id: str) -> UniversalCapability | None:
        self._keep(id, await self.bus.capability(id))
        return next((each.capability for each in listings(self.file, id)), None)

    async def get_listing(self, id: str) -> Listing:
        if not await self.get_capability(id):
            await self.catch_up()
        return listing(self.file, id)

    async def list_capabilities(self) -> list[UniversalCapability]:
        return [each.capability for each in await self.catch_up()]

    async def catch_up(self) -> list[Listing]:
        """Bring the home's copy up to date, and return it."""
        stored = list((await self.bus.capabilities()).items())
        uses: Counter[str] = Counter()
        for hub in self._all_trusted(Uses, "uses", await self.bus.table("uses")):
            uses.update(hub.counts if hub.id != self.instance else {})
        for start in range(0, len(stored), _AT_A_TIME):
            with self.file.db.transaction():
                for id, fields in stored[start : start + _AT_A_TIME]:
                    self._keep(id, fields)
            await self._waits.sleep(0)
        self.file.keep_only([id for id, _ in stored], uses)
        return listings(self.file)

    async def approve_capability(
        self, id: str, content_hash: str = "", *, network: bool = False, writes: bool = False
    ) -> UniversalCapability:
        """Let this hub run it as it now stands. Give the hash of what you read, in case it has changed since.

        `network` lets a script use the network, and `writes` lets tushell run any subcommand.
        """
        found = await self.get_listing(id)
        found.need_signature()
        current = found.capability.content_hash
        if content_hash and not (
            len(content_hash) >= SHORT_HASH and current.startswith(content_hash.lower())
        ):
            raise Fixable(f"The hash of {literal(id)} is {current[:SHORT_HASH]}, not that. Read it again.")
        self.file.approve(id, Approval(current, network, writes))
        return found.capability

    async def revoke_capability(self, id: str) -> bool:
        """Withdraw this hub's approval. Returns whether there was one."""
        return self.file.revoke(id)

    def heard(self, channel: str, opened: Opened) -> None:
        if channel == CAPABILITIES:
            self._know(opened)

    def _know(self, opened: Opened, id: str | None = None) -> None:
        try:
            capability = UniversalCapability.of(opened.fields)
        except Fixable as error:
            raise Skip("malformed") from error
        if id not in (None, capability.id):
            raise Skip("replayed")
        text = None if opened.fields.get("removed") else capability.model_dump_json(exclude_none=True)
        if not self.file.know(
            capability.id, text, signed=opened.trusted, version=capability.version, at=opened.at
        ):
            raise Skip("replayed")

    def _keep(self, id: str, stored: Mapping[bytes, bytes]) -> None:
        if not stored:
            self.file.forget(id)
            return
        try:
            opened = self.wire.open(CAPABILITIES, stored.get(b"message", b"{}"))
            # The separate fields are for other programs. No signature covers them.
            self._know(opened if opened.trusted or len(stored) == 1 else _unsigned(id, stored), id)
        except Skip as reason:
            self.file.forget(id)
            self.skip(reason)


def _unsigned(id: str, stored: Mapping[bytes, bytes]) -> Opened:
    plain = {name: value for name, value in stored.items() if name != b"message"}
    if sum(map(len, plain.values())) > MAX_BYTES:
        raise Skip("oversized")
    try:
        fields = {
            name.decode(): from_json(value) if name.decode() in _NESTED else value.decode()
            for name, value in plain.items()
        }
    except ValueError as error:
        raise Skip("malformed") from error
    return Opened({"id": id} | fields, False, 0, b"")
