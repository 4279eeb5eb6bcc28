"""Where a script runs: bubblewrap on Linux, sandbox-exec on macOS, and nowhere else."""

import asyncio
import os
import re
import shutil
import signal
import sys
import tempfile
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from neural_bridge.errors import Fixable
from neural_bridge.markdown import literal

MAX_OUTPUT_BYTES = 100_000
TOO_MUCH = f"It gave more than {MAX_OUTPUT_BYTES:,} bytes of output, so it was stopped."
_TMP_BYTES = 256 << 20
_PATH = "/usr/local/bin:/usr/bin:/bin"
# A name with no small letter could be one that the shell or the loader obeys, such as PATH or BASH_ENV.
_VARIABLE = re.compile(r"(?=.*[a-z])[A-Za-z_]\w*", re.ASCII)
# It speaks first, so that a sandbox which failed to start is not taken for a script which failed.
_STARTED = "started\n"
_LAUNCH = 'ulimit -c 0; ulimit -d 2097152; ulimit -u 1024; echo started; exec /bin/bash -c "$@" 2>&3 3>&-'
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
_NETWORK = ("/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/ssl/certs", "/etc/pki/tls/certs")
_PROFILE = """
(version 1)
(deny default)
(allow process-fork process-exec sysctl-read file-read-metadata)
(allow signal (target same-sandbox))
(allow file-read* (literal "/") (subpath "/bin") (subpath "/sbin") (subpath "/usr")
    (subpath "/System/Library") (subpath "/System/Volumes/Preboot/Cryptexes")
    (subpath "/private/var/db/dyld") (subpath "/private/var/select")
    (literal "/dev/urandom") (literal "/dev/random") (literal "/dev/zero"))
(allow file-read* file-write* (subpath (param "SCRATCH")) (literal "/dev/null") (subpath "/dev/fd"))
(deny file-read* (subpath (param "HOME")) (subpath (param "NB_HOME")))
"""
_PROFILE_NETWORK = """
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow system-socket)
(allow file-read* (subpath "/private/etc/ssl") (literal "/private/etc/hosts"))
"""


def _bubblewrap(home: Path, network: bool) -> list[str]:
    if not (program := shutil.which("bwrap")):
        raise Fixable("A script runs only in a sandbox, and there is none here. Install bubblewrap.")
    argv = [
        program,
        "--unshare-all",
        "--unshare-user",
        "--disable-userns",
        "--uid",
        "65534",
        "--gid",
        "65534",
    ]
    argv += ["--cap-drop", "ALL", "--die-with-parent", "--new-session", "--hostname", "sandbox"]
    argv += ["--share-net"] * network
    for path in (*_SYSTEM, *_NETWORK * network):
        argv += ["--ro-bind-try", path, path]
    for private in (Path.home().resolve(), home):
        if private.is_relative_to("/usr") and private.is_dir():
            argv += ["--tmpfs", str(private), "--remount-ro", str(private)]
    argv += ["--proc", "/proc", "--dev", "/dev", "--size", str(_TMP_BYTES), "--tmpfs", "/tmp"]
    return [*argv, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/tmp"]


def _sandbox_exec(home: Path, network: bool, scratch: str) -> list[str]:
    places = {"SCRATCH": Path(scratch).resolve(), "HOME": Path.home().resolve(), "NB_HOME": home}
    definitions = [word for name, path in places.items() for word in ("-D", f"{name}={path}")]
    return ["/usr/bin/sandbox-exec", "-p", _PROFILE + _PROFILE_NETWORK * network, *definitions]


async def run_script(
    script: str, parameters: Mapping[str, str], home: Path, *, network: bool, timeout: float
) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        if sys.platform == "darwin":
            sandbox, tmp = _sandbox_exec(home, network, scratch), scratch
        else:
            sandbox, tmp = _bubblewrap(home, network), "/tmp"
        env = {name: value for name, value in parameters.items() if _VARIABLE.fullmatch(name)}
        env |= {"PATH": _PATH, "HOME": tmp, "TMPDIR": tmp, "LANG": "C.UTF-8"}
        # Saved on Windows, it would fail on every line.
        script = script.removeprefix("\ufeff").replace("\r\n", "\n")
        # macOS refuses some of the limits, and should not say so in the script's name.
        launch = f"exec 3>&2 2>/dev/null; {_LAUNCH}"
        argv = [*sandbox, "/bin/bash", "-c", launch, "launch", script, "capability", *parameters.values()]
        code, output, errors = await run_limited(argv, env, scratch, timeout)
    if not output.startswith(_STARTED):
        raise Fixable(
            f"A script runs only in a sandbox, and this machine's does not work: {literal(errors)} "
            "On Linux it needs bubblewrap 0.8 or newer, and user namespaces."
        )
    return succeeded(code, output.removeprefix(_STARTED), errors)


def succeeded(code: int, output: str, errors: str) -> str:
    if code:
        raise Fixable(f"It exited with {code}: {literal((errors or output)[-500:], 500) or 'no message.'}")
    return output


async def run_limited(
    argv: Sequence[str], env: Mapping[str, str], cwd: str, timeout: float
) -> tuple[int, str, str]:
    """A command's exit code, output and errors. Nothing that it started outlives it."""
    try:
        process = await asyncio.create_subprocess_exec(
            *argv, env=env, cwd=cwd, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, start_new_session=True
        )
    except (OSError, ValueError) as error:
        raise Fixable(f"{Path(argv[0]).name} cannot be started: {error}.") from error

    def kill() -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)

    async def read(stream: asyncio.StreamReader | None) -> bytes:
        data = b""
        while stream and (chunk := await stream.read(1 << 16)):
            if len(data) > MAX_OUTPUT_BYTES or len(data := data + chunk) > MAX_OUTPUT_BYTES:
                kill()
        return data

    reading = asyncio.gather(read(process.stdout), read(process.stderr), process.wait())
    try:
        in_time, _ = await asyncio.wait([reading], timeout=timeout)
    finally:
        kill()
        await asyncio.wait([reading], timeout=2)
    if not in_time:
        raise Fixable(f"It ran for more than {timeout:g} seconds, so it was stopped.")
    output, errors, code = reading.result()
    if max(len(output), len(errors)) > MAX_OUTPUT_BYTES:
        raise Fixable(TOO_MUCH)
    return code, output.decode(errors="replace"), errors.decode(errors="replace")
