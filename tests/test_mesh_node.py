"""The Node helper, against Python and a real Redis."""

import json
import os
import shutil
import subprocess

import pytest

from neural_bridge.mesh.models import CAPABILITIES, RESULTS
from neural_bridge.mesh.signing import Signer
from neural_bridge.mesh.wire import Wire
from tests.meshes import need
from tests.world import ROOT

HELPER = ROOT / "scripts/node"
VECTORS = json.loads((HELPER / "vectors.json").read_text("utf-8"))


@pytest.fixture
def modules(tmp_path):
    """The helper's dependency, installed outside the checkout."""
    need("npm")
    shutil.copy(HELPER / "package.json", tmp_path)
    options = ["--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"]
    # The one child that gets this machine's settings, since they say how it reaches a registry.
    subprocess.run(["npm", "install", *options], cwd=tmp_path, env=os.environ, check=True, timeout=120)
    return str(tmp_path / "node_modules")


def node(script, env):
    return subprocess.Popen([shutil.which("node"), "-e", script], cwd=HELPER, env=env, stdout=subprocess.PIPE)


def test_both_languages_write_and_read_the_same_vectors():
    need("node")
    cases, wire = VECTORS["cases"], Wire(Signer(VECTORS["key"]), private=False)
    script = """
    const { key, cases } = require('./vectors.json'), wire = new (require('./wire').Wire)(key);
    console.log(JSON.stringify([wire.mesh, cases.map((each) => [
      wire.seal(each.channel, each.fields, each.stamp, Buffer.from(each.nonce, 'hex')),
      wire.open(each.channel, each.message).fields])]));
    """
    ours = [
        [
            wire.sealed_with(
                each["channel"], each["fields"], each["stamp"].encode(), bytes.fromhex(each["nonce"])
            ).decode(),
            wire.open(each["channel"], each["message"].encode()).fields,
        ]
        for each in cases
    ]

    expected = [VECTORS["mesh"], [[each["message"], each["fields"]] for each in cases]]
    assert json.loads(node(script, {}).communicate()[0]) == [wire.signer.mesh, ours] == expected


def test_node_and_python_hear_each_other(on_redis, modules):
    script = """
    const { NeuralBridge } = require('./neuralBridge');
    const bridge = new NeuralBridge({ instance: 'barn' });
    (async () => {
      const results = bridge.listen('channel:agent:result');
      await results.ready;
      await bridge.registerCapability({ id: 'cap:ping', intent: 'answerPing' });
      for (const script of ['date', 'date', 'date -u']) {
        await bridge.registerScriptCapability('cap:date', script, { intent: 'Date', parameters: [] });
      }
      const handoff = { id: 'h1', targetAgent: 'Scribe', task: { description: 'Grüße', context: 1e21 } };
      await bridge.handoffTask(handoff);
      await bridge.handoffTask(handoff);
      const clash = await bridge.handoffTask({ id: 'h1', targetAgent: 'x' }).catch((error) => error.message);
      const bad = await Promise.all([
        bridge.handoffTask({ targetAgent: 'x', timestamp: 1 }),
        bridge.registerScriptCapability('cap:bad', 'true', { parameters: 'text' }),
      ].map((call) => call.catch((error) => error.message)));
      await bridge.listen('channel:missions:update').ready;
      for await (const result of results) {
        console.log(JSON.stringify([result.state.result, bridge.skipped, clash, bad]));
        break;
      }
      await bridge.close();
    })();
    """
    key = "An/Owners+Own/Dummy+Secret/0123456789="
    bridge, env = on_redis(key=key), on_redis.env("barn", key) | {"NODE_PATH": modules}
    capabilities = bridge.listen(CAPABILITIES, 30)
    helper = node(script, env)
    try:
        assert [next(capabilities)["version"] for _ in range(4)] == [1, 1, 1, 2]
        handoff = bridge.accept_handoff("scribe", 30)
        assert (handoff.task.description, handoff.task.context) == ("Grüße", 1e21)
        for bad in ("{", '{"id": "h1"}'):
            on_redis.server.client.publish(RESULTS, bad)
        bridge.complete_handoff(handoff, "牙医")

        result, skipped, clash, bad = json.loads(helper.communicate(timeout=30)[0])
    finally:
        helper.kill()
    assert (result, skipped) == ("牙医", {"malformed": 1, "unsigned": 1}) and "Another handoff" in clash
    assert "`timestamp` must be text" in bad[0] and "list of names" in bad[1]
    assert bridge.approve_capability("cap:date").code == "date -u"

    on_redis.server.kill()
    script = """const bridge = new (require('./neuralBridge').NeuralBridge)();
    bridge.registerCapability({ id: 'cap:ping' }).catch((error) => console.log(error.message));"""
    assert b"ECONNREFUSED" in node(script, env).communicate(timeout=30)[0]
