"""Runs the kinds of capability that need no daemon. A parameter is never code, a host or an option."""

import ipaddress
import json
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from neural_bridge.children import environment
from neural_bridge.errors import Fixable
from neural_bridge.markdown import as_id, literal
from neural_bridge.mesh import sandbox
from neural_bridge.mesh.models import UniversalCapability
from neural_bridge.store.mesh_file import Approval
from neural_bridge.web import checked_connector

DAEMONS_KINDS = ("memory", "chat")
MAX_PARAMETER_BYTES = 64_000
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_REQUEST = re.compile(
    r"(?:(GET|POST|PUT|PATCH|DELETE) +)?(https?://([a-z0-9._-]+|\[[0-9a-f:.]+\])(?::\d{1,5})?)([/?][^\s#]*)?",
    re.IGNORECASE | re.ASCII,
)
_READING = ("get-memory", "scan-keys", "draw-memory-graph")
# Others, such as --md-file, write files.
_READING_OPTIONS = ("--key", "--md", "--mkey", "--jkey", "--json", "--pattern")


def checked(capability: UniversalCapability, parameters: Mapping[str, Any]) -> dict[str, str]:
    """Each parameter as text, in the capability's order."""
    if not capability.kind:
        raise Fixable(f"{literal(capability.id)} has no implementation. Register it with one.")
    if set(parameters) != set(capability.parameters):
        wanted = literal(", ".join(capability.parameters)) or "none"
        given = literal(", ".join(map(str, parameters))) or "none"
        raise Fixable(f"The parameters of {literal(capability.id)} are: {wanted}. Given: {given}.")
    try:
        texts = {
            name: value if isinstance(value := parameters[name], str) else json.dumps(value)
            for name in capability.parameters
        }
        data = "".join(texts.values()).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise Fixable(f"A parameter must be text or JSON: {error}.") from error
    if len(data) > MAX_PARAMETER_BYTES or b"\0" in data:
        raise Fixable(f"Parameters take at most {MAX_PARAMETER_BYTES:,} bytes of text, without NUL.")
    return texts


def _filled(template: str, texts: Mapping[str, str], encode: Callable[[str], str] = str) -> str:
    return _PLACEHOLDER.sub(
        lambda found: encode(texts[found[1]]) if found[1] in texts else found[0], template
    )


def _unplaced(template: str, texts: Mapping[str, str]) -> dict[str, str]:
    return {name: text for name, text in texts.items() if f"{{{name}}}" not in template}


def memory_query(code: str, texts: Mapping[str, str]) -> str:
    return " ".join([_filled(code, texts), *_unplaced(code, texts).values()])


def chat_turn(code: str, texts: Mapping[str, str]) -> tuple[str, str]:
    """The agent and its request, from `agent: words`."""
    agent, _, words = code.partition(":")
    rest = (f"{name}: {text}" for name, text in _unplaced(words, texts).items())
    return as_id(agent), "\n".join([_filled(words, texts), *rest]).strip()


async def execute(
    capability: UniversalCapability,
    parameters: Mapping[str, Any],
    approval: Approval,
    home: Path,
    timeout: float,
) -> str:
    code, texts = capability.code, checked(capability, parameters)
    if capability.kind == "bash":
        return await sandbox.run_script(code, texts, home, network=approval.network, timeout=timeout)
    if capability.kind == "api":
        return await _request(code, parameters, texts, approval, timeout)
    return await _tushell(code, texts, approval, timeout)


async def _request(
    code: str, parameters: Mapping[str, Any], texts: Mapping[str, str], approval: Approval, timeout: float
) -> str:
    import aiohttp
    import yarl

    if not (parts := _REQUEST.fullmatch(code.strip())):
        raise Fixable("`api` must be a method, if not GET, and an http or https URL with a fixed host.")
    method, origin, host, template = (parts[1] or "GET").upper(), parts[2], parts[3].lower(), parts[4] or "/"
    target = quote(_filled(template, texts, lambda text: quote(text, safe="")), safe="%/?&=:@+,;$!*'()[]")
    if {".", ".."} & set(target.partition("?")[0].split("/")):
        raise Fixable("A part of the URL's path may not be `.` or `..`.")
    rest, body = _unplaced(template, texts), None
    if method not in ("GET", "DELETE"):
        body = {name: parameters[name] for name in rest}
    elif rest:
        target += ("&" if "?" in target else "?") + urlencode(rest, quote_via=quote)
    connector = None
    if not (approval.network or _plainly_local(host)):
        try:
            connector = await checked_connector(origin, ())
        except Fixable as error:
            if error.__cause__:
                # The name did not resolve, which no wider approval would mend.
                raise
            raise Fixable(
                f"{host} is not on the public internet. To allow that, approve it with --network."
            ) from error
    try:
        async with (
            aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(timeout)) as session,
            session.request(
                method, yarl.URL(origin + target, encoded=True), json=body, allow_redirects=False
            ) as response,
        ):
            data = b""
            while chunk := await response.content.readany():
                if len(data := data + chunk) > sandbox.MAX_OUTPUT_BYTES:
                    raise Fixable(sandbox.TOO_MUCH)
            text = data.decode(response.charset or "utf-8", errors="replace")
    except TimeoutError as error:
        raise Fixable(f"{host} did not answer within {timeout:g} seconds: outcome unknown.") from error
    except (aiohttp.ClientError, LookupError, ValueError) as error:
        raise Fixable(f"The request to {host} failed: {literal(str(error))}") from error
    if 300 <= response.status < 400:
        raise Fixable(f"{host} redirects, and only the approved URL is asked. Register the final one.")
    if response.status >= 400:
        raise Fixable(f"{host} answered {response.status}: {literal(text)}")
    return text


def _plainly_local(host: str) -> bool:
    """Whether the owner, in approving it, could see that it is this machine or this network."""
    try:
        return not ipaddress.ip_address(host.strip("[]")).is_link_local
    except ValueError:
        return host == "localhost"


async def _tushell(code: str, texts: Mapping[str, str], approval: Approval, timeout: float) -> str:
    try:
        words = shlex.split(code)
    except ValueError as error:
        raise Fixable(f"Its tushell command cannot be read: {error}.") from error
    subcommand, *words = (words[1:] if words[:1] == ["tushell"] else words) or [""]
    options = {word.partition("=")[0] for word in words if word.startswith("-")}
    if not approval.writes and not (subcommand in _READING and options <= set(_READING_OPTIONS)):
        raise Fixable(f"{literal(code)} may do more than read. To allow that, approve it with --writes.")
    arguments = [_filled(word, texts) for word in words]
    if any(
        new.startswith("-") and not old.startswith("-") for old, new in zip(words, arguments, strict=True)
    ):
        raise Fixable("A parameter for tushell may not start with `-`.")
    if not (program := shutil.which("tushell")):
        raise Fixable("tushell is not installed here. Install it, or run this on the hub that offers it.")
    with tempfile.TemporaryDirectory() as scratch:
        argv = [program, subcommand, *arguments]
        return sandbox.succeeded(*await sandbox.run_limited(argv, environment("EH_"), scratch, timeout))
