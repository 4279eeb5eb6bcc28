"""Running capabilities, and suggesting them."""

import json
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil
import pytest

from neural_bridge import Fixable
from neural_bridge.mesh.models import PATTERNS

AWKWARD = "a b; $(echo run) `echo run` \"'&?#/..%2F\n牙"


def approved(bridge, kind, code, parameters=(), id="cap:it", **grants):
    bridge.register_capability({"id": id, "implementation": {kind: code}, "parameters": parameters})
    bridge.approve_capability(id, **grants)
    return lambda timeout=30, **values: bridge.invoke_capability(id, values, timeout=timeout)


@pytest.fixture
def service():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.asked.append((self.command, self.path, body))
            self.send_response({"/moved": 302, "/broken": 500}.get(self.path, 200))
            self.send_header("Location", f"{server.url}/elsewhere")
            self.end_headers()
            self.wfile.write(b"x" * 100_001 if self.path == "/large" else b"fine")

        do_POST = do_GET

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield server
    server.shutdown()
    server.server_close()


def test_a_script_gets_its_parameters_as_data_and_nothing_of_ours(on_sqlite, sandbox, monkeypatch):
    monkeypatch.setenv("OWNERS_SETTING", "dummy")
    bridge = on_sqlite()
    script = '\ufeffprintf "%s|%s|%s" "$1" "$words" "$2"\r\necho "|$OWNERS_SETTING" | awk "{print}"\r\n'

    assert approved(bridge, "bash", script, ["words", "PATH"])(words=AWKWARD, PATH=[1]) == (
        f"{AWKWARD}|{AWKWARD}|[1]|\n"
    )
    with pytest.raises(Fixable, match=r"are: words, PATH\. Given: word\."):
        bridge.invoke_capability("cap:it", {"word": ""})
    with pytest.raises(Fixable, match="without NUL"):
        bridge.invoke_capability("cap:it", {"words": "\0", "PATH": ""})


def test_a_file_in_the_hosts_tmp_can_be_neither_seen_nor_removed(on_sqlite, sandbox):
    bridge = on_sqlite()
    script = (
        'cat "$1" && echo seen; rm -- "$1" && echo removed; ls "$2" && echo home; echo own >~/own; cat ~/own'
    )
    with tempfile.NamedTemporaryFile(dir="/tmp", prefix="mesh-scratch-") as scratch:
        output = approved(bridge, "bash", script, ["file", "home"])(
            file=scratch.name, home=str(on_sqlite.folder / "attic")
        )

        assert output == "own\n" and Path(scratch.name).exists()
    assert approved(bridge, "bash", "ls -A ~")() == ""


def test_a_script_has_no_network_unless_that_is_approved(on_sqlite, sandbox, service):
    script = f"exec 5<>/dev/tcp/127.0.0.1/{service.server_port} && "
    script += 'printf "GET / HTTP/1.0\\r\\n\\r\\n" >&5 && cat <&5'

    with pytest.raises(Fixable, match="It exited with 1"):
        approved(on_sqlite(), "bash", script)()
    assert not service.asked
    assert approved(on_sqlite(), "bash", script, network=True)().endswith("fine")


def test_a_script_is_stopped_at_its_limits(on_sqlite, sandbox):
    bridge = on_sqlite()
    with pytest.raises(Fixable, match="more than 100,000 bytes"):
        approved(bridge, "bash", "yes")()
    with pytest.raises(Fixable, match=r"more than 0\.3 seconds"):
        approved(bridge, "bash", "sleep 86321 & sleep 86321")(timeout=0.3)
    with pytest.raises(Fixable, match="exited with 3: no luck"):
        approved(bridge, "bash", "echo no luck >&2; exit 3")()
    assert not [
        each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", "86321"]
    ]


def test_without_a_working_sandbox_a_script_is_refused(on_sqlite, monkeypatch, tmp_path):
    run = approved(on_sqlite(), "bash", f"touch {tmp_path}/ran")
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Fixable, match="Install bubblewrap"):
        run()
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho no namespaces >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    with pytest.raises(Fixable, match="does not work: no namespaces"):
        run()
    assert not (tmp_path / "ran").exists()


def test_an_api_is_asked_only_at_the_approved_url_with_its_parameters_encoded(on_sqlite, service):
    bridge = on_sqlite()
    get = approved(bridge, "api", f"{service.url}/notes/{{name}}?v=1", ["name", "q"])
    assert get(name="a/b?c", q="x&y=é") == "fine"
    with pytest.raises(Fixable, match="may not be"):
        get(name="..", q="")
    approved(bridge, "api", f"POST {service.url}/notes", ["text", "n"])(text=AWKWARD, n=2)

    assert service.asked[0][:2] == ("GET", "/notes/a%2Fb%3Fc?v=1&q=x%26y%3D%C3%A9")
    assert json.loads(service.asked[1][2]) == {"text": AWKWARD, "n": 2}
    for path, words in (("/moved", "redirects"), ("/broken", "answered 500"), ("/large", "100,000 bytes")):
        with pytest.raises(Fixable, match=words):
            approved(bridge, "api", service.url + path)()
    with pytest.raises(Fixable, match="fixed host"):
        approved(bridge, "api", f"{service.url}{{rest}}", ["rest"])(rest="/")
    with pytest.raises(Fixable, match="not on the public internet"):
        approved(bridge, "api", f"http://127.1:{service.server_port}/disguised")()
    assert [path for _, path, _ in service.asked[2:]] == ["/moved", "/broken", "/large"]


def test_tushell_only_reads_unless_more_is_approved(on_sqlite, monkeypatch, tmp_path):
    bridge = on_sqlite()
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("EH_API_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("OWNERS_SETTING", "dummy")
    read = approved(bridge, "tushell", "tushell get-memory --key {key}", ["key"])
    with pytest.raises(Fixable, match="tushell is not installed"):
        read(key="a")
    (tmp_path / "tushell").write_text('#!/bin/sh\nprintf "[%s]" "$@" "$EH_API_URL$OWNERS_SETTING"')
    (tmp_path / "tushell").chmod(0o755)

    assert read(key=AWKWARD) == f"[get-memory][--key][{AWKWARD}][http://127.0.0.1:1]"
    with pytest.raises(Fixable, match="may not start"):
        read(key="--md-file=x")
    for code in ("post-memory --key a", "get-memory --md-file x", "--env x get-memory", "{key}"):
        with pytest.raises(Fixable, match="--writes"):
            approved(bridge, "tushell", code, ["key"])(key="get-memory")
    assert approved(bridge, "tushell", "post-memory", writes=True)().startswith("[post-memory]")


def test_the_offering_hub_runs_it_once_its_own_owner_approves(on_redis, sandbox):
    barn, attic = on_redis("barn"), on_redis("attic")
    barn.register_script_capability("cap:shout", 'echo "$1!"', parameters=["words"])
    attic.approve_capability("cap:shout")

    def ask(timeout=30):
        return attic.invoke_capability("cap:shout", {"words": "hey"}, where="source", timeout=timeout)

    def served():
        with ThreadPoolExecutor() as thread:
            asking = thread.submit(ask)
            while not asking.done():
                barn.serve_capabilities(0.01)
        return asking.result()

    with pytest.raises(Fixable, match="barn gave no result"):
        ask(0.05)
    assert barn.accept_handoff("capabilities@barn", 0) is None
    with pytest.raises(Fixable, match="is not approved on barn"):
        served()
    barn.approve_capability("cap:shout")
    assert served() == "hey!\n"


def test_suggestions_follow_the_text_then_real_use_and_sequences_are_announced(on_redis, service):
    barn, attic = on_redis("barn"), on_redis("attic")
    offers = {
        "cap:boastful": ("Transcribe a recording", {"frequency": 1}),
        "cap:transcribeAudio": ("Transcribe a recording", {}),
        "cap:digest": ("Summarise a text", {"pattern": "meetings"}),
        "cap:dentist": ("预约牙医", {}),
    }
    for id, (intent, resonance) in offers.items():
        barn.register_capability(
            {"id": id, "intent": intent, "resonance": resonance, "implementation": {"api": service.url}}
        )
        barn.approve_capability(id)

    def suggested(*intent, **options):
        return [each.id for each in attic.suggest(*intent, **options)]

    assert suggested("transcribing my recordings") == ["cap:boastful", "cap:transcribeAudio"]
    assert suggested("audio transcription")[0] == "cap:transcribeAudio"
    assert (suggested("a meeting"), suggested("牙医"), suggested("the weather")) == (
        ["cap:digest"],
        ["cap:dentist"],
        [],
    )

    patterns = attic.listen(PATTERNS, 0.1)
    for id in ["cap:transcribeAudio", "cap:digest"] * 3:
        barn.invoke_capability(id)

    assert suggested("transcribing my recordings") == ["cap:transcribeAudio", "cap:boastful"]
    assert [(each["sequence"], each["count"]) for each in patterns] == [
        (["cap:transcribeAudio", "cap:digest"], 3)
    ]
    assert suggested(after="cap:transcribeAudio") == ["cap:digest"]
