"""A scratch home, the stand-ins, and the product as real processes in an environment built from nothing."""

import asyncio
import json
import shutil
import sqlite3
import sys
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import yaml

from tests.standins.discord import Discord
from tests.standins.github import GitHub
from tests.standins.model import Model
from tests.standins.telegram import Telegram

ROOT = Path(__file__).resolve().parent.parent
LAUNCH = [sys.executable, "-m", "tests.standins.launch"]
AGENTS = sorted(path.stem for path in (ROOT / "plugins/neural-bridge-core/agents").glob("*.md"))
THIRTEEN = [agent for agent in AGENTS if agent != "loid"]
EVERY_SECOND = "* * * * * *"
SHORT_WAITS = {"core.worker.RETRY_PAUSES": [0.2, 0.2], "github.writing.SETTLE_SECONDS": 1}


async def until(condition, timeout=45, every=0.02):
    """Wait for the condition to hold, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        await asyncio.sleep(every)
    return value


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def said(channel, author=None):
    """The texts that bots, or one bot, have in a channel."""
    wanted = [message for message in channel.messages if message.author not in ("owner", "stranger")]
    return [message.content for message in wanted if author in (None, message.author)]


@dataclass
class Result:
    code: int
    out: str
    err: str


class Running:
    def __init__(self, process, out, err):
        self.process = process
        self._out, self._err = out, err

    @property
    def err(self):
        return self._err.read_text("utf-8")

    @property
    def out(self):
        return self._out.read_text("utf-8")

    def children(self):
        return [child for child in psutil.Process(self.process.pid).children(recursive=True) if alive(child)]

    def claudes(self):
        """The children that serve turns. Another, such as the login's check, may exit as it is looked at."""
        found = []
        for child in self.children():
            with suppress(psutil.NoSuchProcess):
                if "--print" in child.cmdline():
                    found.append(child)
        return found

    async def result(self):
        code = await asyncio.wait_for(self.process.wait(), 60)
        return Result(code, self.out, self.err)

    async def kill(self):
        self.process.kill()
        await self.process.wait()

    async def stop(self):
        self.process.terminate()
        return await self.result()


class World:
    def __init__(self, folder):
        self.folder = folder.resolve()
        self.home = self.folder / "home"
        self.model, self.discord, self.telegram, self.github = Model(), Discord(), Telegram(), GitHub()
        self.command = LAUNCH
        # No chore falls due unless a test asks for it.
        self.constants = SHORT_WAITS | {"workflows.chores.TIMES": {}}
        self.started = []

    async def __aenter__(self):
        for standin in (self.model, self.discord, self.telegram, self.github):
            await standin.start()
        self.discord.rate_limits = False
        for name in ("user", "bin", "tmp", "home/agents"):
            (self.folder / name).mkdir(parents=True)
        if gh := shutil.which("gh"):
            (self.folder / "bin/gh").symlink_to(gh)
        self.env = {
            "HOME": str(self.folder / "user"),
            "PATH": f"{self.folder}/bin:/usr/bin:/bin",
            "TMPDIR": str(self.folder / "tmp"),
            "LANG": "C.UTF-8",
            "USER": "owner",
            "NB_HOME": str(self.home),
            "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "dummy-api-key",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "STANDIN_DISCORD_API": self.discord.api_url,
            "STANDIN_DISCORD_GATEWAY": self.discord.gateway_url,
            **self.github.env,
        }
        self.config = {}
        self.configure(discord={"owner_ids": [self.discord.owner_id]}, github={"repos": ["owner/notes"]})
        return self

    async def __aexit__(self, *error):
        for running in self.started:
            if running.process.returncode is None:
                with suppress(psutil.NoSuchProcess, ProcessLookupError):
                    children = running.children()
                    await running.kill()
                    for child in children:
                        with suppress(psutil.NoSuchProcess):
                            child.kill()
        for standin in (self.model, self.discord, self.telegram, self.github):
            await standin.stop()

    def configure(self, **settings):
        self.config |= settings
        (self.home / "config.yaml").write_text(yaml.safe_dump(self.config))

    def run_every_second(self, *chores):
        self.constants["workflows.chores.TIMES"] = dict.fromkeys(chores, EVERY_SECOND)

    def files_holding(self, text):
        """Anywhere in the home, or among claude's transcripts."""
        files = [*self.home.rglob("*"), *(self.folder / "user").rglob("*")]
        found = [path for path in files if path.is_file() and text.encode() in path.read_bytes()]
        return sorted(str(path.relative_to(self.folder)).removeprefix("home/") for path in found)

    def use_subscription(self):
        del self.env["ANTHROPIC_API_KEY"]
        self.env["CLAUDE_CODE_OAUTH_TOKEN"] = "dummy-login"

    def add_bots(self, *agents):
        for agent in agents:
            token = self.discord.add_bot(agent).token
            self.env["NB_DISCORD_TOKEN_" + agent.upper().replace("-", "_")] = token

    def add_telegram_bots(self, *agents):
        self.configure(telegram={"owner_ids": [self.telegram.owner_id]})
        self.constants["transports.telegram.bot.API_URL"] = self.telegram.base_url
        self.constants["transports.telegram.bot.FILE_URL"] = self.telegram.base_file_url
        for agent in agents:
            self.env["NB_TELEGRAM_TOKEN_" + agent.upper()] = self.telegram.add_bot(agent).token

    def environment(self):
        return self.env | {"STANDIN_CONSTANTS": json.dumps(self.constants)}

    async def spawn(self, *arguments, stdin=""):
        base = self.folder / f"process-{len(self.started)}"
        files = [base.with_suffix(suffix) for suffix in (".in", ".out", ".err")]
        files[0].write_text(stdin, "utf-8")
        with files[0].open() as source, files[1].open("w") as out, files[2].open("w") as err:
            self.started.append(running := Running(None, *files[1:]))
            running.process = await asyncio.create_subprocess_exec(
                *self.command,
                *arguments,
                env=self.environment(),
                cwd=ROOT if self.command is LAUNCH else self.folder,
                stdin=source,
                stdout=out,
                stderr=err,
            )
        return running

    async def cli(self, *arguments, stdin=""):
        return await (await self.spawn(*arguments, stdin=stdin)).result()

    async def start(self, *agents):
        """Start the daemon, with bots for these agents besides those added before."""
        self.add_bots(*agents)
        bots = [bot for bot in self.discord.bots.values() if bot.content_intent and not bot.revoked]
        connected = len(bots) + sum(not bot.revoked for bot in self.telegram.bots.values())
        daemon = await self.spawn("run")
        await until(lambda: daemon.err.count("bot is connected") >= connected and daemon.err)
        return daemon

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.home / "state.db", isolation_level=None, timeout=10)) as database:
            return database.execute(statement, values).fetchall()

    async def settled(self, jobs):
        """Wait until there have been that many jobs, all have ended, and all that they posted is out."""
        counts = """SELECT (SELECT count(*) FROM jobs), (SELECT count(*) FROM jobs WHERE state != 'done')
                           + (SELECT count(*) FROM outbox WHERE NOT delivered)"""
        await until(lambda: (found := self.sql(counts)[0])[0] >= jobs and not found[1])
        assert self.sql(counts) == [(jobs, 0)]

    async def quiet(self):
        """Wait until nothing is left to run or to post."""
        busy = """SELECT 1 FROM jobs WHERE state != 'done' UNION SELECT 1 FROM outbox WHERE NOT delivered
                  UNION SELECT 1 FROM cards WHERE state = 'approved'"""
        await until(lambda: not self.sql(busy))

    async def tell(self, channel, text, **options):
        """The owner says something, and all that follows from it happens."""
        before = self.sql("SELECT count(*) FROM messages WHERE author = 'owner'")
        message = await self._service(channel).say(channel, text, **options)
        await until(lambda: self.sql("SELECT count(*) FROM messages WHERE author = 'owner'") > before)
        await self.quiet()
        return message

    def _service(self, thing):
        return self.telegram if "telegram" in type(thing).__module__ else self.discord

    async def tap(self, card, label="Approve"):
        tap = await self._service(card).press(card, label)
        await until(lambda: tap.acknowledged is not None)
        await self.quiet()
        return tap

    def cards(self):
        """The cards on Discord that wait for a tap."""
        return [
            each
            for channel in self.discord.channels.values()
            for each in channel.messages
            if "🔐" in each.content and each.buttons
        ]

    async def heard(self, message):
        await until(lambda: self.sql("SELECT 1 FROM messages WHERE id = ?", str(message.id)))

    def logs(self):
        files = [*self.folder.glob("process-*.err"), *self.home.glob("logs/*")]
        return "".join(f"--- {path.name}\n{path.read_text('utf-8')}" for path in sorted(files))
