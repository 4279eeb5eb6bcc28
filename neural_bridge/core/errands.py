"""Errands: what an agent asks of a capability or of another hub, from the action to the answer."""

import json
import re
import time
from collections.abc import Mapping
from typing import Any

from neural_bridge import actions
from neural_bridge.actions.base import Errand, Request, Services
from neural_bridge.actions.handoff import Handoff
from neural_bridge.actions.mesh import HandoffToHub, InvokeCapability
from neural_bridge.core.approvals import tell
from neural_bridge.errors import Fixable
from neural_bridge.markdown import as_id, fenced, literal, printable
from neural_bridge.model import CLEAN, OUTSIDE, Action, Job, Message, Outcome, PostKind, Receipt
from neural_bridge.model.turn import Lookup, Prompt, Reading
from neural_bridge.schema import nearest
from neural_bridge.store import Store
from neural_bridge.store.mesh_work import ERRAND

LOOKUP = "capabilities"
_ADDRESS = re.compile(r"[a-z0-9-]{1,40}(@[a-z0-9-]{1,63})?")
_SHOWN_CHARACTERS = 1_000
_LISTED = 10
_SCHEMA = {"type": "object", "properties": {"intent": {"type": "string"}, "everything": {"type": "boolean"}}}


async def route(job: Job, services: Services) -> None:
    """Pin each of the job's actions that is for the mesh, before it is decided which need a tap."""
    for action in services.store.actions.of(job.id):
        if action.receipt or action.started_at or job.stopping:
            continue
        routed = request = actions.stored(action.request)
        try:
            if isinstance(request, InvokeCapability):
                routed = await request.routed(job, services)
            elif type(request) is Handoff and services.mesh.in_use:
                routed = await _addressed(request, job, services)
        except Fixable as error:
            services.store.actions.finish(action, Receipt(False, f"Could not {request.aim}. {error}"))
        if routed is not request:
            services.store.actions.restate(action, routed.model_dump_json(exclude_unset=True))


async def _addressed(request: Handoff, job: Job, services: Services) -> Request:
    to, ours = as_id(request.to), services.roster.ids()
    if to in ours or not _ADDRESS.fullmatch(to):
        return request
    agent, _, hub = to.partition("@")
    if hub == (await services.mesh.bridge()).instance:
        return request.model_copy(update={"to": agent})
    if to in (elsewhere := await services.mesh.agents(to)):
        fields = request.model_dump() | {"action": "handoff_to_hub", "private": job.labels.private}
        return HandoffToHub.model_validate(fields)
    if hub:
        # The names are another hub's words, so they reach the agent only as the one that it nearly wrote.
        cure = nearest(to, filter(_ADDRESS.fullmatch, elsewhere))
        raise Fixable(
            f"No hub of that name takes work for {agent}. {cure if 'Did you' in cure else ''}".strip()
        )
    return request


def queue(store: Store, job: Job, action: Action, errand: Errand, turn_budget: int) -> Receipt:
    """Call in the transaction that completes the job or its card."""
    brief = "" if errand.invocation else errand.text
    if brief and (excess := store.conversations.count_handoff(job.conversation) - turn_budget) > 0:
        held = f"The handoff to {errand.to} was not sent: the budget is spent. Repeat it if told to go on."
        tell(store, job, f"held-{action.index}", held)
        if excess == 1:
            store.outbox.add(job, PostKind.NOTICE, budget_notice(turn_budget, errand.to, job.agent))
        return Receipt(False, held)
    message = Message(
        *(job.conversation, f"handoff-{job.id}-{action.index}", job.agent, brief),
        *(job.labels, time.time(), errand.to if brief else None, job.id),
    )
    store.conversations.add(message)
    errand_job = store.jobs.add(message, job.agent, errand.priority, parent=job.id, workflow=ERRAND)
    assert errand_job
    task = {"description": errand.text, "context": errand.invocation, "priority": errand.priority}
    handoff = {"id": action.key, "sourceAgent": job.agent, "targetAgent": errand.to, "task": task}
    store.errands.add(errand_job, json.dumps(handoff))
    if not brief:
        return Receipt(True, f"Queued {literal(errand.text)}.")
    store.outbox.add(job, PostKind.REPLY, f"➡️ Over to **{errand.to}**, on another hub\n{brief}")
    return Receipt(True, f"Handed to {errand.to}.")


def answer(store: Store, job: Job, to: str, text: str, *, ok: bool) -> None:
    """Show what the agent of another hub said."""
    author, text = to if "@" in to else f"{to}@mesh", printable(text).strip() or "(No words.)"
    said = Message(
        job.conversation, f"reply-{job.id}", author, text, job.labels | OUTSIDE, time.time(), job=job.id
    )
    store.conversations.add(said)
    store.entries.add(said, job.agent)
    if ok:
        store.outbox.add(job, PostKind.REPLY, f"🌐 **{to}**\n{text}")
    else:
        store.outbox.add(job, PostKind.NOTICE, f"⚠️ No answer from {to}: {literal(text, _SHOWN_CHARACTERS)}")
    _finish(store, job, ok)


def hand_back(store: Store, job: Job, capability: str, output: str, turn_budget: int, *, ok: bool) -> None:
    """Post a capability's receipt, and give its output to the agent that asked, within the turn budget."""
    output, name = printable(output).strip(), literal(capability)
    shown = fenced(output[:_SHOWN_CHARACTERS] + "…" * (len(output) > _SHOWN_CHARACTERS))
    verdict = f"Ran {name}." if ok else f"Could not run {name}."
    store.outbox.add(job, PostKind.RECEIPT, f"{Receipt(ok, verdict)}" + f"\n{shown}" * bool(output))
    # Not in the daemon's name, whose words to an agent count as nothing new from outside.
    result = Message(
        *(job.conversation, f"result-{job.id}", "capability@mesh", f"{verdict}\n{output}".strip()),
        *(job.labels | OUTSIDE, time.time(), job.agent, job.id),
    )
    store.conversations.add(result)
    excess = store.conversations.count_handoff(job.conversation) - turn_budget
    if excess <= 0:
        store.jobs.add(result, job.agent, 1, parent=job.id)
    elif excess == 1:
        store.outbox.add(job, PostKind.NOTICE, budget_notice(turn_budget, job.agent, job.agent))
    _finish(store, job, ok)


def budget_notice(turn_budget: int, name: str, agent: str) -> str:
    return (
        f"⏸️ The turn budget ({turn_budget} handoffs) is spent, so {name} has not started. "
        f"To go on, say: @{agent} continue"
    )


def _finish(store: Store, job: Job, ok: bool) -> None:
    store.jobs.relabel(job, job.labels | OUTSIDE, "")
    store.jobs.finish(job, Outcome.SUCCEEDED if ok else Outcome.FAILED)


def lookup(services: Services) -> Lookup:
    async def read(_turn: Prompt, arguments: Mapping[str, Any]) -> Reading:
        signed = [each for each in await services.mesh.listings() if each.signed and each.capability.kind]
        from neural_bridge.mesh.patterns import rank

        found = rank(signed, arguments.get("intent", ""))
        # The owner has read what they approved. All else is another hub's words.
        approved = [each for each in found if each.approval]
        clean = bool(approved) and not arguments.get("everything")
        lines = [
            json.dumps(
                {"capability": one.id, "intent": one.intent, "parameters": one.parameters}
                | {"hub": one.source_instance, "standing": each.standing},
                ensure_ascii=False,
            )
            for each in (approved if clean else found)[:_LISTED]
            for one in [each.capability]
        ]
        if clean:
            more = f"{len(found) - len(approved)} more are not approved." * (len(found) > len(approved))
            return Reading(printable("\n".join([*lines, more]).strip()), CLEAN)
        if arguments.get("everything"):
            agents, ours = await services.mesh.agents(), services.roster.ids()
            lines += [
                f"agent {address}: {'as here' if address.partition('@')[0] in ours else literal(about)}"
                for address, about in agents.items()
                if "@" in address
            ]
        return Reading(printable("\n".join(lines)), OUTSIDE if lines else CLEAN).page(1)

    description = (
        "Find capabilities for an intent. `everything` adds unapproved ones, and other hubs' agents, which "
        "take a handoff as `agent@hub`."
    )
    return Lookup(LOOKUP, description, _SCHEMA, read)
