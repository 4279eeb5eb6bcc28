"""Times each command and chat feature on a new home, a year's home and ten times that.

The daemon has thirteen Discord bots, two Telegram bots, the mesh on Redis and telemetry. The table goes
to stdout, in ms unless a row says otherwise. It needs what ./scripts/test installs, and 4 GB of disk.
The chat services' rate limits are off, and the loop's stalls count only while a row is timed.
"""

import argparse
import asyncio
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import psutil

from neural_bridge.home import Home
from scripts.bench import homes, turns
from scripts.bench.wide.chat import Chat
from scripts.bench.wide.figures import Figures, table
from scripts.bench.wide.terminal import Terminal
from tests.memory import agree_to_everything
from tests.meshes import KEY
from tests.speech import whisper_model
from tests.standins.redis import RedisServer
from tests.world import ROOT, THIRTEEN, Running, World

_IDLE_SECONDS = 15
_TITLES = {0: "A new home", 1: "A year", 10: "Ten years"}


def _move_in(world: World, folder: Path, years: float) -> Path:
    """Returns the vault. A kept home has its files from the last run, and its store as it was made."""
    world.home, vault, made = folder / "home", folder / "vault", folder / "state.db"
    world.env["NB_HOME"] = str(world.home)
    if not made.exists():
        with patch.dict(os.environ, NB_HOME=str(world.home)):
            homes.fill(Home.open(), vault, years)
        shutil.copy(world.home / "state.db", made)
    world.constants["workflows.pruning.KEEP_DAYS"] = 365 * years or 90
    for path in [*world.home.glob("*.db*"), *world.home.glob("agents/*")]:
        path.unlink()
    shutil.copy(made, world.home)
    (vault / "Home.md").touch()
    os.sync()
    return vault


def _switch_all_on(world: World, redis: RedisServer, vault: Path, whisper: Path) -> None:
    world.env |= redis.env | {"NB_MESH_KEY": KEY, "PYTHONPATH": str(ROOT)}
    world.env["NB_AGENT_TELEMETRY_PATH"] = str(world.folder / "telemetry/snapshot.json")
    world.add_telegram_bots("luna", "loid")
    world.add_bots(*THIRTEEN)
    world.configure(
        memory={"folders": [{"path": str(vault), "audience": "team"}]},
        agents={"librarian": {"folders": [{"path": str(vault), "audience": "team"}]}},
        voice={"model": str(whisper)},
    )
    agree_to_everything(world)


async def _start(world: World, *, killing: bool = False) -> float:
    """In place of any daemon that runs."""
    if world.started and world.started[-1].process.returncode is None:
        await (world.started[-1].kill() if killing else world.started[-1].stop())
    world.command = [sys.executable, "-m", "scripts.bench.stalls"]
    return (await turns.start(world))[1]


async def _idle(daemon: Running, figures: Figures) -> None:
    process = psutil.Process(daemon.process.pid)
    # What it does in the background as it starts has to end first.
    while await asyncio.to_thread(process.cpu_percent, 2) > 5:
        pass
    if figures.wants("Idle"):
        share = await asyncio.to_thread(process.cpu_percent, _IDLE_SECONDS)
        memory = process.memory_full_info()
        figures.note(
            "Idle: % of a core / MiB", f"{share:.1f} / {getattr(memory, 'pss', memory.rss) / 2**20:.0f}"
        )


async def _measure(world: World, vault: Path, figures: Figures) -> None:
    # Each run has words of its own.
    words, channel = homes.Words(None), world.discord.add_channel("busiest")
    channel.id = homes.BUSIEST_CHANNEL
    world.discord.channels = {each.id: each for each in world.discord.channels.values()}
    chat, terminal = Chat(world, figures, words, channel), Terminal(world, figures, words)

    figures.add("`recall`, building its index", await terminal.command("recall", words.line()))
    await _start(world)
    await figures.time("`run`, to ready", lambda: _start(world))
    await figures.time("`run`, to ready after `kill -9`", lambda: _start(world, killing=True), 1)
    await _idle(daemon := world.started[-1], figures)
    figures.daemon = daemon
    daemon.process.send_signal(signal.SIGUSR1)
    await chat.everyday()
    await chat.slashes()
    await chat.files()
    await chat.upkeep(vault)
    await terminal.commands()
    await terminal.memory()
    await terminal.hooks()
    await terminal.library()
    await figures.time("`backup` / `restore`", terminal.backup_and_restore, 1)
    await figures.time("`/prune` of the oldest day", chat.prune, 1)
    figures.add("The loop's longest stall, or 0 if under 10", max(figures.stalls, default=[0])[0])
    for took, what in sorted(figures.stalls, reverse=True)[:8]:
        print(f"    {took * 1000:.0f} ms in {what}", file=sys.stderr)
    await daemon.stop()


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("years", type=float, nargs="*", default=list(_TITLES))
    parser.add_argument("--runs", type=int, default=3, help="each figure is the median of this many")
    parser.add_argument("--only", default="", metavar="PATTERN", help="time only the rows that match")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the homes and their indexes here")
    parser.add_argument("--whisper", type=Path, metavar="FOLDER", help="by default the tests' tiny model")
    options, columns = parser.parse_args(), {}
    whisper = (options.whisper or whisper_model()).resolve()
    for years in options.years:
        figures = columns[title := _TITLES.get(years, f"{years:g} years")] = Figures(
            options.runs, options.only
        )
        print(f"{title}, at a load of {os.getloadavg()[0]:.1f}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as scratch:
            (redis := RedisServer(Path(scratch))).start()
            try:
                async with World(Path(scratch)) as world:
                    vault = _move_in(world, (options.keep or world.folder).resolve() / f"{years:g}", years)
                    _switch_all_on(world, redis, vault, whisper)
                    await _measure(world, vault, figures)
            finally:
                redis.kill()
    print(table(columns))


if __name__ == "__main__":
    asyncio.run(main())
