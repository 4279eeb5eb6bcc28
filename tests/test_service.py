"""`service`, against stand-ins for launchctl and systemctl that really run the job."""

import asyncio
import json
import os
import plistlib
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from neural_bridge import env_file, keychain, tokens
from neural_bridge.errors import Fixable
from neural_bridge.home import Home
from neural_bridge.service import inside
from neural_bridge.service.launchd import Launchd
from neural_bridge.service.systemd import Systemd
from tests.installing import doctor
from tests.standins import ring
from tests.standins.managers import read_unit
from tests.standins.model import actions, say
from tests.world import ROOT, said, until

AWKWARD = 'R&D <50%> "b" \\ $x é'
SECURITY = """#!/bin/sh
cd "$HOME" && echo "$@" >> arguments
[ -e locked ] && exit 36
[ "$1" = -i ] && read -r line && set -- $line
case "$1 $2" in
"add-generic-password -U") echo "$8" > "$4 $6" ;;
"find-generic-password -s") /bin/cat "$3 $5" || exit 44 ;;
*) exit 2 ;;
esac
"""


@pytest.fixture
def alone(tmp_path, monkeypatch):
    """This process, with an environment built from nothing."""
    env = {"HOME": str(tmp_path), "PATH": "/opt/tools/bin::relative:/usr/bin", "LOGNAME": "sam"}
    monkeypatch.setattr(os, "environ", env)
    monkeypatch.setattr(env_file, "loaded", set())
    return env


def test_the_plist_and_the_unit_hold_what_their_managers_need(alone, tmp_path):
    home = Home(tmp_path / AWKWARD)
    plist, unit = plistlib.loads(Launchd(home).render().encode()), read_unit(Systemd(home).render())

    env = plist["EnvironmentVariables"]
    assert plist["ProgramArguments"] == [sys.executable, "-P", "-m", "neural_bridge", "run"]
    assert (env["NB_HOME"], env["USER"], env["HOME"]) == (str(home.root), "sam", str(tmp_path))
    assert env["PATH"] == "/opt/tools/bin:/usr/bin:/opt/homebrew/bin:/usr/local/bin:/bin:/usr/sbin:/sbin"
    assert plist["KeepAlive"] == {"SuccessfulExit": False} and plist["RunAtLoad"]
    assert (plist["ExitTimeOut"], plist["ThrottleInterval"], plist["ProcessType"]) == (30, 30, "Interactive")
    assert plist["StandardErrorPath"] == str(home.logs / "service.log")
    assert Launchd(home).path.stem == plist["Label"] != "dev.neural-bridge.daemon"
    assert Launchd(Home(tmp_path.resolve() / ".neural-bridge")).name == "dev.neural-bridge.daemon"
    assert unit["Environment"]["NB_HOME"] == str(home.root) and unit["Environment"]["PATH"] == env["PATH"]
    assert unit["StandardError"] == f"append:{home.logs}/service.log"
    wanted = {
        "Restart": "on-failure",
        "RestartSec": "30",
        "RestartPreventExitStatus": "78",
        "KillMode": "mixed",
    }
    assert unit.items() >= wanted.items()
    assert "macOS keeps services out" in Launchd(Home(tmp_path / "documents/team")).cautions()[0]
    with pytest.raises(Fixable, match="control character"):
        Systemd(Home(tmp_path / "a\nExecStartPre=b")).render()


def test_secrets_env_is_read_as_people_write_it_and_keeps_their_lines(alone, tmp_path):
    home, awkward = Home(tmp_path), "a'b\"c\\ #d ${HOME}\n\\"
    path = env_file.path(home)
    path.write_bytes(b'\xef\xbb\xbf# Mine\r\nexport ONE = "1 2"  # why\r\n\r\nTWO=old\r\nLOGNAME=x\r\nGONE=3')

    env_file.update(home, {"TWO": awkward, "GONE": ""})
    env_file.load(home)

    assert (alone["ONE"], alone["TWO"], alone["LOGNAME"], alone["USER"]) == ("1 2", awkward, "sam", "sam")
    assert "GONE" not in alone and path.stat().st_mode & 0o777 == 0o600
    assert path.read_text().startswith('# Mine\nexport ONE = "1 2"  # why\n\nLOGNAME=x\n')
    path.write_text("NB_DISCORD_TOKEN_senior-pm=\u201cdummy\u201d\nhttps_proxy=x\n", "utf-8")
    assert env_file.read(home) == {"NB_DISCORD_TOKEN_SENIOR_PM": "dummy", "https_proxy": "x"}
    for bad in ("dummy-bare-secret", "KEY: dummy-bare-secret", "KEY='dummy-bare-secret"):
        path.write_text(f"A=1\n\n{bad}\n")
        with pytest.raises(Fixable, match=r"line 3: write it as NAME=value") as refusal:
            env_file.load(home)
        assert "dummy" not in str(refusal.value)


def test_the_services_stderr_is_rotated_in_place(alone, tmp_path):
    home = Home(tmp_path)
    home.logs.mkdir()
    alone["NB_SERVICE"] = "systemd"
    with inside.errors_log(home).open("a") as stderr:
        print("x" * 1_000_000, file=stderr, flush=True)
        assert inside.begin(home)
        stderr.write("new")
    assert inside.errors_log(home).read_text() == "new"
    assert (home.logs / "service.log.1").stat().st_size == 1_000_001


async def test_a_mac_keeps_tokens_through_security_and_off_its_command_line(alone, tmp_path, monkeypatch):
    (program := tmp_path / "security").write_text(SECURITY)
    program.chmod(0o755)
    monkeypatch.setattr(keychain, "PROGRAM", str(program))
    monkeypatch.setattr(keychain, "NATIVE", True)

    stored = tokens.store_token(Home(tmp_path), "telegram", "luna", "12:dummy-keychain")

    assert await tokens.find_tokens("telegram", ["luna", "loid"]) == ({"luna": stored}, [])
    assert (tmp_path / "neural-bridge-telegram-luna sam").read_text() == "12:dummy-keychain\n"
    assert "dummy" not in (tmp_path / "arguments").read_text() and not env_file.read(Home(tmp_path))
    (tmp_path / "locked").touch()
    assert "Unlock it" in (await tokens.find_tokens("telegram", ["luna"]))[1][0]
    assert "secrets.env" in tokens.store_token(Home(tmp_path), "discord", "luna", "dummy-over-ssh").source
    # A service that starts before any login has its tokens in the file, and leaves the keyring alone.
    alone["NB_SERVICE"] = "systemd"
    assert await tokens.find_tokens("telegram", ["luna"]) == ({}, [])


def test_a_service_whose_loop_is_stuck_is_ended_and_says_where():
    program = """if True:
        import asyncio, time
        from neural_bridge.service import inside
        async def stuck_here():
            pulse = asyncio.create_task(inside.keep_pulse())
            await asyncio.sleep(0)
            time.sleep(30)
        inside.STUCK_SECONDS = 1
        asyncio.run(stuck_here())"""
    ended = subprocess.run(
        [sys.executable, "-c", program], env={"NB_SERVICE": "launchd"}, cwd=ROOT, capture_output=True
    )
    assert ended.returncode == -signal.SIGALRM and b"stuck_here" in ended.stderr


async def test_a_launch_agent_finds_gh_and_the_login_with_nothing_from_a_shell(world, managers, gh):
    homebrew = world.folder / "opt/homebrew/bin"
    homebrew.mkdir(parents=True)
    real = (world.folder / "bin/gh").resolve()
    (world.folder / "bin/gh").unlink()
    for name, rest in (("gh", f'exec {real} "$@"'), ("caffeinate", "")):
        (homebrew / name).write_text(f'#!/bin/sh\necho "$USER $*" >> "$0.used"\n{rest}\n')
        (homebrew / name).chmod(0o755)
    world.env["PATH"] = f"{homebrew}:{world.env['PATH']}"
    world.env |= {"LOGNAME": world.env.pop("USER"), "WORK_CALENDAR": "/nowhere.ics", "UNRELATED": "mine"}
    world.configure(calendar="${WORK_CALENDAR}")
    world.use_subscription()
    world.add_bots("senior-pm")
    managers.busy_bootstraps, general, go = 1, world.discord.general, asyncio.Event()
    world.model.script(
        "senior-pm", "Filing." + actions({"action": "create_issue", "title": "T", "body": "B"})
    )

    installed = await world.cli("service", "install")

    daemon = managers.daemon.process
    assert installed.code == 0 and f"running, as process {daemon.pid}" in installed.out
    assert managers.verbs() == ["enable", "bootstrap", "bootstrap"]
    [plist] = (world.folder / "user/Library/LaunchAgents").iterdir()
    assert "dummy" not in plist.read_text() + installed.out
    kept = env_file.read(Home(world.home))
    assert kept["WORK_CALENDAR"] == "/nowhere.ics" and "UNRELATED" not in kept
    await world.tell(general, "@senior-pm file it")
    assert [issue.title for issue in world.github.issues()] == ["T"]
    assert (homebrew / "gh.used").read_text().startswith("owner api")
    assert world.model.requests[0].headers["Authorization"] == "Bearer dummy-login"
    assert (homebrew / "caffeinate.used").read_text().split() == ["-i", "-w", str(daemon.pid)]
    assert (world.home / "logs/service.log").read_text() == ""
    if sys.platform == "linux":
        assert psutil.Process(daemon.pid).rlimit(psutil.RLIMIT_NOFILE)[0] == 4096

    # The shell has a key and a broken PATH. Neither is what the service has.
    shell = dict(world.env)
    world.env |= {"HONCHO_API_KEY": "dummy-honcho", "PATH": f"{world.folder}/bin"}
    report = await doctor(world)
    assert report["environment"] == "launchd" and f"ok: {homebrew}/gh is logged in" in report["GitHub"]
    assert "ok: launchd runs" in report["Service"] and "lacks, for HONCHO_API_KEY." in report["Service"]
    assert managers.verbs() == ["bootstrap", "kickstart", "bootout"] and len(managers.jobs) == 1
    world.env = shell

    # Installing again waits for the old daemon, which finishes its turn.
    world.model.script("senior-pm", say("Nearly", go, " done."))
    await world.discord.say(general, "@senior-pm more")
    await until(lambda: len(world.model.requests) == 2)
    again = await world.spawn("service", "install")
    await until(lambda: "Stopping" in (world.home / "logs/daemon.log").read_text())
    assert managers.verbs() == ["bootout"]
    go.set()
    assert (await again.result()).code == 0 and daemon.returncode == 0
    assert managers.verbs() == ["enable", "bootstrap"] and said(general)[-1] == "Nearly done."

    await world.discord.revoke("senior-pm")
    refused = await world.cli("service", "restart")
    assert refused.code == 78 and "Discord refused the token of senior-pm" in refused.err
    assert "secrets.env" in refused.err and managers.calls[-1][1:3] == ["kickstart", "-k"]

    for words in ("stopped and removed", "not installed"):
        assert words in (await world.cli("service", "uninstall")).out
    assert not plist.exists() and not managers.jobs and (world.home / "state.db").exists()


async def test_a_systemd_unit_is_installed_checked_and_removed(world, managers):
    world.configure(github={})
    managers.may_linger = False
    by_hand = await world.spawn("run")
    await until(lambda: "only the terminal" in by_hand.err)
    refused = await world.cli("service", "install", "--kind", "systemd")
    assert refused.code == 78 and f"process {by_hand.process.pid}" in refused.err and not managers.verbs()
    await by_hand.stop()
    token, keyring = world.discord.add_bot("luna").token, world.folder / "user" / ring.FILE
    keyring.write_text(json.dumps({"neural-bridge-discord-bot-luna owner": token}))
    world.env["PYTHON_KEYRING_BACKEND"] = "tests.standins.ring.Ring"

    installed = await world.cli("service", "install", "--kind", "systemd")

    [unit] = Path(world.env["HOME"], ".config/systemd/user").iterdir()
    assert installed.code == 0 and "sudo loginctl enable-linger" in installed.out
    assert managers.verbs() == ["daemon-reload", "enable", "enable-linger"] and managers.enabled == {
        unit.name
    }
    assert (await world.cli("service", "print")).out == unit.read_text()
    # As after a reboot, when nobody has logged in to unlock it.
    keyring.unlink()
    report = await doctor(world)
    assert "fail" not in report["Discord luna"] and token not in unit.read_text()
    assert report["environment"] == "systemd" and "key in ANTHROPIC_API_KEY pays" in report["Claude"]
    assert managers.verbs() == ["start", "stop"] and list(unit.parent.iterdir()) == [unit]

    # The daemon would leave this section out, and so have no bot.
    (world.home / "config.yaml").write_text("discord: {owner_id: 1}")
    assert "line 1" in (await world.cli("service", "restart")).err and managers.daemon.running
    assert "is stopped" in (await world.cli("service", "stop")).out
    assert managers.verbs() == ["stop"] and managers.enabled and not managers.jobs
    assert (await world.cli("service", "uninstall")).code == 0
    assert managers.verbs() == ["disable", "daemon-reload"]
    assert not (unit.exists() or managers.enabled or managers.jobs)
