"""Checks of what the agents work with: GitHub, Redis, MCP servers, calendars and Honcho."""

import shutil
from functools import partial

from neural_bridge import agenda, servers
from neural_bridge.doctor.findings import Check, Findings, Patient, State
from neural_bridge.errors import Fixable
from neural_bridge.github import access
from neural_bridge.github.client import Client
from neural_bridge.markdown import literal
from neural_bridge.memory import honcho
from neural_bridge.mesh.access import Mesh
from neural_bridge.mesh.keys import redis_url
from neural_bridge.servers.entry import Entry
from neural_bridge.servers.server import Server


def checks(patient: Patient) -> dict[str, Check]:
    entries, problems = servers.entries(patient.config, patient.roster)
    # Making the lookup teaches the redaction the calendars' addresses.
    agenda.lookup(patient.settings, patient.children)
    return {
        "GitHub": partial(_github, patient),
        "Redis": partial(_redis, patient),
        "MCP servers": partial(_entries, problems, bool(entries)),
        **{f"MCP {name}": partial(_server, patient, name, entry) for name, entry in entries.items()},
        **{
            f"Calendar {number}": partial(_calendar, patient, source)
            for number, source in enumerate(patient.settings.calendar, 1)
        },
        "Honcho": partial(_honcho, patient),
    }


async def _github(patient: Patient) -> Findings:
    wanted = patient.settings.github
    if not wanted.repos:
        yield State.OFF, "No repository. `neural-bridge setup` adds one."
        return
    client = Client(wanted.repos, None, patient.children)
    scopes = await client.scopes()
    yield State.OK, f"{shutil.which('gh')} is logged in as {literal(await client.login() or 'an app')}."
    if scopes is None:
        if wanted.project:
            yield State.WARN, "A fine-grained token cannot reach a user's project. Use `gh auth login`."
    else:
        needed = ["repo"] * (not scopes & {"repo", "public_repo"}) + ["project"] * bool(wanted.project)
        for scope in needed:
            if scope not in scopes:
                yield State.FAIL, f"Its login lacks the scope `{scope}`. Run `gh auth refresh -s {scope}`."
    for repo in wanted.repos:
        try:
            await access.check(client, repo)
            yield State.OK, f"It can write to {repo}."
        except Fixable as problem:
            yield State.FAIL, str(problem)


async def _redis(patient: Patient) -> Findings:
    if not redis_url():
        yield State.OFF, "REDIS_URL is not set, so the mesh stays within this home."
        return
    mesh = Mesh(patient.home)
    try:
        bridge = await mesh.bridge()
        await bridge.bus.ping()
        bridge.need_key()
        others = [hub.id for hub in await bridge.list_hubs() if hub.id != bridge.instance]
    finally:
        await mesh.close()
    yield State.OK, f"{bridge.bus.name} answers. Other hubs: {literal(', '.join(others)) or 'none'}."


async def _entries(problems: list[str], any_sound: bool) -> Findings:
    for problem in problems:
        yield State.FAIL, problem
    if not (problems or any_sound):
        yield State.OFF, "None is in config.yaml."


async def _server(patient: Patient, name: str, entry: Entry) -> Findings:
    if entry.connector:
        yield State.WARN, "Only an agent's turn can try a connector. Ask for something, then see `/status`."
        return
    advice: list[str] = []
    folder = patient.home.run / "mcp" / name
    server = Server(name, entry, patient.children, patient.store.marks, folder, advice.append)
    try:
        await server.prepare()
    finally:
        await server.close()
    if server.problem:
        yield State.FAIL, f"{server.problem} Check its entry in config.yaml."
    elif any(advice):
        yield State.WARN, " ".join(advice)
    else:
        yield State.OK, f"It starts, and agents get {len(server.lookups)} of its tools."


async def _calendar(patient: Patient, source: str) -> Findings:
    await agenda.for_days(patient.settings.model_copy(update={"calendar": (source,)}), patient.children)
    yield State.OK, "It can be read."


async def _honcho(patient: Patient) -> Findings:
    if patient.settings.honcho.url:
        try:
            facts = await honcho.card(patient.settings.honcho)
        except Fixable as problem:
            raise Fixable(f"{problem} Check `honcho.url` and HONCHO_API_KEY.") from problem
        yield State.OK, f"It answers. Facts on your card: {len(facts)}."
