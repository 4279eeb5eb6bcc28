"""launchctl, systemctl and loginctl. Each is a script on PATH that hands its words to this loopback server.

A job really runs, with no more than its definition and its manager would give it.
"""

import asyncio
import json
import os
import plistlib
import shlex
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[2]
BARE_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"
CLIENT = """#!{python} -IS
import json, socket, sys
with socket.create_connection(("127.0.0.1", {port})) as server:
    server.sendall(json.dumps([{name!r}, *sys.argv[1:]]).encode() + b"\\n")
    code, text = json.loads(server.makefile().readline())
print(text, file=sys.stderr if code and {name!r} == "launchctl" or code == 1 else sys.stdout)
sys.exit(code)
"""


@dataclass
class Job:
    argv: list
    env: dict
    cwd: str
    out: str | None
    errors: str | None
    descriptors: int
    process: asyncio.subprocess.Process | None = None
    leaving: asyncio.Task | None = None

    @property
    def running(self):
        return bool(self.process) and self.process.returncode is None


def read_unit(text):
    """The [Service] settings, as systemd reads them. The last of a name counts, and Environment adds up."""
    settings, env, section = {}, {}, None
    for line in text.splitlines():
        if line.startswith("["):
            section = line
        elif section == "[Service]" and line and not line.startswith("#"):
            name, _, value = line.partition("=")
            assert "%" not in value.replace("%%", ""), f"{line} holds a specifier"
            settings[name] = value = value.replace("%%", "%")
            if name == "Environment":
                env.update(word.split("=", 1) for word in shlex.split(value))
    return settings | {"Environment": env}


class Managers:
    def __init__(self, world):
        self.world = world
        self.calls = []
        self.jobs = {}
        self.enabled = set()
        self.disabled = set()
        self.busy_bootstraps = 0
        self.lingers, self.may_linger = False, True
        self._units = {}
        self._processes = []

    async def start(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        port = self._server.sockets[0].getsockname()[1]
        for name in ("launchctl", "systemctl", "loginctl"):
            program = self.world.folder / "bin" / name
            program.write_text(CLIENT.format(python=sys.executable, port=port, name=name))
            program.chmod(0o755)

    async def stop(self):
        self._server.close()
        for process in self._processes:
            if process.returncode is None:
                with suppress(psutil.NoSuchProcess):
                    for each in [*psutil.Process(process.pid).children(recursive=True), process]:
                        each.kill()
                await process.wait()

    def verbs(self):
        """What has changed anything since this was last asked."""
        calls, self.calls = self.calls, []
        words = [[word for word in call[1:] if not word.startswith("--")] for call in calls]
        return [verb for verb, *_ in words if verb not in ("print", "is-active", "show-user")]

    @property
    def daemon(self):
        [job] = [job for job in self.jobs.values() if job.argv[-1] == "run"]
        return job

    async def _serve(self, reader, writer):
        name, *words = call = json.loads(await reader.readline())
        self.calls.append(call)
        answer = await getattr(self, f"_{name}")(*words)
        writer.write(json.dumps(answer or (0, "")).encode() + b"\n")
        writer.close()

    async def _launchctl(self, verb, *words):
        domain = f"gui/{os.getuid()}"
        if verb == "bootstrap":
            assert words[0] == domain
            return await self._bootstrap(Path(words[1]))
        assert words[-1].startswith(f"{domain}/")
        label = words[-1].rpartition("/")[2]
        if verb == "enable":
            return self.disabled.discard(label)
        if not (job := self.jobs.get(label)):
            return 113, f'Could not find service "{label}" in domain for user'
        if verb == "bootout":
            job.leaving = asyncio.create_task(self._leave(label))
            return (36, "Boot-out failed: 36: Operation now in progress") if job.running else None
        if verb == "kickstart":
            if "-k" in words:
                await self._end(job)
            await self._spawn(job)
            return 0, str(job.process.pid) * ("-p" in words)
        assert verb == "print"
        return None

    async def _bootstrap(self, path):
        plist = plistlib.loads(path.read_bytes())
        label, self.busy_bootstraps = plist["Label"], self.busy_bootstraps - 1
        if label in self.jobs or label in self.disabled or self.busy_bootstraps >= 0:
            return 5, "Bootstrap failed: 5: Input/output error"
        if path.stat().st_mode & 0o022:
            return 122, "Bootstrap failed: 122: Path had bad ownership/permissions"
        job = self.jobs[label] = Job(
            plist["ProgramArguments"],
            plist.get("EnvironmentVariables", {}),
            plist.get("WorkingDirectory", "/"),
            plist.get("StandardOutPath"),
            plist.get("StandardErrorPath"),
            plist.get("SoftResourceLimits", {}).get("NumberOfFiles", 256),
        )
        if plist.get("RunAtLoad") or plist.get("KeepAlive"):
            await self._spawn(job)
        return None

    async def _leave(self, label):
        await self._end(self.jobs[label])
        del self.jobs[label]

    async def _systemctl(self, scope, verb, *words):
        assert scope == "--user"
        if verb == "daemon-reload":
            return self._units.clear()
        name = words[-1]
        job, path = self.jobs.get(name), Path(self.world.env["HOME"], ".config/systemd/user", name)
        if verb == "is-active":
            return (0, "active") if job and job.running else (3, "inactive")
        if not path.exists():
            return 1, f"Unit {name} not found."
        if verb in ("enable", "disable"):
            (self.enabled.add if verb == "enable" else self.enabled.discard)(name)
        if job and verb in ("stop", "restart"):
            await self._leave(name)
        if verb in ("start", "restart") or "--now" in words:
            unit = self._units.setdefault(name, read_unit(path.read_text()))
            out, errors = (unit.get(f"Standard{s}", "").removeprefix("append:") for s in ("Output", "Error"))
            argv, limit = shlex.split(unit["ExecStart"].lstrip("-")), int(unit.get("LimitNOFILE", 1024))
            job = Job(argv, unit["Environment"], self.world.env["HOME"], out, errors, limit)
            await self._spawn(job := self.jobs.setdefault(name, job))
            if unit.get("Type") == "oneshot":
                await job.process.wait()
        return None

    async def _loginctl(self, *words):
        if "enable-linger" in words:
            self.lingers = self.may_linger
            return None if self.lingers else (1, "Could not enable linger: Access denied")
        return 0, f"Linger={'yes' if self.lingers else 'no'}"

    async def _spawn(self, job):
        if job.running:
            return
        # All that is added is what aims the product at the other stand-ins.
        aim = {name: value for name, value in self.world.environment().items() if name.startswith("STANDIN_")}
        env = {"PATH": BARE_PATH, "HOME": self.world.env["HOME"], "PYTHONPATH": str(ROOT), **aim, **job.env}
        argv = ["tests.standins.launch" if word == "neural_bridge" else word for word in job.argv]
        limited = f'ulimit -Sn {job.descriptors}; exec "$@"'
        with ExitStack() as files:
            out, errors = (
                files.enter_context(Path(p or os.devnull).open("a")) for p in (job.out, job.errors)
            )
            job.process = await asyncio.create_subprocess_exec(
                *("/bin/sh", "-c", limited, "job", *argv),
                env=env,
                cwd=job.cwd,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=out,
                stderr=errors,
            )
        self._processes.append(job.process)

    async def _end(self, job):
        if job.running:
            job.process.terminate()
            await job.process.wait()
