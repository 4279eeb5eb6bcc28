"""`mesh …`."""

import json
import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import typer

from neural_bridge.errors import Fixable, Retryable

if TYPE_CHECKING:
    from neural_bridge.mesh.bridge import AsyncNeuralBridge
    from neural_bridge.mesh.registry import Listing

app = typer.Typer(help="Share capabilities and work with other hubs.", no_args_is_help=True)

_Result = TypeVar("_Result")
_Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
_Name = Annotated[str, typer.Option(help="What other hubs call this one.")]
_Force = Annotated[bool, typer.Option("--force", help="Replace this hub's key.")]
_SECONDS = typer.Option(min=0.1, max=7 * 86_400, help="Seconds to wait.")
_Seconds = Annotated[float, _SECONDS]
# sysexits.h: try again later.
_UNREACHABLE = 75


def _with_bridge(work: "Callable[[AsyncNeuralBridge], Awaitable[_Result]]") -> _Result:
    import asyncio

    from neural_bridge.mesh.bridge import AsyncNeuralBridge

    async def run() -> _Result:
        async with AsyncNeuralBridge() as bridge:
            return await work(bridge)

    try:
        return asyncio.run(run())
    except Retryable as error:
        _say(str(error), error=True)
        raise typer.Exit(_UNREACHABLE) from error


def _say(text: str, *, error: bool = False) -> None:
    """Most of what is printed here was written on another hub."""
    from neural_bridge.markdown import printable

    print(printable(text), file=sys.stderr if error else sys.stdout, flush=True)


def _described(found: "Listing") -> dict[str, Any]:
    capability = found.capability
    grants = [name for name in ("network", "writes") if getattr(found.approval, name, False)]
    ours = {"hash": capability.content_hash, "standing": found.standing, "grants": grants, "uses": found.uses}
    return capability.wire() | ours


def _keep_key(key: str, name: str, force: bool) -> None:
    from neural_bridge.home import Home
    from neural_bridge.mesh import keys
    from neural_bridge.mesh.events import Events, hub_name

    home, name = Home.open(), name and hub_name(name)
    if os.environ.get("NB_MESH_KEY", "").strip() and keys.find_key(home) != key:
        raise Fixable("NB_MESH_KEY is set, and wins over a stored key. Unset it first.")
    if not force and keys.find_key(home) not in (None, key):
        raise Fixable("This hub has a mesh key. `mesh key` prints it. To leave that mesh, add --force.")
    keys.save_key(home, key)
    hub = Events("", home=home)
    if name:
        hub.file.set_fact("name", name)
    _say(f"This hub is {name or hub.instance}. Restart its daemon, with REDIS_URL set.", error=True)


@app.command()
def init(name: _Name = "", force: _Force = False) -> None:
    """Make a mesh key, keep it, and print it for the other hubs."""
    from neural_bridge.mesh.keys import new_key

    _keep_key(made := new_key(), name, force)
    _say("On each other hub, run `neural-bridge mesh join` and paste this key:", error=True)
    print(made)


@app.command()
def join(
    key: Annotated[str, typer.Argument(help="Asked for, or read from stdin, if left out.")] = "-",
    name: _Name = "",
    force: _Force = False,
) -> None:
    """Keep the key of an existing mesh."""
    from neural_bridge.mesh.keys import checked

    if key == "-":
        key = typer.prompt("Mesh key", hide_input=True) if sys.stdin.isatty() else sys.stdin.read(1000)
    _keep_key(checked(key, "That"), name, force)


@app.command("key")
def show_key() -> None:
    """Print this hub's mesh key."""
    from neural_bridge.home import Home
    from neural_bridge.mesh import keys

    if not (key := keys.find_key(Home.open())):
        raise Fixable(keys.NO_KEY)
    print(key)


@app.command()
def status(as_json: _Json = False) -> None:
    """Show the bus, the hubs on it, and how many messages were skipped."""

    async def work(bridge: "AsyncNeuralBridge") -> None:
        hubs, skipped = await bridge.list_hubs(), bridge.skipped
        if as_json:
            report = {"hub": bridge.instance, "bus": bridge.bus.name, "mesh": bridge.file.mesh}
            print(json.dumps(report | {"hubs": [hub.wire() for hub in hubs], "skipped": skipped}, indent=2))
            return
        _say(f"This is {bridge.instance}, on {bridge.bus.name} (mesh: {bridge.file.mesh}).")
        for hub in hubs:
            _say(f"{hub.id}, last heard {hub.timestamp}: {', '.join(hub.agents) or 'no agents'}")
        _say("Skipped: " + (", ".join(f"{count} {why}" for why, count in skipped.items()) or "none"))

    _with_bridge(work)


@app.command("list")
def list_(
    intent: Annotated[list[str] | None, typer.Argument(help="Only those that suit this, best first.")] = None,
    as_json: _Json = False,
) -> None:
    """List the capabilities."""
    from neural_bridge.mesh.patterns import rank

    found = _with_bridge(lambda bridge: bridge.catch_up())
    found = rank(found, " ".join(intent)) if intent else found
    if as_json:
        print(json.dumps([_described(each) for each in found], indent=2))
        return
    width = max((len(each.capability.id) for each in found), default=0)
    for each in found:
        one = each.capability
        about = f"v{one.version}  {one.kind or '-':<7}  {each.standing:<8}  {one.source_instance}"
        _say(f"{one.id:<{width}}  {about}  {' '.join(one.intent.split())}")
    if not found:
        print("No capability suits that." if intent else "No capabilities yet.")


@app.command()
def show(id: str, as_json: _Json = False) -> None:
    """Show all of one capability, with the hash to approve."""
    found = _with_bridge(lambda bridge: bridge.get_listing(id))
    print(json.dumps(_described(found), indent=2) if as_json else _in_full(found))


def _in_full(found: "Listing") -> str:
    from neural_bridge.markdown import written_out

    return written_out(f"{found.in_full()}\n\nIt is {found.standing} here, and was used {found.uses} times.")


@app.command()
def offer(
    id: str,
    script: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A bash script.")],
    intent: Annotated[str, typer.Option(help="What it is for.")] = "",
    parameter: Annotated[list[str] | None, typer.Option(help="A parameter's name. Repeat it.")] = None,
) -> None:
    """Register a script as a capability."""
    from neural_bridge.schema import read_text

    text = read_text(script)
    made = _with_bridge(lambda bridge: bridge.register_script_capability(id, text, intent, parameter or ()))
    _say(f"Registered {made.id}, version {made.version}. It runs on a hub once it is approved there.")


@app.command()
def remove(id: str) -> None:
    """Remove a capability, for every hub."""
    if not _with_bridge(lambda bridge: bridge.remove_capability(id)):
        raise Fixable(f"There is no capability {id}.")


@app.command()
def approve(
    id: str,
    content_hash: Annotated[str, typer.Option("--hash", help="Only if this is still its hash.")] = "",
    network: Annotated[bool, typer.Option("--network", help="Let it use the network.")] = False,
    writes: Annotated[bool, typer.Option("--writes", help="Let tushell do more than read.")] = False,
) -> None:
    """Let this hub run a capability, exactly as it now stands."""
    found = _with_bridge(lambda bridge: bridge.get_listing(id))
    found.need_signature()
    if not content_hash:
        print(_in_full(found))
        if sys.stdin.isatty():
            typer.confirm("Approve it?", abort=True)
    content_hash = content_hash or found.capability.content_hash
    _with_bridge(lambda bridge: bridge.approve_capability(id, content_hash, network=network, writes=writes))
    _say(f"Approved {id}, version {found.capability.version}.")


@app.command()
def revoke(id: str) -> None:
    """Withdraw this hub's approval."""
    from neural_bridge.mesh.events import Events

    if not Events("").file.revoke(id):
        raise Fixable(f"{id} is not approved here.")


@app.command()
def invoke(
    id: str,
    parameters: Annotated[list[str] | None, typer.Argument(metavar="NAME=VALUE...")] = None,
    where: Annotated[Literal["auto", "here", "source"], typer.Option(help="Which hub runs it.")] = "auto",
    timeout: Annotated[float | None, _SECONDS] = None,
) -> None:
    """Run an approved capability, and print its output."""
    given = dict(each.split("=", 1) for each in parameters or () if "=" in each)
    if len(given) != len(parameters or ()):
        raise Fixable("Write each parameter once, as NAME=VALUE.")
    output = _with_bridge(lambda bridge: bridge.invoke_capability(id, given, where=where, timeout=timeout))
    _say(output.removesuffix("\n"))


@app.command()
def handoff(
    agent: Annotated[str, typer.Argument(help="An agent, or agent@hub.")],
    task: Annotated[list[str], typer.Argument(help="The task, or - to read it from stdin.")],
    wait: Annotated[bool, typer.Option(help="Print the answer, and not the handoff's id.")] = True,
    timeout: _Seconds = 900,
) -> None:
    """Hand a task to an agent on any hub."""
    from neural_bridge.markdown import as_id
    from neural_bridge.mesh.access import addresses
    from neural_bridge.mesh.wire import MAX_BYTES

    words = sys.stdin.read(MAX_BYTES) if task == ["-"] else " ".join(task)
    if not words.strip():
        raise Fixable("There is nothing to hand off: the task is empty.")

    async def work(bridge: "AsyncNeuralBridge") -> int:
        bridge.need_key()
        if as_id(agent) not in addresses({hub.id: hub.agents for hub in await bridge.list_hubs()}):
            _say(f"No hub says that it hosts {agent}. The handoff waits until one takes it.", error=True)
        sent = await bridge.handoff_task(
            {"sourceAgent": "owner", "targetAgent": as_id(agent), "task": {"description": words}}
        )
        if not wait:
            print(sent.id)
            return 0
        return await _print_answer(bridge, sent.id, timeout)

    raise typer.Exit(_with_bridge(work))


async def _print_answer(bridge: "AsyncNeuralBridge", id: str, timeout: float) -> int:
    from neural_bridge.mesh.models import as_text

    try:
        state = (await bridge.wait_for_handoff(id, timeout)).state
    except TimeoutError as error:
        raise Retryable(f"{error} `mesh result` waits for it again, and `mesh withdraw` ends it.") from error
    _say(as_text(state.result), error=state.status == "rejected")
    return int(state.status == "rejected")


@app.command()
def result(id: str, timeout: _Seconds = 900) -> None:
    """Wait for a handoff's answer, and print it."""
    raise typer.Exit(_with_bridge(lambda bridge: _print_answer(bridge, id, timeout)))


@app.command()
def withdraw(id: str) -> None:
    """End a handoff that has no answer yet."""
    if not _with_bridge(lambda bridge: bridge.reject_handoff(id, "Its sender withdrew it.")):
        raise Fixable("It has ended already. `mesh result` prints how.")


@app.command()
def watch(
    channels: Annotated[list[str] | None, typer.Argument(help="Such as `missions`. All, if none.")] = None,
) -> None:
    """Print each event as a line of JSON, unsigned ones too."""
    from neural_bridge.mesh.models import CHANNELS

    wanted = [
        next((full for full in CHANNELS if name.removesuffix("s") in full), name) for name in channels or ()
    ]

    async def work(bridge: "AsyncNeuralBridge") -> None:
        subscription = await bridge.subscribe(*wanted, unsigned=True)
        _say(f"Watching {bridge.bus.name}.", error=True)
        try:
            while True:
                if event := await subscription.next():
                    _say(
                        json.dumps({"channel": event.channel, "signed": event.signed, "event": event.fields})
                    )
                else:
                    _say("The connection was lost and is back. Events in between are not shown.", error=True)
        finally:
            await subscription.close()

    with suppress(KeyboardInterrupt):
        _with_bridge(work)
