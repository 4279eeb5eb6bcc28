"""`neural-bridge mesh …`, as two owners use it."""

import json
import subprocess
import sys

from neural_bridge.mesh.models import MISSIONS
from tests.world import ROOT


def test_two_owners_make_a_mesh_and_share_a_script(on_redis, sandbox):
    def start(hub, *arguments):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-m", "neural_bridge", "mesh", *arguments]
        return subprocess.Popen(command, env=on_redis.env(hub, key=""), cwd=ROOT, text=True, **pipes)

    def mesh(hub, *arguments, stdin="", code=0):
        process = start(hub, *arguments)
        out, err = process.communicate(stdin, timeout=60)
        assert process.returncode == code and "Traceback" not in err, err
        return err if code else out

    key = mesh("barn", "init")
    assert "--force" in mesh("barn", "init", code=78)
    assert "not a mesh key" in mesh("attic", "join", stdin=key[:-5], code=78)
    mesh("attic", "join", stdin=f'\ufeff"{key.strip().upper()}"\r\n')
    assert (on_redis.folder / "attic/mesh.key").stat().st_mode & 0o777 == 0o600

    (script := on_redis.folder / "count.sh").write_text('wc -w <<<"$text" # \u202e\x1b[8m')
    mesh("barn", "offer", "cap:count", str(script), "--intent", "Count words", "--parameter", "text")
    assert mesh("attic", "list", "counting").split()[:5] == ["cap:count", "v1", "bash", "new", "barn"]
    assert "mesh approve cap:count" in mesh("attic", "invoke", "cap:count", "text=a", code=78)
    assert 'wc -w <<<"$text" # <U+202E><U+001B>[8m' in mesh("attic", "approve", "cap:count")
    assert mesh("attic", "invoke", "cap:count", "text=a b=c d").strip() == "3"
    shown = json.loads(mesh("attic", "show", "cap:count", "--json"))
    assert (shown["standing"], shown["uses"]) == ("approved", 1)

    watching, asking = start("barn", "watch", "missions"), start("attic", "handoff", "scribe", "sum", "up")
    try:
        assert "Watching" in watching.stderr.readline()
        on_redis.server.client.publish(MISSIONS, '{"id": "m1"}')
        assert json.loads(watching.stdout.readline()) == {
            "channel": MISSIONS,
            "signed": False,
            "event": {"id": "m1"},
        }
        barn = on_redis("barn", key="")
        barn.complete_handoff(handoff := barn.accept_handoff("scribe", 30), handoff.task.description.upper())
        assert asking.communicate(timeout=30)[0] == "SUM UP\n"
    finally:
        for process in (watching, asking):
            process.kill()
            process.communicate()

    assert mesh("attic", "result", handoff.id) == "SUM UP\n"
    assert mesh("attic", "withdraw", (sent := barn.handoff_task({"targetAgent": "scribe"})).id) == ""
    assert barn.get_handoff(sent.id).state.status == "rejected"

    on_redis.server.kill()
    assert "cannot be reached" in mesh("attic", "status", code=75)
