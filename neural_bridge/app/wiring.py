"""Puts together all that runs jobs."""

import asyncio
import gc
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from neural_bridge import agenda
from neural_bridge.actions import ACTIONS, journal
from neural_bridge.actions.base import Services
from neural_bridge.agents import LOOKUPS
from neural_bridge.app.hub import Hub
from neural_bridge.children import Children
from neural_bridge.core import errands, schedules, stubs
from neural_bridge.core.attachments import Attachments
from neural_bridge.core.completion import Completion
from neural_bridge.core.delivery import Delivery
from neural_bridge.core.flow import Flows
from neural_bridge.core.observed import Note, Observed
from neural_bridge.core.prompt import Prompts
from neural_bridge.core.remembering import Remembering
from neural_bridge.core.scheduler import Scheduler
from neural_bridge.core.turn import Turns
from neural_bridge.core.uploads import Uploads
from neural_bridge.core.worker import Worker
from neural_bridge.engine.pool import ClaudeEngine
from neural_bridge.errors import Fixable
from neural_bridge.files import Files
from neural_bridge.github import reading
from neural_bridge.github.client import Client
from neural_bridge.loading import load
from neural_bridge.memory import vault_lookup, voice
from neural_bridge.memory.asking import Asker
from neural_bridge.memory.pipeline import Memory
from neural_bridge.mesh.access import Mesh
from neural_bridge.model import Transport
from neural_bridge.servers import Servers
from neural_bridge.speech import Speech
from neural_bridge.transports.mesh import MeshTransport, linked
from neural_bridge.transports.terminal import TerminalTransport
from neural_bridge.workflows import WORKFLOWS
from neural_bridge.workflows.chores import chores


async def work(
    hub: Hub,
    transports: Sequence[Transport],
    enough: asyncio.Event,
    after: Callable[[], Awaitable[object]] | None = None,
    *,
    lasting: bool = True,
    note: Note | None = None,
) -> None:
    """Run jobs until there have been `enough` and the running ones end, then give up the home's lock."""
    store, roster, settings = hub.store, hub.roster, hub.config.settings
    children = Children(store.children)
    children.reap_orphans()
    github = Client(
        settings.github.repos, hub.config.problems.get("github"), children, settings.github.project
    )
    files = Files(hub.home, roster, settings, store.provenance)
    lookups = [
        reading.lookup(github, store.provenance, settings),
        stubs.lookup(store),
        schedules.lookup(store, settings.owner),
        vault_lookup.lookup(hub.home, files, settings, children),
        voice.lookup(hub.home, settings),
        agenda.lookup(settings, children),
        journal.lookup(journal.database(settings, hub.home), store.provenance),
    ]
    servers = Servers(hub.config, roster, hub.home, children, store.marks, hub.health.advise)
    engine = ClaudeEngine(hub.home, settings, lookups, children)
    engine.clear_up()
    observed = Observed(engine, hub.health, note)
    memory = Memory(hub.home, settings, roster, store, observed)
    remembering = Remembering(memory, settings, hub.health)
    lookups.append(remembering.lookup())
    services = Services(hub.home, settings, roster, store, children, github, memory, Mesh(hub.home))
    lookups.append(errands.lookup(services))
    # Charters are checked against the names alone, by commands that have no time to import all these.
    assert {each.name for each in lookups if not each.everyones} == set(LOOKUPS), "list it in both places"
    chats = {transport.name: transport for transport in (TerminalTransport(store), *transports)}
    delivery = Delivery(store, [*chats.values(), MeshTransport(store, hub.bell.ring)])
    flows = Flows(WORKFLOWS, services, delivery.transports, hub.health, hub.bell.ring)
    speaking = settings.voice
    speech = Speech(
        children,
        hub.home.root,
        model=speaking.model,
        language=speaking.language,
        idle=speaking.keep_process,
        say_command=speaking.say_command,
    )
    attachments = Attachments(
        store, roster, hub.home, delivery.transports, files, speech, children, hub.health
    )
    prompts = Prompts(store, roster, settings, hub.home)
    worker = Worker(
        store,
        attachments,
        Turns(store, roster, settings, prompts, files, observed, remembering, servers),
        flows,
        Completion(services, Uploads(store, settings, files, speech, hub.health)),
        delivery,
        Scheduler(store, settings.owner, roster, chores(services) if lasting else None, WORKFLOWS, chats),
        hub.parking,
        settings.max_parallel_turns,
    )
    draining = asyncio.create_task(enough.wait())
    draining.add_done_callback(lambda _: worker.drain())

    async def preload() -> None:
        if after:
            # Importing competes with the bots for the interpreter, and hearing comes first.
            await after()
            await asyncio.sleep(0.2)
        # A turn meets the same problem, and explains it.
        with suppress(Fixable):
            await engine.preload()
        if lasting:
            for module in {where.partition(":")[0] for where in ACTIONS.values()}:
                await load(f"neural_bridge.actions.{module}")
            # What is loaded by now stays, and a collection that walked it all would stall the loop.
            gc.freeze()
            # Or the cycles that turns leave would pile up for weeks. A full collection waits for the heap
            # to grow by a quarter since the last, so one is made now, of what is not frozen.
            gc.set_threshold(700)
            gc.collect()

    preloading, indexing = asyncio.create_task(preload()), asyncio.create_task(remembering.keep_up())
    try:
        with hub.bell.listening(worker.wake):
            async with linked(services, flows, hub.health, enough, hosting=hub.is_daemon):
                await worker.run()
    finally:
        preloading.cancel()
        indexing.cancel()
        draining.cancel()
        try:
            await asyncio.gather(
                engine.close(),
                servers.close(),
                speech.close(),
                memory.recall.close(),
                delivery.close(patience=5),
            )
        finally:
            hub.jobs_lock.release()


@asynccontextmanager
async def asker(hub: Hub) -> AsyncIterator[Asker]:
    """For model calls that write no memory, and so need no lock."""
    engine = ClaudeEngine(hub.home, hub.config.settings, (), Children(hub.store.children))
    try:
        yield Asker(engine, hub.store)
    finally:
        await engine.close()
