"""config.yaml and charters, as people write them."""

import json
import random
import re
from pathlib import Path

import pytest

from neural_bridge.actions import ACTIONS
from neural_bridge.agents import Roster
from neural_bridge.config import Config
from neural_bridge.errors import Fixable
from tests.world import AGENTS, ROOT, said

CONFIG = """\
owner: {name: Sam, timezone: America/Denver}
discord:
  owner_ids: [123456789012345678]
  guild_id: 234567890123456789
github:
  repos: [sam/notes]
turn_budget: 3
agents:
  senior-pm: {model: haiku}
"""
CHARTER = (
    "---\nname: chef\ndescription: Plans meals\ntools: Read, Write\nmodel: haiku\n---\nYou plan meals.\n"
)


@pytest.fixture
def load(tmp_path):
    def load(config="", **charters):
        (tmp_path / "config.yaml").write_bytes(config.encode())
        for name, text in charters.items():
            (tmp_path / f"{name}.md").write_bytes(text.encode())
        loaded = Config.load(tmp_path / "config.yaml")
        return loaded, Roster(tmp_path, loaded, actions=ACTIONS)

    return load


def test_the_fourteen_charters_are_sound_and_grant_little(load):
    _, roster = load()

    assert roster.problems() == [] and len(roster.agents()) == 14
    for agent in roster.agents():
        assert 2000 <= len(agent.charter) < len(agent.path.read_text("utf-8")) <= 4000, agent.id
        assert agent.description and "handoff" in agent.actions
    assert [agent.id for agent in roster.agents() if "close_issue" in agent.actions] == ["senior-pm"]


def test_the_starter_config_is_sound_with_every_line_switched_on(load):
    starter = (ROOT / "neural_bridge/starter_config.yaml").read_text().split("\n", 1)[1]

    config, roster = load(starter.replace("\n# ", "\n"))

    assert config.settings.github.repos == ("owner/name",)
    assert not config.problems and not roster.problems()


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n\n" + text.replace("\n", "  \n\n"),
        lambda text: text.replace("[1234", '["1234').replace("678]", '678"]').replace("haiku", "'haiku'"),
        lambda text: re.sub(r"Sam|haiku|\d{18}|Plans meals", "\u201c\\g<0>\u201d", text),
        lambda text: text.replace("name: chef", "name: chef\ntags:\n  - team\naliases: []\ncssclasses: wide"),
        lambda text: text.replace("[", "").replace("]", "").replace("Read, Write", "\n  - write\n  - READ"),
        lambda text: (
            text.replace("model: h", "Model: H").replace("senior-pm", "Senior_PM").replace("Denver", "denver")
        ),
    ],
    ids=["windows", "blank lines", "quotes", "curly quotes", "obsidian", "lists", "letter case"],
)
def test_files_as_people_save_them_mean_the_same(load, respell):
    config, roster = load(CONFIG, chef=CHARTER)
    expected = (config.settings.model_dump(exclude={"agents"}), roster.agents())

    config, roster = load(respell(CONFIG), chef=respell(CHARTER))

    assert (config.settings.model_dump(exclude={"agents"}), roster.agents()) == expected
    assert roster.get("senior-pm").model == "haiku" and roster.get("chef").tools == ("Read", "Write")


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ("\nturn_bugdet: 2", "line 2: unknown key `turn_bugdet`. Did you mean `turn_budget`?"),
        ("owner:\n  name: x\n  zone: UTC", "line 3: unknown key `owner.zone`. Did you mean `timezone`?"),
        ("turn_budget: many", "line 1: `turn_budget` should be a whole number"),
        ("owner: {timezone: Mars/Base}", "not a time zone"),
        ("turn_budget: 1\nturn_budget: 2", "line 1: `turn_budget` is set again on line 2"),
        ("owner:\n\tname: x", "line 2: found character '\\t' that cannot start any token. Use spaces"),
        ("turn_budget:5", "a space after the colon"),
        ("a: &a [*a]", "nested too deeply"),
        ("#" * 70_000, "larger than 64,000 bytes"),
    ],
    ids=range(9),
)
def test_a_bad_config_names_the_line_and_the_cure(load, config, complaint):
    with pytest.raises(Fixable) as raised:
        load(config)
    assert "config.yaml" in str(raised.value) and complaint in str(raised.value)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("Plans meals", "Use when: hungry", "line 3: mapping values are not allowed here. Put a value that"),
        ("Read, Write", "Read, Bash(ls)", "line 4: `tools`: agents never get a shell"),
        ("Write", "Wrte", "Did you mean `Write`?"),
        ("model: haiku", "action: [comment]", "line 5: unknown key `action`. Did you mean `actions`?"),
        ("model: haiku", "actions: [coment]", "Did you mean `comment`?"),
        ("model: haiku", "folders: notes", "is relative"),
        ("name: chef", "name: cook", "Make them agree"),
        ("---\nname", "name", "no front matter"),
        ("---\nname", "---\n---\nname", "two `---` lines above its keys"),
        ("model: haiku", "model: haiku.", "line 5: `model`: `haiku.` is not a model"),
        ("Plans meals", "Plans \x1b[1mmeals", "line 3: an invisible control character"),
        ("You plan meals.", "", "nothing below its front matter"),
    ],
)
def test_a_bad_charter_names_the_line_and_the_cure_and_spares_the_rest(load, old, new, complaint):
    _, roster = load(chef=CHARTER.replace(old, new))

    [problem] = roster.problems()
    assert "chef.md" in problem and complaint in problem
    assert [agent.id for agent in roster.agents()] == AGENTS


def test_damaged_files_give_a_message_and_never_a_crash(load):
    refused = 0
    for seed in range(150):
        rng = random.Random(seed)
        files = [list(CONFIG), list(CHARTER)]
        for _ in range(3):
            damaged = files[seed % 2]
            damaged[rng.randrange(len(damaged))] = rng.choice(
                [*"[]{}:,-&*!|>'\"%@?\n\t\0", "", "\n- ", "!!set "]
            )
        try:
            config, roster = load("".join(files[0]), chef="".join(files[1]))
            problems = [*config.problems.values(), *roster.problems()]
        except Fixable as error:
            problems = [str(error)]
        assert all("config.yaml" in problem or "chef.md" in problem for problem in problems), seed
        refused += bool(problems)
    assert refused > 100


async def test_charters_are_added_overridden_and_mended_without_a_restart(world):
    discord, charter = world.discord, world.home / "agents/chef.md"
    await world.start("luna")

    for number, text in enumerate([CHARTER, CHARTER.replace("Plans", "Use when:"), CHARTER], 1):
        charter.write_text(text)
        await discord.say(discord.general, "@chef dinner?")
        await world.settled(jobs=number)
    await discord.say(discord.general, "@luna hi")
    await world.settled(jobs=4)

    first, broken, mended, _ = said(discord.general)
    assert first == mended == "**Chef**\nchef here." and "chef.md, line 3" in broken
    assert "haiku" in world.model.requests[0].body["model"]
    assert "- chef: Plans meals" in world.model.asked("luna")[0].system


async def test_the_first_command_creates_a_private_home_and_lists_the_team(world):
    del world.env["NB_HOME"]

    result = await world.cli("agents", "--json")

    home = Path(world.env["HOME"], ".neural-bridge")
    assert [agent["id"] for agent in json.loads(result.out)] == AGENTS
    assert home.stat().st_mode & 0o777 == 0o700
    assert {"config.yaml", "state.db", "agents", "knowledge", "daily-logs", "workspace", "logs"} <= {
        path.name for path in home.iterdir()
    }


async def test_a_terminal_that_cannot_show_a_character_gets_the_rest(world):
    (world.home / "agents/chef.md").write_text(CHARTER.replace("Plans", "Plans 寿司"), "utf-8")
    world.env["PYTHONIOENCODING"] = "ascii"

    assert "Plans ?? meals" in (await world.cli("agents")).out


async def test_a_bad_section_is_reported_and_the_rest_runs(world):
    world.configure(
        discord={"owner_ids": ["me"]}, agents={"echo": {"tools": ["Bash"]}, "lunna": {"model": "opus"}}
    )

    result = await world.cli("ask", "luna", "hi")

    assert (result.code, result.out) == (0, "luna here.\n")
    for complaint in (
        "`discord.owner_ids` should be a whole number",
        "never get a shell",
        "Did you mean `luna`?",
    ):
        assert complaint in result.err
    assert (await world.cli("ask", "echo", "hi")).code == 78
    assert (await world.cli("agents")).code == 1


@pytest.mark.parametrize("fault", ["config", "store", "newer"])
async def test_what_cannot_be_opened_is_named_and_left_as_it_is(world, fault):
    path = world.home / ("config.yaml" if fault == "config" else "state.db")
    if fault == "newer":
        world.sql("PRAGMA user_version = 999")
    else:
        path.write_bytes("turn_budget: 5".encode("utf-16") * 50)
    before = path.read_bytes()

    result = await world.cli("run")

    assert result.code == 78 and str(path) in result.err
    assert path.read_bytes() == before
