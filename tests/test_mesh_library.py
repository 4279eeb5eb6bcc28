"""The library, on both buses."""

import asyncio
import json
import random
import sqlite3
import ssl
import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest
import trustme

from neural_bridge import AsyncNeuralBridge, Fixable, NeuralBridge, Retryable
from neural_bridge.mesh import handoffs
from neural_bridge.mesh.models import CAPABILITIES, HANDOFFS, MISSIONS, PATTERNS, RESULTS
from neural_bridge.mesh.signing import Signer
from neural_bridge.mesh.wire import MAX_BYTES, Skip, Wire
from tests.meshes import KEY, named_home
from tests.standins.redis import free_port
from tests.world import ROOT

OTHER_KEY = "nbk1-" + "07" * 32
INBOX = f"nb:{Signer(KEY).mesh}:inbox:scribe"


def task(words="Sum it up.", **fields):
    return {"sourceAgent": "luna", "targetAgent": "scribe", "task": {"description": words}} | fields


def test_a_script_needs_no_key_and_loads_no_chat_library(on_either):
    script = """
import sys
from neural_bridge import NeuralBridge
bridge = NeuralBridge()
heard = bridge.listen("channel:capabilities:new"), bridge.listen("channel:agent:handoff")
bridge.register_capability({"id": "cap:ping", "intent": "answerPing"})
bridge.register_script_capability("cap:date", "date", intent="Tell the date", parameters=[])
bridge.handoff_task({"id": "h7", "sourceAgent": "a", "targetAgent": "mapReader",
                     "task": {"description": "read the map", "context": {}, "priority": 0.5}})
bridge.handoff_task({"id": "h8"})
print(next(heard[0])["id"], next(heard[0])["implementation"]["bash"], next(heard[1])["task"]["description"])
print(*sorted({"discord", "telegram", "claude_agent_sdk", "aiohttp", "redis"} & set(sys.modules)))
"""
    env = on_either.env(key="")
    done = subprocess.run([sys.executable, "-c", script], env=env, cwd=ROOT, capture_output=True, text=True)

    assert (done.stdout, done.stderr) == (
        f"cap:ping date read the map\n{'redis' * bool(on_either.server)}\n",
        "",
    )


def test_a_late_hub_catches_up_and_a_changed_capability_asks_again(on_either):
    maker = on_either("barn")
    first = maker.register_script_capability("cap:greet", "echo hello", "Greet")
    assert maker.register_script_capability("cap:greet", "echo hello", "Greet").version == 1
    late = on_either("attic")

    assert [each.content_hash for each in late.list_capabilities()] == [first.content_hash]
    late.approve_capability("cap:greet", first.content_hash[:12])
    assert late.get_listing("cap:greet").standing == "approved"

    maker.register_script_capability("cap:greet", "echo goodbye", "Greet")
    with pytest.raises(Fixable, match="has changed since it was approved"):
        late.invoke_capability("cap:greet")
    with pytest.raises(Fixable, match="Read it again"):
        late.approve_capability("cap:greet", first.content_hash)
    assert [(each.version, each.code) for each in late.capability_versions("cap:greet")] == [
        (1, "echo hello"),
        (2, "echo goodbye"),
    ]
    with pytest.raises(Fixable, match="Did you mean `cap:greet`"):
        late.invoke_capability("cap:gret")

    assert maker.remove_capability("cap:greet") and not maker.remove_capability("cap:greet")
    assert late.list_capabilities() == [] and late.get_capability("cap:greet") is None
    assert maker.register_capability({"id": "cap:greet", "colour": "red"}).version == 4
    assert late.get_capability("cap:greet").colour == "red"


def test_a_handoff_goes_through_its_states_and_ends_once(on_either):
    sender, worker = on_either("attic"), on_either("barn")
    results = sender.listen(RESULTS, timeout=0.1)
    sent = sender.handoff_task(task(id="h1", targetAgent="Scribe"))
    sender.handoff_task(task(id="h1", targetAgent="Scribe"))
    with pytest.raises(Fixable, match="Another handoff has the id h1"):
        sender.handoff_task(task("Something else.", id="h1"))
    with pytest.raises(TimeoutError):
        sender.wait_for_handoff(sent, 0.01)
    assert sender.get_handoff("h1").state.status == "pending"

    taken = worker.accept_handoff("scribe", 5)
    assert taken.task.description == "Sum it up." and worker.accept_handoff("scribe", 0) is None
    assert worker.report_progress(taken, 40) and not sender.report_progress("h1", 90)
    assert sender.get_handoff("h1").state.wire() == {"status": "accepted", "progress": 40}

    assert worker.complete_handoff(taken, {"words": 3})
    assert not worker.complete_handoff(taken, "again") and not sender.reject_handoff("h1")
    assert sender.wait_for_handoff("h1").state.result == {"words": 3}
    assert [each["state"]["result"] for each in results] == [{"words": 3}]

    assert sender.reject_handoff(sender.handoff_task(task()), "Never mind.")
    sender.handoff_task(task(targetAgent="scribe@nowhere"))
    assert worker.accept_handoff("scribe", 0) is None
    sender.handoff_task(task("For you.", targetAgent=f"scribe@{worker.instance}"))
    assert worker.accept_handoff("scribe", 0).task.description == "For you."


def test_work_that_nobody_finishes_is_passed_on_and_at_last_rejected(on_either):
    sender, workers = on_either("attic"), [on_either("barn"), on_either("cellar")]
    sent = sender.handoff_task(task())

    for attempt in range(handoffs.MAX_ATTEMPTS):
        assert workers[attempt % 2].accept_handoff("scribe", 5, lease=0.02).attempt == attempt + 1
    assert not workers[1].report_progress(sent, 10)

    while not sender.get_handoff(sent.id).ended:
        assert workers[0].accept_handoff("scribe", 0.05) is None
    assert "never finished" in sender.wait_for_handoff(sent).state.result


def test_a_handoff_that_is_passed_on_starts_again(on_either):
    bridge = on_either()
    bridge.handoff_task(task())
    taken = bridge.accept_handoff("scribe", 5)
    bridge.handoff_task(taken.model_copy(update={"id": "h2", "target_agent": "editor"}))

    assert bridge.accept_handoff("editor", 0).id == "h2"


def test_a_lease_outlasts_a_restart_of_redis(on_redis):
    holder, other = on_redis("barn"), on_redis("cellar")
    holder.handoff_task(task())
    taken, leases = holder.accept_handoff("scribe", 5, lease=60), INBOX.replace("inbox", "leases")
    on_redis.server.kill()
    on_redis.server.start()
    # As if it had been down for longer than the lease.
    on_redis.server.client.zincrby(leases, -100_000, on_redis.server.client.zrange(leases, 0, 0)[0])

    assert other.accept_handoff("scribe", 0) is None and holder.report_progress(taken, 50)


def test_a_worker_waits_for_a_lease_to_run_out_without_looking_again_and_again(on_either, monkeypatch):
    dead, worker, looks = on_either("barn"), on_either("cellar"), []
    bus = type(worker._logic.bus)
    dead.handoff_task(task())
    dead.accept_handoff("scribe", 5, lease=0.2)
    monkeypatch.setattr(bus, "take", lambda *given, take=bus.take: looks.append(1) or take(*given))

    assert worker.accept_handoff("scribe", lease=0.01).attempt == 2
    assert len(looks) <= 6


def test_old_handoffs_leave_the_sqlite_bus_with_their_text(on_sqlite):
    bridge = on_sqlite()
    bridge.update_mission({"id": "m1"})
    bridge.complete_handoff(bridge.handoff_task(task("swordfish")), "swordfish")
    with closing(sqlite3.connect(on_sqlite.folder / "attic/mesh.db", isolation_level=None)) as database:
        database.executescript("UPDATE events SET at = 0; UPDATE handoffs SET at = 0")
        bridge.handoff_task(task())

        assert b"swordfish".hex().upper() not in "".join(database.iterdump())
    assert [each.id for each in bridge.list_missions()] == ["m1"]


async def test_the_async_form_and_a_thread_of_the_blocking_one_work_together(on_either):
    worker = on_either("barn")

    def serve():
        handoff = worker.accept_handoff("scribe", 30)
        worker.complete_handoff(handoff, handoff.task.description.upper())

    async with on_either(kind=AsyncNeuralBridge) as bridge:
        missions = await bridge.subscribe(MISSIONS)
        threading.Thread(target=serve).start()
        await bridge.update_mission({"id": "m1", "progress": 10})
        worker.update_mission({"id": "m1", "progress": 100, "status": "completed"})

        ended = await bridge.wait_for_handoff(await bridge.handoff_task(task("quiet")), 30)

        assert ended.state.result == "QUIET"
        assert [(await missions.next(5)).fields["progress"] for _ in range(2)] == [10, 100]
        assert [mission.status for mission in await bridge.list_missions()] == ["completed"]
        assert [each async for each in bridge.listen(MISSIONS, 0.01)] == []
        await missions.close()


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (task(task={"priority": 2}), "`task.priority`"),
        (task(id="a\nb"), "control characters"),
        (task(task={"context": object()}), "cannot be written as JSON"),
        (task(task={"context": json.loads("[" * 230 + "]" * 230)}), "JSON"),
        (task("x" * MAX_BYTES), "over 1 MiB"),
        ("scribe", "not a valid AgentHandoff"),
    ],
)
def test_a_bad_handoff_is_refused_with_its_cause(on_sqlite, given, words):
    with pytest.raises(Fixable, match=words):
        on_sqlite().handoff_task(given)


def test_redis_holds_the_agreed_shapes_and_no_task_or_result_in_the_clear(on_redis):
    plain, bridge = on_redis.server.client, on_redis()
    subscriber = plain.pubsub(ignore_subscribe_messages=True)
    subscriber.subscribe(CAPABILITIES, HANDOFFS, RESULTS)
    assert [subscriber.get_message(timeout=5) for _ in range(3)] == [None] * 3

    bridge.register_script_capability("cap:echo", "echo $1", "Echo", ["words"])
    bridge.handoff_task(task(task={"description": "swordfish", "context": {"pin": "swordfish"}}))
    bridge.complete_handoff(bridge.accept_handoff("scribe"), "swordfish")

    stored = plain.hgetall("cap:cap:echo")
    assert (stored[b"intent"], json.loads(stored[b"implementation"])) == (b"Echo", {"bash": "echo $1"})
    capability, handoff, result = (json.loads(subscriber.get_message(timeout=5)["data"]) for _ in range(3))
    assert capability["sourceInstance"] == "attic" and capability["resonance"] == {
        "pattern": "",
        "frequency": 0,
    }
    assert (handoff["targetAgent"], handoff["state"]["status"]) == ("scribe", "pending")
    assert result["state"] == {"status": "completed", "progress": 100, "result": "[encrypted]"}
    on_disk = b"".join(path.read_bytes() for path in on_redis.server.folder.rglob("*.aof"))
    assert b"scribe" in on_disk and b"swordfish" not in on_disk
    subscriber.close()


def test_bad_events_are_counted_and_stop_nothing(on_redis):
    plain, bridge, wire = on_redis.server.client, on_redis(), Wire(Signer(KEY), private=False)
    heard, keyless = bridge.listen(MISSIONS, 10), on_redis("shed", key="").listen(MISSIONS, 10)
    real = wire.seal(MISSIONS, {"id": "real"})
    stale = wire.sealed_with(
        MISSIONS, {"id": "old"}, b"v1.%d.%s" % (time.time() * 1000 - 400_000, b"0" * 24), b""
    )
    unsigned = [b'{"id": "h1"}', real.replace(b"real", b"fake"), wire.seal(PATTERNS, {"id": "elsewhere"})]
    unsigned.append(Wire(Signer(OTHER_KEY), private=False).seal(MISSIONS, {"id": "other"}))
    malformed = [b"{", b"[]", b"\xff", b"[" * 100_000]

    for message in (*malformed, b" " * (MAX_BYTES + 1), *unsigned, real, real, stale):
        plain.publish(MISSIONS, message)
    bridge.update_mission({"id": "last"})

    assert [next(heard)["id"], next(heard)["id"], next(keyless)["id"]] == ["real", "last", "h1"]
    assert bridge.skipped == {"malformed": 4, "oversized": 1, "unsigned": 4, "replayed": 2}


def test_stored_work_cannot_be_forged_or_played_again(on_redis):
    plain, bridge = on_redis.server.client, on_redis()
    prefix = f"nb:{Signer(KEY).mesh}:"

    def put(id, message, inbox="scribe"):
        plain.delete(f"{prefix}handoff:{id}", f"{prefix}result:{id}")
        entry = plain.xadd(f"{prefix}inbox:{inbox}", {"id": id})
        fields = {"message": message, "inbox": inbox, "entry": entry, "status": "pending"}
        plain.hset(f"{prefix}handoff:{id}", mapping=fields)

    bridge.handoff_task(task(id="h1"))
    message = plain.hget(f"{prefix}handoff:h1", "message")
    bridge.complete_handoff(bridge.accept_handoff("scribe"))
    plain.xadd(f"{prefix}inbox:scribe", {"id": "h1"})
    plain.xadd(f"{prefix}inbox:scribe", {"junk": "junk"})
    put("h1", message)
    put("h2", message)
    put("h3", json.dumps(task(id="h3")))
    on_redis("shed", key="").handoff_task(task())
    on_redis("loft", key=OTHER_KEY).handoff_task(task())
    bridge.handoff_task(task("The real one."))

    assert [each.task.description for each in bridge.accept_handoffs("scribe", 5)] == ["The real one."]
    assert bridge.skipped == {"replayed": 3, "malformed": 1, "unsigned": 1}
    with pytest.raises(Fixable, match="mesh init"):
        on_redis("shed", key="").accept_handoff("scribe", 0)


def test_only_what_is_signed_and_current_can_be_approved(on_redis):
    plain, bridge = on_redis.server.client, on_redis()
    plain.hset("cap:cap:theirs", mapping={"id": "cap:theirs", "implementation": '{"bash": "date"}'})
    plain.hset("cap:cap:broken", "implementation", "{")
    plain.set("cap:not-a-hash", "1")
    bridge.register_script_capability("cap:ours", "echo one")
    old = plain.hget("cap:cap:ours", "message")
    plain.hset("cap:cap:ours", "implementation", '{"bash": "echo swapped"}')

    assert {each.id: each.code for each in bridge.list_capabilities()} == {
        "cap:ours": "echo one",
        "cap:theirs": "date",
    }
    for refused in (bridge.approve_capability, bridge.invoke_capability):
        with pytest.raises(Fixable, match="only listed"):
            refused("cap:theirs")

    bridge.register_script_capability("cap:ours", "echo two")
    plain.hset("cap:cap:ours", "message", old)
    assert bridge.get_capability("cap:ours") is None and bridge.skipped["replayed"] == 1


def test_any_change_to_a_message_loses_its_trust_and_none_crashes_the_reader():
    chance, wire = random.Random(7), Wire(Signer(KEY), private=False)
    for _ in range(300):
        text = "".join(chance.choices('ab"\\{},:\n é牙🦷\0', k=chance.randrange(40)))
        fields = {"id": text, "task": {"description": text, "context": [text, chance.random()]}}
        message = bytearray(wire.seal(HANDOFFS, fields))
        assert wire.open(HANDOFFS, bytes(message))[:2] == (fields, True)
        message[chance.randrange(len(message))] ^= chance.randrange(1, 256)
        try:
            assert not wire.open(HANDOFFS, bytes(message)).trusted
        except Skip as reason:
            assert str(reason) == "malformed"


def test_a_redis_that_cannot_be_used_is_an_error_that_hides_the_password(on_redis):
    home, server = named_home(on_redis.folder / "home", "attic"), on_redis.server
    with pytest.raises(Fixable, match="Check REDIS_PASSWORD"):
        NeuralBridge(server.url, "wrong", home=home)
    with pytest.raises(Fixable, match="should look like"):
        NeuralBridge("127.0.0.1:1", home=home)
    server.kill()
    with pytest.raises(Retryable, match=f"Redis at {server.url} cannot be reached") as caught:
        NeuralBridge(server.url.replace("//", "//:hunter22@"), home=home)
    assert "hunter22" not in str(caught.value)


def test_tls_is_verified(on_redis, monkeypatch):
    server, folder, port, authority = on_redis.server, on_redis.folder, free_port(), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := folder / "own.pem")
    server.kill()
    server.start(
        "--tls-port", str(port), "--tls-cert-file", pem, "--tls-key-file", pem, "--tls-auth-clients", "no"
    )
    server.url = f"rediss://127.0.0.1:{port}"

    with pytest.raises(Retryable) as caught:
        on_redis()
    assert isinstance(caught.value.__cause__.__context__, ssl.SSLCertVerificationError)
    monkeypatch.setenv("SSL_CERT_FILE", str(folder / "ca.pem"))
    assert on_redis().register_capability({"id": "cap:safe"}).version == 1


def test_a_listener_gets_what_was_registered_while_its_connection_was_down(on_redis):
    maker = on_redis("barn")
    maker.register_capability({"id": "cap:before"})
    heard = on_redis().listen(CAPABILITIES, 10)
    maker.register_capability({"id": "cap:one"})
    assert next(heard)["id"] == "cap:one"

    on_redis.server.kill()
    on_redis.server.start()
    maker.register_capability({"id": "cap:two"})
    assert next(heard)["id"] == "cap:two"
    maker.register_capability({"id": "cap:three"})
    assert next(heard)["id"] == "cap:three"


WORKER = """
import sys, time
from neural_bridge import NeuralBridge
bridge = NeuralBridge()
while True:
    for handoff in bridge.accept_handoffs("scribe", lease=1, most=10):
        if sys.argv[1] == "sticks":
            print("holding", flush=True)
            time.sleep(3600)
        if bridge.complete_handoff(handoff, handoff.task.description):
            print(handoff.id, flush=True)
"""


async def test_a_thousand_handoffs_each_complete_once_though_redis_restarts_and_a_hub_is_killed(on_redis):
    server, workers, completed = on_redis.server, [], []

    async def start(name, manner):
        workers.append(
            await asyncio.create_subprocess_exec(
                sys.executable, "-c", WORKER, manner, env=on_redis.env(name), cwd=ROOT, stdout=subprocess.PIPE
            )
        )
        return workers[-1]

    async def count(worker):
        async for line in worker.stdout:
            completed.append(line.decode().strip())

    async def reach(number):
        while len(completed) < number:
            await asyncio.sleep(0.001)

    async def send(numbers):
        return [await sender.handoff_task(task(str(number), id=f"h{number}")) for number in numbers]

    try:
        async with on_redis(kind=AsyncNeuralBridge) as sender, asyncio.timeout(90):
            sent = await send(range(100))
            doomed = await start("loft", "sticks")
            assert await doomed.stdout.readline() == b"holding\n"
            doomed.kill()
            counting = [asyncio.create_task(count(await start(name, "works"))) for name in ("barn", "shed")]
            # Both are connected once both wait on the empty stream.
            while server.client.info("clients")["blocked_clients"] < 2:
                await asyncio.sleep(0.01)
            sending = asyncio.create_task(send(range(100, 1000)))
            await reach(400)
            server.kill()
            await asyncio.to_thread(server.start)
            ended = [await sender.wait_for_handoff(each) for each in sent + await sending]
            await reach(1000)
    finally:
        for worker in workers:
            if worker.returncode is None:
                worker.kill()
            await worker.wait()
    await asyncio.gather(*counting)

    assert [each.state.result for each in ended] == [str(number) for number in range(1000)]
    assert sorted(completed) == sorted(each.id for each in ended)
    assert server.client.xlen(INBOX) == server.client.xpending(INBOX, "hubs")["pending"] == 0
