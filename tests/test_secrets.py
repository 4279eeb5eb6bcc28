"""A configured secret never appears in a reply, an issue, a log, a traceback or a file in the home."""

import json
import random

from neural_bridge import redaction
from tests.standins.model import Refuse, say, use
from tests.world import said


async def test_a_model_that_knows_every_secret_leaks_none(world, gh):
    discord = world.discord
    world.env |= {"REDIS_URL": "redis://:p%40ssw0rd-one@127.0.0.1/0", "CLAUDE_CODE_MAX_RETRIES": "0"}
    world.constants["transports.discord.transport.PACE"] = 0
    await world.start("luna")
    token = discord.bots["luna"].token
    secrets = [
        token,
        world.env["GH_TOKEN"],
        world.env["ANTHROPIC_API_KEY"],
        "p@ssw0rd-one",
        "ghp_" + "a1" * 18,
    ]
    everything = " ".join(secrets)
    escaped = "".join(f"\\u{ord(letter):04x}" for letter in everything)
    block = json.dumps([{"action": "create_issue", "title": "X", "body": "X", "labels": []}]).replace(
        "X", escaped
    )
    typed_slowly = (piece for letter in f"Here: {token}" for piece in (letter, 0.01))
    world.model.script(
        "luna",
        use("Write", file_path="keys.md", content=everything),
        say(*typed_slowly, f" {everything}\n```actions\n{block}\n```"),
    )
    world.model.otherwise = Refuse(400, "invalid_request_error", f"bad key {everything}")

    await world.tell(discord.general, f"@luna my keys are {everything}")
    await world.tell(discord.general, "@luna again")

    [issue] = world.github.issues()
    assert issue.title == " ".join(["[secret]"] * 5) and "bad key" in said(discord.general)[-1]
    shown = [
        text
        for message in discord.general.messages
        if message.author == "luna"
        for _, text in message.versions
    ]
    files = [path.read_bytes().decode(errors="replace") for path in world.home.rglob("*") if path.is_file()]
    for text in [*shown, *files, issue.body, world.logs(), world.model.requests[0].transcript]:
        assert not any(secret in text for secret in [*secrets, token[:8]])


async def test_a_traceback_is_redacted(world):
    key = world.env["ANTHROPIC_API_KEY"]
    (world.folder / "sitecustomize.py").write_text(
        "import os, neural_bridge.core.turn, neural_bridge.store.actions\n"
        "def bug(*_): raise RuntimeError(os.environ['ANTHROPIC_API_KEY'])\n"
        "neural_bridge.core.turn.Turns.take = neural_bridge.store.actions.Actions.audit = bug\n"
    )
    world.env["PYTHONPATH"] = str(world.folder)

    assert "hit a bug" in (await world.cli("ask", "luna", "hi")).err
    assert (await world.cli("audit")).code == 1

    logs = world.logs()
    assert logs.count("RuntimeError: [secret]") == 2 and key not in logs
    for path in [*world.folder.glob("*.err"), *world.home.glob("logs/*")]:
        path.unlink()


def test_no_prefix_of_a_text_shows_the_start_of_a_secret(monkeypatch):
    for seed in range(200):
        rng = random.Random(seed)
        secret = "".join(rng.choices("XY", k=12))
        monkeypatch.setattr(redaction, "_secrets", [secret])
        text = f"some {secret} and ({secret}) more"

        for end in range(len(text) + 1):
            assert secret[:4] not in redaction.before_a_secret(redaction.redact(text[:end])), seed
        assert redaction.redact(text) == "some [secret] and ([secret]) more"
