"""Daemons on the mesh: `world` is the hub named attic, and `barn` is a second one."""

import asyncio
import json

import pytest

from neural_bridge import Fixable
from neural_bridge.mesh.models import CHANNELS, HANDOFFS, MISSIONS, PATTERNS, RESULTS
from neural_bridge.mesh.signing import Signer
from neural_bridge.mesh.wire import Wire
from tests.meshes import KEY, named_home
from tests.standins.model import FOREVER, actions, fill, say, use
from tests.world import World, said, until

ON_THE_MESH = "This hub is on the mesh"


def handoff(to, task="Your turn."):
    return actions({"action": "handoff", "to": to, "task": task})


def invoke(capability, where="auto", **parameters):
    return actions(
        {"action": "invoke_capability", "capability": capability, "parameters": parameters, "where": where}
    )


def task(agent, words="Go.", **fields):
    return {"sourceAgent": "owner", "targetAgent": agent, "task": {"description": words}} | fields


def connect(hub, name, hubs):
    hub.env |= hubs.server.env | {"NB_MESH_KEY": KEY}
    hub.constants |= {"transports.mesh.line.LONGEST_PAUSE": 0.2}
    (hubs.folder / name).symlink_to(named_home(hub.home, name).root)


async def start(hub, *agents):
    daemon = await hub.start(*agents)
    await until(lambda: ON_THE_MESH in daemon.err)
    return daemon


async def result(bridge, sent):
    return (await asyncio.to_thread(bridge.wait_for_handoff, sent, 45)).state


@pytest.fixture
def attic(world, on_redis):
    connect(world, "attic", on_redis)
    return world


@pytest.fixture
async def barn(tmp_path, on_redis):
    async with World(tmp_path / "second") as hub:
        connect(hub, "barn", on_redis)
        (hub.home / "agents/scribe.md").write_text("---\ndescription: Writes minutes\n---\nWrite minutes.")
        yield hub
        logs = hub.logs()
    print(logs)
    assert "Traceback" not in logs


class Eavesdropper:
    """A plain Redis client on all five channels."""

    def __init__(self, server):
        self._subscriber, self._heard = server.client.pubsub(), []
        self._subscriber.subscribe(*CHANNELS)

    def on(self, channel):
        while event := self._subscriber.get_message():
            if event["type"] == "message":
                self._heard.append((event["channel"].decode(), json.loads(event["data"])))
        return [fields for name, fields in self._heard if name == channel]


async def test_one_hub_offers_a_script_and_the_other_uses_it_and_hands_off_the_follow_up(
    attic, barn, on_redis, sandbox
):
    discord, plain, library = attic.discord, Eavesdropper(on_redis.server), on_redis("barn")
    library.register_script_capability(
        "cap:transcribe", 'echo "words of $file"', "Transcribe audio", ["file"]
    )
    daemon, _ = await asyncio.gather(start(attic, "luna"), start(barn))

    [card] = await until(attic.cards)
    assert "cap:transcribe" in card.content and 'echo "words of $file"' in card.content
    await attic.tap(card)
    attic.model.script(
        "luna",
        use("mcp__team__capabilities", intent="transcribing"),
        "On it." + invoke("cap:transcribe", file="zebra.ogg"),
        "Got it." + handoff("scribe", "Minutes of the zebra talk."),
    )
    barn.model.script("scribe", "The zebra minutes.")
    await attic.tell(discord.general, "@luna transcribe the talk")

    _, found, returned = attic.model.asked("luna")
    assert '"parameters": ["file"]' in found.prompt
    assert 'origin="outside">Ran cap:transcribe.\nwords of zebra.ogg</request>' in returned.prompt
    [visit] = barn.model.requests
    assert '<request from="luna@attic" to="scribe" origin="outside">Minutes of the zebra' in visit.prompt
    assert said(discord.general)[-1] == "🌐 **scribe**\nThe zebra minutes."
    assert attic.sql("SELECT handoffs FROM conversations WHERE key LIKE ?", f"%{discord.general.id}%") == [
        (2,)
    ]

    # Having read the output, it needs a tap. A changed script asks again, wherever it is to run.
    everything = use("mcp__team__capabilities", everything=True)
    attic.model.script("luna", everything, "Again." + invoke("cap:transcribe", file="b.ogg"))
    await attic.tell(discord.general, "@luna again")
    assert "agent scribe@barn: Writes minutes" in attic.model.requests[-1].prompt
    [stale] = attic.cards()
    assert "read outside text" in stale.content
    library.register_script_capability("cap:transcribe", 'echo "new $file"', "Transcribe audio", ["file"])
    await until(lambda: len(attic.cards()) == 2)
    await attic.tap(stale)
    assert "has changed since it was approved" in attic.model.requests[-1].prompt

    library.approve_capability("cap:transcribe")
    attic.model.script("luna", "There." + invoke("cap:transcribe", "source", file="c.ogg"))
    await attic.tell(discord.general, "@luna on the barn")
    [card] = [each for each in attic.cards() if "on its own hub" in each.content]
    assert "is changed" in card.content and 'echo "new $file"' in card.content
    await attic.tap(card)
    assert "new c.ogg" in attic.model.requests[-1].prompt and len(barn.sql("SELECT * FROM visits")) == 2

    library.register_script_capability("cap:true", "true")
    library.approve_capability("cap:true")
    for _ in range(3):
        library.invoke_capability("cap:transcribe", {"file": "a"})
        library.invoke_capability("cap:true")
    await until(lambda: plain.on(PATTERNS))
    assert plain.on(MISSIONS)[-1]["agents"] == ["luna", "scribe"]
    assert all(plain.on(channel) for channel in CHANNELS)
    assert "zebra" not in json.dumps([plain.on(channel) for channel in CHANNELS])

    # Asked to stop, the daemon lets a script end.
    own = on_redis("attic")
    own.register_script_capability("cap:slow", "sleep 0.7; echo rested")
    own.approve_capability("cap:slow")
    attic.model.script("luna", "Resting." + invoke("cap:slow"))
    before = attic.sql(started := "SELECT count(granted) FROM errands")
    await discord.say(discord.dm("luna"), "rest")
    await until(lambda: attic.sql(started) > before)
    await daemon.stop()
    assert attic.sql("SELECT 1 FROM outbox WHERE text LIKE '%Ran cap:slow%rested%'")


async def test_unapproved_words_reach_no_agent_a_wait_is_explained_and_forgetting_reaches_the_mesh(
    world, on_sqlite
):
    (on_sqlite.folder / "attic").symlink_to(named_home(world.home, "attic").root)
    world.constants["transports.mesh.sending.RESEND_SECONDS"] = 0.2
    bridge, general = on_sqlite(), world.discord.general
    theirs = {"sourceInstance": "walrus-hub", "implementation": {"bash": "true"}}
    bridge.register_capability(theirs | {"id": "cap:walrus"})
    bridge.register_capability(theirs | {"id": "cap:named", "parameters": ["walrus"]})
    bridge.register_capability(theirs | {"id": "cap:plain"})
    bridge.register_capability(
        theirs | {"id": "cap:masked", "implementation": {"bash": "sk-ant-" + "x" * 20}}
    )
    await start(world, "luna")
    await until(lambda: len(world.cards()) == 3)
    chat = world.discord.dm("luna")
    assert "[secret]" not in str(said(chat))
    bridge.remove_capability("cap:named")
    await until(lambda: len(world.cards()) == 2 and "It has been removed" in str(said(chat)))
    bridge.register_capability(theirs | {"id": "cap:named", "parameters": ["walrus"]})

    wanted = [
        {"action": "invoke_capability", "capability": id, "where": "source"}
        for id in ("cap:unknown", "cap:named", "cap:masked", "cap:plain")
    ]
    world.model.script("luna", "Trying." + actions(*wanted), "Fine.")
    await world.tell(general, "@luna try them")
    await world.tell(general, "@luna and?")
    prompt = world.model.requests[-1].prompt
    assert "mesh approve cap:masked" in prompt and "cap:plain" in prompt and "walrus" not in prompt

    world.model.script("research", "The code is xylophone.")
    await result(bridge, bridge.handoff_task(task("research", "Repeat: xylophone.")))
    unread = bridge.handoff_task(task("nobody", "Keep this.\nPlay the xylophone."))
    bridge.approve_capability("cap:named")
    call = invoke("cap:named", "source", walrus="a xylophone")
    world.model.script("luna", "Asking." + call)
    await world.discord.say(general, "@luna ask")
    await until(lambda: "No hub has taken this yet" in said(general)[-1])
    await world.discord.say(chat, "/forget xylophone")
    [card] = await until(lambda: [each for each in world.cards() if "Forget" in each.content])
    assert "Play the xylophone. (a handoff)" in card.content
    await world.tap(card)

    assert world.files_holding("xylophone") == [] and "".join(said(general)).count("No hub has") == 1
    ended = bridge.get_handoff(unread.id)
    assert (ended.task.description, ended.state.status) == ("Keep this.\n[forgotten]", "rejected")


async def test_one_budget_covers_both_hubs_and_stop_reaches_the_other(attic, barn, on_redis):
    attic.configure(turn_budget=3)
    attic.model.otherwise = lambda request: "Not mine." + handoff("scribe")
    barn.model.otherwise = lambda request: "Nor mine." + handoff("luna@attic")
    await asyncio.gather(start(attic, "luna"), start(barn))
    general = attic.discord.general

    await attic.tell(general, "@luna go")

    assert (len(attic.model.requests), len(barn.model.requests)) == (2, 2)
    assert "".join(said(general)).count("turn budget") == 1
    assert attic.sql("SELECT handoffs FROM conversations WHERE key LIKE ?", f"%{general.id}%") == [(3,)]

    barn.model.script("scribe", say("Thinking", FOREVER))
    await attic.discord.say(general, "@luna once more")
    await until(lambda: len(barn.model.requests) == 3)
    await attic.tell(general, "@luna /stop")
    await until(lambda: barn.sql("SELECT outcome FROM jobs ORDER BY id")[-1] == ("stopped",))

    # Work that has passed to another hub stops here, and starts afresh if it comes back.
    sender, plain, key = on_redis("shed"), on_redis.server.client, f"nb:{Signer(KEY).mesh}:handoff:h1"
    barn.model.script("scribe", say("Thinking", FOREVER), "Second try.")
    sent = sender.handoff_task(task("scribe", id="h1"))
    await until(lambda: len(barn.model.requests) == 4)
    plain.hset(key, mapping={"holder": "cellar", "lease": 0})
    plain.publish(RESULTS, Wire(Signer(KEY), private=False).seal(RESULTS, {"id": "h1"}))
    await until(lambda: barn.sql("SELECT outcome FROM jobs ORDER BY id")[-1] == ("stopped",))
    await until(lambda: not barn.sql("SELECT 1 FROM visits WHERE NOT settled"))
    plain.zadd(key.replace("handoff:h1", "leases:scribe"), {plain.hget(key, "entry"): 0})
    sender.handoff_task(task("research@barn", ""))
    assert (await result(sender, sent)).result == "Second try."


async def test_what_is_private_takes_a_tap_to_enter_the_mesh(attic, on_redis, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    (notes / "pin.md").write_text("The pin is 4711.")
    attic.configure(agents={"luna": {"folders": [str(notes)], "tools": ["Read"]}}, mesh={"max_per_hour": 4})
    discord, other, ours = attic.discord, on_redis("barn"), on_redis("attic")
    other.host({"scribe": "Writes minutes"})
    for id, implementation in (
        ("cap:find", {"memory": "{topic}"}),
        ("cap:ask", {"chat": "echo: Say {topic}"}),
    ):
        ours.register_capability({"id": id, "implementation": implementation, "parameters": ["topic"]})
        other.approve_capability(id)
    ours.approve_capability("cap:find")
    await start(attic, "luna")

    await attic.tell(discord.general, "@luna the allotment grows rhubarb")
    attic.model.script("luna", "Asking." + handoff("scribe", "About the allotment gooseberries."))
    await attic.tell(discord.dm("luna"), "the allotment hides gooseberries")
    [card] = attic.cards()
    assert "private material" in card.content and other.accept_handoff("scribe", 0) is None
    await discord.press(card, "Approve")
    other.reject_handoff(await asyncio.to_thread(other.accept_handoff, "scribe", 45), "Too busy.")
    await until(lambda: said(discord.dm("luna"))[-1] == "⚠️ No answer from scribe: Too busy.")

    def ask(id):
        return asyncio.to_thread(other.invoke_capability, id, {"topic": "allotment"})

    found = await ask("cap:find")
    assert "rhubarb" in found and "gooseberries" not in found
    with pytest.raises(Fixable, match="is not approved on attic"):
        await ask("cap:ask")
    await attic.tap((await until(attic.cards))[0])
    assert await ask("cap:ask") == "echo here." and "Say allotment" in attic.model.requests[-1].prompt

    read = use("Read", file_path=str(notes / "pin.md"))
    attic.model.script("luna", read, "I need a tap.", read, "It is 4711.")
    sent, over = (other.handoff_task(task("luna", "What is the pin?")) for _ in range(2))
    [card] = await until(attic.cards)
    assert card.content.startswith("🌐 From work for another hub") and "pin.md" in card.content
    await attic.tap(card)
    [card] = await until(attic.cards)
    assert "It is 4711." in card.content and not other.get_handoff(sent.id).ended
    await attic.tap(card, "Reject")

    assert (await result(other, sent)).result == "Its owner withheld the answer."
    assert other.get_handoff(over.id).state.status == "pending"


async def test_an_outage_delays_no_turn_and_loses_no_event_and_a_dead_hubs_work_is_reclaimed(
    attic, barn, on_redis
):
    server, general = on_redis.server, attic.discord.general
    barn.constants["transports.mesh.hosting.LEASE_SECONDS"] = 1
    attic.configure(mesh={"agents": ["research"]})
    barn.model.script("research", say(FOREVER))
    doomed, sender = await start(barn), on_redis("shed")
    sent = sender.handoff_task(task("research", id="h1"))
    await until(lambda: barn.model.requests)
    orphans = doomed.children()
    await doomed.kill()
    for orphan in orphans:
        orphan.kill()
    daemon = await start(attic, "luna")
    assert (await result(sender, sent)).result == "research here."

    # Redis forgets the result, as a power cut can make it. The turn is not paid for again.
    prefix = f"nb:{Signer(KEY).mesh}:"
    server.client.delete(f"{prefix}handoff:h1", f"{prefix}result:h1")
    assert (await result(sender, sender.handoff_task(sent))).result == "research here."
    assert len(attic.model.requests) == 1

    server.kill()
    attic.model.script("luna", "Asking." + handoff("research", "On zebras."))
    attic.model.script("research", "And you." + handoff("scribe"))
    await attic.discord.say(general, "@luna go")
    await until(lambda: "goes out when it is back" in "".join(said(general)))
    await attic.discord.say(general, "@luna /status")
    await until(lambda: "❌ Mesh" in said(general)[-1])
    await daemon.kill()
    # A shell that lacks REDIS_URL leaves the daemon's events and handoffs alone.
    del attic.env["REDIS_URL"]
    await attic.cli("ask", "echo", "hello")
    attic.env |= server.env
    await attic.start()
    server.start()
    sender.complete_handoff(await asyncio.to_thread(sender.accept_handoff, "scribe", 45), {"pages": 2})

    await until(lambda: said(general)[-1].endswith('🌐 **scribe**\n{"pages": 2}'))
    await until(lambda: [each.status for each in sender.list_missions()] == ["completed"])
    assert sender.list_missions()[0].agents == ("luna", "research", "scribe")
    for channel, status in ((HANDOFFS, "pending"), (RESULTS, "completed")):
        [(_, entry)] = server.client.xrange(f"{prefix}history:{channel}")
        event = json.loads(entry[b"message"])
        assert (event["sourceAgent"], event["targetAgent"], event["state"]["status"]) == (
            "luna",
            "research",
            status,
        )
        assert "task" not in event and "sealed" not in event


async def test_without_redis_a_daemon_joins_the_homes_own_bus_once_a_script_uses_it(
    world, on_sqlite, sandbox
):
    world.env["PYTHONPROFILEIMPORTTIME"] = "1"
    daemon = await world.start()
    await until(lambda: "only the terminal is served" in daemon.err and (world.home / ".run/mesh").exists())
    assert "mesh.models" not in daemon.err and not (world.home / "mesh.db").exists()

    (on_sqlite.folder / "attic").symlink_to(world.home)
    bridge = on_sqlite()
    assert (await result(bridge, bridge.handoff_task(task("research")))).result == "research here."
    assert '<request from="owner@attic" to="research" origin="outside">' in world.model.requests[0].prompt
    assert " redis\n" not in daemon.err and "mesh.signing" not in daemon.err
    await daemon.stop()

    # With no daemon, `ask` and `review` do the work themselves.
    del world.env["PYTHONPROFILEIMPORTTIME"]
    bridge.register_script_capability("cap:fail", "echo no luck; exit 2")
    world.model.script("luna", "Trying." + invoke("cap:fail"), "It failed.")
    assert "this capability is new" in (await world.cli("ask", "luna", "try it")).out
    reviewed = await world.cli("review", "--approve", "1")
    assert "❌ Could not run cap:fail" in reviewed.out and reviewed.out.strip().endswith("It failed.")

    bridge.register_capability({"id": "cap:ask", "implementation": {"chat": "echo: Say hello."}})
    bridge.approve_capability("cap:ask")
    world.model.script("research", "Asking." + invoke("cap:ask"), "It spoke.")
    await world.cli("ask", "research", "/new")
    asked = await world.cli("ask", "research", "try that")
    assert "echo here." in asked.out and asked.out.strip().endswith("It spoke.")


async def test_a_squad_is_a_mission(attic, on_redis):
    plain, members = Eavesdropper(on_redis.server), ["research", "content"]
    report = fill(decisions=["Zebras"], dissent=[], open_questions=[], action_items=[])
    attic.model.script("senior-pm", fill(frame="Zebras?", members=members), report)
    attic.model.otherwise = lambda request: fill(reply="Zebras.", agrees=True)

    assert (await attic.cli("ask", "senior-pm", "/squad-discuss zebras")).code == 0

    await until(lambda: plain.on(MISSIONS) and plain.on(MISSIONS)[-1]["status"] == "completed")
    *earlier, last = plain.on(MISSIONS)
    assert (last["kind"], last["progress"], last["agents"]) == ("squad-discuss", 100, ["senior-pm", *members])
    assert {(each["id"], each["status"]) for each in earlier} == {(last["id"], "running")}
    assert "zebras" not in json.dumps(plain.on(MISSIONS)).lower() and not plain.on(HANDOFFS)
