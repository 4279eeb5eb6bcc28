"""The manual, checked against the code."""

import ast
import json
import pkgutil
import re
import shlex
import tomllib

import pytest
import typer.main
import yaml
from pydantic import BaseModel

from neural_bridge import actions, telemetry, tokens
from neural_bridge.actions.pulls import OpenPullRequest
from neural_bridge.agents import LOOKUPS, Roster
from neural_bridge.cli import app
from neural_bridge.config import Config, Settings
from neural_bridge.workflows import COMMANDS, MENU
from tests.standins.model import actions as block
from tests.test_terminal import terminal  # noqa: F401
from tests.world import AGENTS, ROOT

PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
MANUAL = "\n".join(PAGES.values())
COMMAND = typer.main.get_command(app)


def page(name):
    return PAGES[ROOT / "docs" / f"{name}.md"]


def examples(kind):
    found = (
        re.findall(rf"^ *```{kind}\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE) for text in PAGES.values()
    )
    return [example for each in found for example in each]


def leaves(command, *words):
    if not hasattr(command, "commands"):
        yield words, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from leaves(inner, *words, name)


def flags(command):
    return {
        flag for each in command.params for flag in (*each.opts, *each.secondary_opts) if flag[:2] == "--"
    }


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    for path, text in PAGES.items():
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            headings = re.findall(
                r"^#+ (.*)", (path.parent / name if name else path).read_text(), re.MULTILINE
            )
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert not anchor or anchor in anchors, f"{path.name}: {name}#{anchor}"
    assert [
        path.name for path in list(PAGES)[1:] if f"(docs/{path.name})" not in PAGES[ROOT / "README.md"]
    ] == []


def test_every_command_and_flag_is_described():
    for words, command in leaves(COMMAND):
        assert re.search(rf"`(neural-bridge )?{words[0]}\b", page("usage")), words
        assert re.search(rf"[` |]{words[-1]}\b", MANUAL), words
        spellings = ([*each.opts, *each.secondary_opts] for each in command.params if each.opts[0][0] == "-")
        assert [each for each in spellings if not any(flag in MANUAL for flag in each)] == []
    assert [name for name in MENU if f"`/{name}" not in page("usage")] == []
    assert [name for name in actions.ACTIONS if f"`{name}`" not in page("usage")] == []
    assert [name for name in (*LOOKUPS, *AGENTS) if f"`{name}`" not in page("agents")] == []


def test_every_command_line_in_it_exists():
    lines = re.findall(
        r"(?:^|[`|] ?)(?:neural-bridge|\./scripts/start) ([a-z][^`#\n]*)", MANUAL, re.MULTILINE
    )
    assert len(lines) > 20
    for line in lines:
        words, command = shlex.split(re.sub(r"[\[\]]", "", line)), COMMAND
        while words and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        assert {word for word in words if word.startswith("--")} <= flags(command), line
    typed = set(re.findall(r"`/([a-z-]+)[` ]", MANUAL))
    # The terminal's own, BotFather's, Claude Code's and a folder.
    assert typed - set(COMMANDS) <= {"attach", "quit", "newbot", "setprivacy", "mcp", "clear", "tmp"}


def test_the_config_reference_has_every_key_with_its_default():
    rows = {}
    for keys, defaults in re.findall(
        r"^\| (`[a-z].*?) \|(.*?)\|", page("config").split("\n## ")[1], re.MULTILINE
    ):
        rows |= dict.fromkeys(re.findall("`(.*?)`", keys), defaults)
    expected = {}
    for name, value in Settings():
        expected |= (
            {f"{name}.{key}": inner for key, inner in value}
            if isinstance(value, BaseModel)
            else {name: value}
        )
    assert sorted(rows) == sorted(expected)
    for key, default in expected.items():
        if isinstance(default, bool | int | float | str) and default != "":
            assert json.dumps(default).strip('"').removesuffix(".0") in rows[key], key


def table(text, title):
    """The cells of each row, in the section with that title."""
    section = text.partition(f"\n## {title}\n")[2].partition("\n## ")[0]
    return [row.split(" | ") for row in re.findall(r"^\| (.*) \|$", section, re.MULTILINE)[1:]]


LIMITS = {
    "A message": "core.routing.MAX_MESSAGE",
    "Unfinished jobs": "core.routing.MAX_OPEN_JOBS",
    "Reminders and scheduled tasks": "actions.schedule.MAX_SCHEDULES",
    "Actions in a reply": "actions.MAX_ACTIONS",
    "What an agent is shown of the channel in one turn": "core.prompt._UNSEEN_CHARACTERS",
    "A fresh transcript's summary": "core.prompt._SUMMARY_CHARACTERS",
    "A transcript": "core.turn.MAX_TRANSCRIPT_TOKENS",
    "An issue's or a comment's body": "github.writing.MAX_BODY",
    "A charter or `config.yaml`": "schema.MAX_FILE_BYTES",
    "A file in": "documents.limits.MAX_BYTES documents.limits.MAX_SECONDS",
    "Its text": "documents.limits.MAX_CHARACTERS",
    "A PDF": "documents.limits.MAX_PAGES",
    "An image": "documents.limits.MAX_PIXELS",
    "An Office file, unpacked": "documents.limits.MAX_UNPACKED_BYTES",
    "Audio": "speech.audio._MAX_MINUTES",
    "A file out": "actions.attach.MAX_BYTES",
    "A file in a pull request": "github.trees._MAX_BYTES",
    "A calendar": "agenda.MAX_BYTES",
    "An MCP tool's result": "servers.server._MAX_CHARACTERS",
    "An agent's notes, the owner card and the wiki's index, in a prompt": "memory.standing.MAX_CHARACTERS",
    "A line of an agent's notes": "memory.notes.LONGEST_LINE",
    "A concept's article": "memory.gate.LONGEST_ARTICLE",
    "A note in your folders": "memory.recall.sources.LARGEST_PAGE",
    "A mesh message": "mesh.wire.MAX_BYTES",
    "A capability's parameters": "mesh.executors.MAX_PARAMETER_BYTES",
    "Held tool calls on one card": "core.watch._MAX_HELD",
    "Kept `claude` processes": "engine.pool._MAX_KEPT",
}
UNITS = {"MB": 10**6, "megapixels": 10**6, "MiB": 2**20}


def test_each_limit_is_the_one_in_the_code():
    stated = {
        what: [
            int(n.replace(",", "")) * UNITS.get(unit, 1)
            for n, unit in re.findall(r"(\d[\d,]*) ?(\w*)", limit)
        ]
        for what, limit, _ in table(page("operations"), "Limits")
    }
    real = {
        what: [pkgutil.resolve_name(f"neural_bridge.{name}") for name in names.split()]
        for what, names in LIMITS.items()
    }
    real["A file in a pull request"] += [
        OpenPullRequest.model_json_schema()["properties"]["files"]["maxItems"]
    ]

    assert stated == real


def variables_read():
    """Each name that the source looks up in the environment, and each prefix that it passes to a child."""
    for path in (ROOT / "neural_bridge").rglob("*.py"):
        text = path.read_text()
        yield from re.findall(r'(?:environ\.get|getenv)\("(\w+)"', text)
        for given in re.findall(r'(?:\benvironment|_PASSED_ON = )\((".*?)\)', text):
            yield from ast.literal_eval(f"[{given}]")
    yield from (telemetry.VARIABLE, tokens.variable("discord", ""), tokens.variable("telegram", ""))


def test_the_environment_table_has_each_variable_that_is_read_and_no_other():
    cells = " ".join(" ".join(row) for row in table(page("config"), "Environment"))
    stated = set(re.findall(r"`([A-Z][A-Z_]+)(?:\*|<ID>)?`", cells))
    # The system's own, and the one by which the service tells the daemon what started it.
    unlisted = {"HOME", "USER", "SUDO_USER", "NB_SERVICE"}

    assert stated == set(variables_read()) - unlisted


def test_the_table_of_layers_is_the_one_that_is_enforced():
    contract = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"][0]
    rows = re.findall(r"^\| (`.*?) \|", page("architecture").split("\n## ")[2], re.MULTILINE)

    assert [re.findall(r"\w+", row) for row in rows] == [
        re.findall(r"\w+", row) for row in contract["layers"]
    ]


@pytest.mark.parametrize("example", examples("yaml"), ids=lambda text: text.split(":")[0])
def test_each_example_of_config_loads(example, tmp_path):
    data = yaml.safe_load(example)
    if "folders" in data:
        example = yaml.safe_dump({"memory": data})
    (path := tmp_path / "config.yaml").write_text(example)

    config = Config.load(path)

    assert (config.problems, Roster(tmp_path, config, actions=actions.ACTIONS).problems()) == ({}, [])


async def test_the_example_charter_and_program_work(world):
    [charter] = examples("markdown")
    (world.home / "agents/chef.md").write_text(charter)
    assert (await world.cli("ask", "chef", "hi")).out == "chef here.\n"

    [program] = examples("python")
    world.command = [world.command[0], "-c", program]
    assert (await world.cli()).out.split() == ["3", "A", "quiet", "week."]


async def test_the_readmes_capture_is_what_the_terminal_shows(world, gh, terminal):  # noqa: F811
    capture = examples("text")[0]
    issue = {"action": "create_issue", "title": "Add a --dry-run flag", "body": "For the cleanup script."}
    handoff = {"action": "handoff", "to": "content", "task": "Announce the flag."}
    world.model.script("senior-pm", "Filing it. Content will write the announcement." + block(issue, handoff))
    world.model.script("content", "Nervous about a cleanup? Run it with `--dry-run` first.")
    chat = terminal()

    await chat.types("luna", capture.split("\n")[0].removeprefix("to luna > ") + "\r")
    await chat.types("content", "")

    assert capture.replace("\N{VARIATION SELECTOR-16}", "") in chat.text()
