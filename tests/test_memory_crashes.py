"""kill -9 midway through a flush, the gate and a forget: nothing is lost, and nothing happens twice."""

import asyncio
import signal

from neural_bridge.memory import daily_log, notes
from tests.memory import agree_to_everything
from tests.standins.model import fill
from tests.world import said, until


async def dies_after(world, function, start=None):
    """A daemon takes up the work that waits, or that `start` gives it, and is killed inside it."""
    world.env["STANDIN_KILL_AFTER"] = function
    daemon = await (world.start() if start else world.spawn("run"))
    del world.env["STANDIN_KILL_AFTER"]
    if start:
        await start()
    assert (await daemon.result()).code == -signal.SIGKILL


def pages(world, folder):
    return sorted(path.name for path in (world.home / "knowledge" / folder).rglob("*.md"))


async def test_a_flush_then_the_gate_then_a_forget(world):
    model, general, home = world.model, world.discord.general, world.home
    agree_to_everything(world)
    (home / "knowledge/concepts").mkdir(parents=True)
    (home / "knowledge/concepts/about-zanzibar.md").write_text("# Holidays\n\nNowhere yet.\n")
    daemon = await world.start("luna")
    await world.tell(general, "@luna we fly to zanzibar")

    model.script("flush", fill(asyncio.Event()))
    await world.discord.say(general, "/flush")
    await until(lambda: model.asked("flush"))
    await daemon.kill()
    await dies_after(world, "memory.notes.revise")

    # The third try gets through. Then the gate dies between a page's history and its revision.
    async def compile_concepts():
        await world.quiet()
        await world.discord.say(general, "/compile")

    await dies_after(world, "memory.wiki.replace_text", compile_concepts)
    [log] = (home / "daily-logs/luna").iterdir()
    sections = [entry.speaker for entry in daily_log.read(log)]
    assert sections == ["owner", "luna", "Decisions", "Proposed concepts"]
    assert notes.dated(home / "knowledge/agents/luna/notes.md") == ["@luna we fly to zanzibar", "Noted"]

    # It dies again once a refusal is on disk, and the judge would not refuse a second time.
    model.script("judge", fill(reason="Too thin.", checks_triggered=["not_a_concept"], verdict="REJECT"))
    await dies_after(world, "memory.wiki.Wiki.set_aside")

    async def forget():
        await world.quiet()
        assert "we fly to zanzibar" in (home / "knowledge/concepts/about-zanzibar.md").read_text()
        assert [len(pages(world, each)) for each in ("history", "concepts", "quarantine")] == [1, 1, 1]
        assert len(model.asked("write")) == 2 and world.sql("SELECT * FROM proposals") == []
        # As a kill in the middle of a write leaves it.
        (home / "knowledge/agents/luna/.notes.md.1").write_text("- we fly to zanzibar")
        await world.tell(world.discord.dm("luna"), "/forget zanzibar")
        await world.discord.press(world.cards()[0], "Approve")

    await dies_after(world, "memory.forgetting.replace_text", forget)
    await dies_after(world, "store.scrubbing.scrub")
    await world.start()
    await world.quiet()

    assert world.files_holding("zanzibar") == []
    assert notes.dated(home / "knowledge/agents/luna/notes.md") == ["Noted"]
    reply, flushed, compiled, _card, receipt = said(general) + said(world.discord.dm("luna"))
    assert (reply, flushed) == ("Noted", "Entries flushed: 2. Concepts waiting for the gate: 2.")
    assert compiled.startswith("Concepts: ") and receipt.startswith("✅ Forgotten.")
