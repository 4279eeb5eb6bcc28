"""The library, in its async form."""

from asyncio import CancelledError
from collections.abc import AsyncGenerator, Mapping
from contextlib import suppress
from typing import Any, Literal, Self

from neural_bridge.errors import Fixable, Retryable
from neural_bridge.markdown import literal
from neural_bridge.mesh import executors
from neural_bridge.mesh.events import Subscription
from neural_bridge.mesh.handoffs import Handoffs
from neural_bridge.mesh.models import CAPABILITIES, AgentHandoff, Invocation, Task, UniversalCapability, now
from neural_bridge.mesh.patterns import Patterns, note_use
from neural_bridge.mesh.registry import Listing
from neural_bridge.store.mesh_file import Approval

RUN_SECONDS = 60.0
TURN_SECONDS = 900.0
Where = Literal["auto", "here", "source"]


def runner(hub: str) -> str:
    """The address at which a hub is asked to run a capability."""
    return f"capabilities@{hub}"


def hub_for(capability: UniversalCapability, where: Where, here: str) -> str | None:
    """The hub that must be asked to run it, or None if this process can."""
    if where not in ("auto", "here", "source"):
        raise Fixable("`where` is `auto`, `here` or `source`.")
    source = capability.source_instance or here
    if capability.kind in executors.DAEMONS_KINDS:
        # It is the offering hub's memory or agent that is meant.
        return here if where == "here" else source
    return source if where == "source" and source != here else None


def invocation(capability: UniversalCapability, parameters: Mapping[str, Any], hub: str) -> AgentHandoff:
    context = Invocation(
        capability=capability.id, content_hash=capability.content_hash, parameters=dict(parameters)
    )
    return AgentHandoff(
        target_agent=runner(hub), task=Task(description=capability.id, context=context.wire())
    )


def approval_of(found: Listing, hub: str) -> Approval:
    found.need_signature()
    if not found.approval:
        id = found.capability.id
        state = "has changed since it was" if found.last_approval else "is not"
        raise Fixable(f"{literal(id)} {state} approved on {hub}. There, run: {found.approve_command}")
    return found.approval


class AsyncNeuralBridge(Patterns, Handoffs):
    async def __aenter__(self) -> Self:
        await self.bus.ping()
        return self

    async def __aexit__(self, *_error: object) -> None:
        await self.close()

    async def listen(
        self, channel: str, timeout: float | None = None, *, unsigned: bool = False
    ) -> AsyncGenerator[dict[str, Any]]:
        """Each object announced on the channel, until there has been none for `timeout` seconds."""
        subscription = await self.subscribe(channel, unsigned=unsigned)
        try:
            async for fields in self.follow(subscription, channel, timeout):
                yield fields
        finally:
            await subscription.close()

    async def follow(
        self, subscription: Subscription, channel: str, timeout: float | None
    ) -> AsyncGenerator[dict[str, Any]]:
        began, gaps, given = now(), 0, dict[str, object]()
        while (event := await subscription.next(timeout)) or subscription.gaps > gaps:
            found = [event.fields] if event else []
            if not event and channel == CAPABILITIES:
                # What was registered while the connection was down.
                found = [
                    each.capability.wire()
                    for each in await self.catch_up()
                    if each.capability.last_update >= began
                    and given.get(each.capability.id) != each.capability.last_update
                    and (each.signed or not self.wire.trusts)
                ]
            gaps = subscription.gaps
            for fields in found:
                if channel == CAPABILITIES:
                    given[str(fields.get("id"))] = fields.get("lastUpdate")
                yield fields

    async def invoke_capability(
        self,
        id: str,
        parameters: Mapping[str, Any] | None = None,
        *,
        where: Where = "auto",
        timeout: float | None = None,
    ) -> str:
        """Run an approved capability, `here` or on its `source` hub, and return its output.

        With no `timeout` it waits as long as that kind may take.
        """
        found, parameters = await self.get_listing(id), parameters or {}
        approval, capability = approval_of(found, self.instance), found.capability
        executors.checked(capability, parameters)
        if hub := hub_for(capability, where, self.instance):
            # The other hub's own limit must end first, or its reason is never heard.
            longest = TURN_SECONDS if capability.kind == "chat" else RUN_SECONDS
            output = await self._ask(hub, invocation(capability, parameters, hub), timeout or longest + 30)
        else:
            work = executors.execute(capability, parameters, approval, self.home.root, timeout or RUN_SECONDS)
            output = await self._waits.on_a_loop(work)
        note_use(self.file, id)
        # It has run, so nothing may cost the caller its output.
        with suppress(Retryable, Fixable):
            await self.share_uses()
        return output

    async def _ask(self, hub: str, handoff: AgentHandoff, timeout: float) -> str:
        await self.handoff_task(handoff)
        try:
            ended = await self.wait_for_handoff(handoff, timeout)
        except TimeoutError as error:
            # Or it would run whenever that hub comes back, with nobody waiting.
            if await self.reject_handoff(handoff, "Its sender stopped waiting."):
                raise Fixable(
                    f"{literal(hub)} gave no result within {timeout:g} seconds: outcome unknown. "
                    "Check that its daemon is running."
                ) from error
            ended = await self.wait_for_handoff(handoff, 0)
        except (KeyboardInterrupt, CancelledError):
            with suppress(Retryable, Fixable):
                await self.reject_handoff(handoff, "Its sender stopped waiting.")
            raise
        if ended.state.status == "rejected":
            raise Fixable(f"{literal(hub)} says: {literal(str(ended.state.result), 1000)}")
        return str(ended.state.result)

    async def asked_for(self, handoff: AgentHandoff) -> tuple[UniversalCapability, dict[str, Any], Approval]:
        """What another hub wants run, if this hub may run it."""
        asked = Invocation.of(handoff.task.context)
        found = await self.get_listing(asked.capability)
        if found.capability.content_hash != asked.content_hash:
            raise Fixable(f"{literal(asked.capability)} has changed since it was asked for.")
        return found.capability, asked.parameters, approval_of(found, self.instance)

    async def run_for(self, handoff: AgentHandoff) -> str:
        if handoff.attempt > 1:
            raise Fixable("The hub went down while it had this: outcome unknown. It was not run again.")
        capability, parameters, approval = await self.asked_for(handoff)
        if capability.kind in executors.DAEMONS_KINDS:
            raise Fixable(f"Only a daemon can run a `{capability.kind}` capability.")
        work = executors.execute(capability, parameters, approval, self.home.root, RUN_SECONDS)
        return await self._waits.on_a_loop(work)

    async def serve_capabilities(self, timeout: float | None = None) -> None:
        """For a hub with no daemon: run what others ask of it, until none has for `timeout` seconds."""
        while handoff := await self.accept_handoff(runner(self.instance), timeout, lease=RUN_SECONDS * 2):
            try:
                await self.complete_handoff(handoff, await self.run_for(handoff))
            except Fixable as problem:
                await self.reject_handoff(handoff, str(problem))
