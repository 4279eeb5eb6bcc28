"""Capabilities, and work for other hubs. A model asks in general terms; the daemon pins what will happen."""

import json
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from neural_bridge.actions.base import Context, Errand, Request, Services, Tap
from neural_bridge.actions.handoff import Handoff
from neural_bridge.errors import Fixable
from neural_bridge.markdown import as_id, literal, printable
from neural_bridge.model import Job, Receipt
from neural_bridge.redaction import redact
from neural_bridge.store.mesh_file import Approval

_PRIVATE = "it has seen private material, and this would leave your hub"


class InvokeCapability(Request):
    """Run one that the `capabilities` tool lists. You get its output in a new turn."""

    capability: Annotated[str, Field(min_length=1, max_length=200)]
    parameters: dict[str, Any] = Field(default_factory=dict)
    where: Literal["auto", "here", "source"] = Field(
        default="auto", description="`source` runs it on its own hub"
    )

    @field_validator("parameters")
    @classmethod
    def _no_secrets_within(cls, parameters: dict[str, Any]) -> Any:
        return json.loads(redact(json.dumps(parameters, ensure_ascii=False)))

    @property
    def aim(self) -> str:
        return f"run the capability {literal(self.capability)}"

    async def routed(self, job: Job, services: Services) -> Request:
        [found] = await services.mesh.listings(self.capability)
        from neural_bridge.mesh.bridge import hub_for
        from neural_bridge.mesh.executors import checked

        found.need_signature()
        capability, approval = found.capability, found.approval
        if not approval:
            if not found.fits_a_card:
                raise Fixable(f"A card cannot show all of it. To approve it, run: {found.approve_command}")
            if set(self.parameters) != set(capability.parameters):
                # Their names are another hub's words, and a receipt is not labelled `outside`.
                raise Fixable("It takes other parameters. The `capabilities` tool lists them.")
        checked(capability, self.parameters)
        hub = hub_for(capability, self.where, (await services.mesh.bridge()).instance)
        contained = capability.kind == "bash" and not hub and not (approval and approval.network)
        reasons = [] if approval else [f"this capability is {found.standing}"]
        reasons += [_PRIVATE] * (job.labels.private and not contained)
        return RunCapability(
            action="run_capability",
            capability=capability.id,
            parameters=self.parameters,
            content_hash=capability.content_hash,
            hub=hub or "",
            to_approve="" if approval else found.in_full(),
            why=", and ".join(reasons),
        )

    async def run(self, context: Context) -> Receipt | Errand:
        raise Fixable("Its turn was stopped.")


class RunCapability(InvokeCapability):
    content_hash: str
    hub: str
    to_approve: str
    why: str

    @property
    def tap(self) -> Tap:  # type: ignore[override]
        return Tap.ALWAYS if self.why else Tap.IF_OUTSIDE

    @property
    def why_always(self) -> str:
        return self.why

    @property
    def aim(self) -> str:
        # The agent is told this, and the name is another hub's words until the owner has read it.
        hub = "its own hub" if self.to_approve else literal(self.hub)
        return super().aim + (f" on {hub}" if self.hub else "")

    def particulars(self) -> dict[str, Any]:
        shown = {"with": json.dumps(self.parameters, ensure_ascii=False), "capability": self.to_approve}
        return {name: text for name, text in shown.items() if text not in ("", "{}")}

    async def routed(self, job: Job, services: Services) -> Request:
        return self

    async def run(self, context: Context) -> Errand:
        from neural_bridge.mesh.bridge import runner

        if self.to_approve:
            await _approve(context, self.capability, self.content_hash)
        asked = {
            "capability": self.capability,
            "contentHash": self.content_hash,
            "parameters": self.parameters,
        }
        return Errand(self.hub and runner(self.hub), self.capability, invocation=asked)


class ApproveCapability(Request):
    capability: str
    content_hash: str
    in_full: str

    @property
    def aim(self) -> str:
        return f"approve the capability {literal(self.capability)}"

    def particulars(self) -> dict[str, Any]:
        return {"capability": self.in_full}

    async def run(self, context: Context) -> Receipt:
        await _approve(context, self.capability, self.content_hash)
        return Receipt(True, f"This hub may run {literal(self.capability)}.")


async def _approve(context: Context, id: str, content_hash: str) -> None:
    [found] = await context.mesh.listings(id)
    found.need_signature()
    if found.capability.content_hash != content_hash:
        raise Fixable("It has changed since the card was written.")
    if not found.approval:
        (await context.mesh.bridge()).file.approve(id, Approval(content_hash))


class HandoffToHub(Handoff):
    private: bool

    @property
    def tap(self) -> Tap:  # type: ignore[override]
        return Tap.ALWAYS if self.private else Tap.NEVER

    @property
    def why_always(self) -> str:
        return _PRIVATE

    @property
    def aim(self) -> str:
        return f"{super().aim}, on another hub"

    def particulars(self) -> dict[str, Any]:
        return self.model_dump(include={"task", "context"}, exclude_defaults=True)

    async def run(self, context: Context) -> Errand:  # type: ignore[override]
        return Errand(as_id(self.to), printable(f"{self.task}\n\n{self.context}").strip(), self.priority)


class SendAnswer(Request):
    """A private answer to another hub's handoff."""

    visit: str
    status: str
    answer: str

    @property
    def aim(self) -> str:
        return "send the answer to the other hub"

    def particulars(self) -> dict[str, Any]:
        return {"answer": self.answer}

    async def run(self, context: Context) -> Receipt:
        context.store.visits.answer(self.visit, self.status, self.answer)
        return Receipt(True, "The answer may go.")
