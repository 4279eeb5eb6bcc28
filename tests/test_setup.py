"""`setup`, at a real terminal and in scripts."""

import json
import random
import re

import pytest
import yaml

from neural_bridge.config import Config
from neural_bridge.errors import Fixable
from neural_bridge.schema import Document
from neural_bridge.setup import editing
from tests.standins import ring
from tests.test_terminal import terminal  # noqa: F401
from tests.world import said, until


@pytest.fixture
def newcomer(world, managers):
    world.add_telegram_bots()
    world.constants["setup.bots.POLL_SECONDS"] = 0.05
    (world.home / "config.yaml").unlink()


def settings(world):
    return Config.load(world.home / "config.yaml").settings


async def answer(screen, question, keys):
    await until(lambda: question in screen.text().rpartition("\n")[2])
    before = screen.text()
    screen.child.send(keys + "\r")
    await until(lambda: screen.text() != before)


async def test_from_nothing_to_a_reply(world, newcomer, managers, terminal, gh):  # noqa: F811
    world.env["PYTHON_KEYRING_BACKEND"] = "tests.standins.ring.Ring"
    bot, phone = world.discord.add_bot("luna"), world.telegram.add_bot("loid")
    bot.invited = bot.content_intent = False
    screen = terminal("setup")

    await answer(screen, "token for Luna", "dummy-mistyped")
    await screen.shows("Discord refused the token")
    await answer(screen, "token for Luna", f' "{bot.token}" ')
    await screen.shows("Waiting")
    link = screen.text().replace("\n", "")
    assert f"client_id={bot.id}" in link and "permissions=310043069504" in link and bot.content_intent
    bot.invited = bot.manage_webhooks = bot.manage_roles = True
    await answer(screen, "only person who reads Home", "y")
    await answer(screen, "GitHub repository", "owner/nots")
    await screen.shows("sees no repository owner/nots")
    await answer(screen, "GitHub repository", "https://github.com/owner/notes")
    await answer(screen, "which agent", "Loid")
    await answer(screen, "token for Loid", f"bot{phone.token}")
    await screen.shows("a number, a colon and a code")
    await answer(screen, "token for Loid", phone.token)
    code = (await until(lambda: re.search(r"t\.me/loid_bot\?start=(\w+)", screen.text())))[1]
    await world.telegram.say(world.telegram.dm("loid", world.telegram.stranger_id), "/start 12345678")
    await world.telegram.say(world.telegram.dm("loid"), f"/start {code}")
    await world.telegram.say(world.telegram.dm("loid"), "Are you there?")
    await answer(screen, "which agent", "")
    assert bot.token not in screen.text() and phone.token not in screen.text()
    await answer(screen, "check in with you", "y")
    await answer(screen, "in the morning", "7.30 am")
    await answer(screen, "in the evening", "")
    await answer(screen, "Install it?", "y")
    await answer(screen, "in the background", "")
    assert await screen.status() == 0 and "In Home, write: @luna hello" in screen.text()

    await until(lambda: bot.online)
    await world.discord.say(world.discord.general, f"{bot.mention} hello")
    await until(lambda: said(world.discord.general) == ["luna here."])
    await until(lambda: said(world.telegram.dm("loid"))[1:] == ["loid here."])
    written = (world.home / "config.yaml").read_text()
    assert written.startswith("# Neural Bridge.") and yaml.safe_load(written) == {
        "discord": {
            "owner_ids": [world.discord.owner_id],
            "guild_id": world.discord.guild_id,
            "owner_only": True,
        },
        "github": {"repos": ["owner/notes"]},
        "telegram": {"owner_ids": [world.telegram.owner_id]},
        "check_ins": {"morning": "07:30"},
    }
    assert world.files_holding(bot.token) == world.files_holding(phone.token) == [f"user/{ring.FILE}"]
    assert "neural-bridge-core" in (world.folder / "user/.claude/settings.json").read_text()

    # A second run asks only what is still open, and disturbs nothing.
    managers.verbs()
    screen = terminal("setup")
    await answer(screen, "which agent", "")
    assert await screen.status() == 0 and "?" not in screen.text().replace("which agent?", "")
    assert (world.home / "config.yaml").read_text() == written and not managers.verbs()
    assert bot.identifies == 1 and not world.discord.unknown and not world.telegram.unknown


async def test_a_script_with_no_keyring_is_told_what_is_left(world, newcomer):
    bot, phone = world.discord.add_bot("research"), world.telegram.add_bot("luna")
    world.discord.other_guilds = {7: "Book club"}
    tokens = f"{bot.token}\r\n{phone.token}\n{bot.token}\n"

    first = await world.cli("setup", "--bot", "Research", "--bot", "luna", "--bot", "social", stdin=tokens)

    assert first.code == 78 and "Book club (7)" in first.out
    assert all(words in first.err for words in ("--guild ID", "is not paired", "token of research's bot"))
    assert world.files_holding(bot.token) == ["secrets.env"] and bot.token not in first.out + first.err
    assert (world.home / "secrets.env").stat().st_mode & 0o777 == 0o600

    ids = ["--guild", str(world.discord.guild_id), "--telegram-owner", str(world.telegram.owner_id)]
    second = await world.cli("setup", *ids, "--no-owner-only", "--evening", "6pm")

    assert second.code == 0 and "press Start" in second.out and "neural-bridge run" in second.out
    assert str(settings(world).check_ins.evening) == "18:00:00" and not settings(world).discord.owner_only
    assert settings(world).telegram.owner_ids == (world.telegram.owner_id,)


async def test_an_earlier_agents_json_is_imported(world, newcomer):
    world.env["PYTHON_KEYRING_BACKEND"] = "tests.standins.ring.Ring"
    bot, items = world.discord.add_bot("senior-pm"), world.folder / "user" / ring.FILE
    items.write_text(json.dumps({"old-pm owner": bot.token}))
    agents = [
        {"id": "senior-pm", "client_id": "1", "display_name": "Pat: PM", "token_keychain_service": "old-pm"},
        {"id": "social", "client_id": "2", "display_name": "Social", "token_keychain_service": "gone"},
        {"id": "astrologer", "client_id": "3", "display_name": "Star", "token_keychain_service": "stars"},
    ]
    earlier = {"authorized_user_ids": ["11", 12], "guild_id": str(world.discord.guild_id), "agents": agents}
    path = world.folder / "agents.json"
    path.write_text("\ufeff" + json.dumps(earlier | {"default_repo": "owner/site", "other": 1}))

    result = await world.cli("setup", "--import", str(path))

    assert result.code == 78 and "no agent named astrologer" in result.err and "no gone" in result.out
    found = settings(world)
    assert (found.discord.owner_ids, found.discord.guild_id) == ((11, 12), world.discord.guild_id)
    assert found.github.repos == ("owner/site",) and found.agents == {
        "senior-pm": {"display_name": "Pat: PM"}
    }
    kept = json.loads(items.read_text())
    assert kept == {"old-pm owner": bot.token, "neural-bridge-discord-bot-senior-pm owner": bot.token}


LAYOUTS = [
    "",
    "# Only a comment",
    "---\n# c\nturn_budget: 3  # c\n",
    "Discord:   # c\n    Owner_IDs:\n    - 1  # c\n    # c\n    - '2'\n\n# c\nturn_budget: 3\n",
    "discord:\n  owner_ids:  # c\n  guild_id:\n# c\ngithub:  # c\n",
    "discord: {owner_ids: [1, ], guild_id: 5}  # c\ngithub: {}\ncheck_ins: ~\n",
    "discord:\n  owner_ids: 1, 2  # c\n  owner_only: no\ngithub:\n  repos: []\n",
    '{"discord": {"owner_ids": [\n  1  # c\n]}, "github": null}',
    "  owner:\n    name: 서울 😀  # c\n  discord:\n\N{NO-BREAK SPACE}   guild_id: 5  # c\n",
    "github:\n  repos:\n    - a/b  # c\n  project: |\n    3\ndiscord:\n  owner_ids:\n    - 1",
]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_edits_keep_comments_line_ends_and_other_settings(tmp_path, layout):
    chance, path = random.Random(layout), tmp_path / "config.yaml"
    edits = [("discord", "owner_ids", [8, 9]), ("discord", "guild_id", 7), ("discord", "owner_only", True)]
    edits += [("github", "repos", ["x/y"]), ("check_ins", "morning", "12:30")]
    for mark, end in (("", "\n"), ("\ufeff", "\r\n")):
        path.write_bytes((mark + layout.replace("\n", end)).encode())
        before = Config.load(path).settings
        for edit in chance.sample(edits, len(edits)):
            editing.put(path, *edit)

        text, after = path.read_bytes().decode(), Config.load(path).settings
        assert after.discord.owner_ids == (*before.discord.owner_ids, 8, 9) and after.discord.owner_only
        assert after.github.repos == (*before.github.repos, "x/y") and after.discord.guild_id == 7
        assert str(after.check_ins.morning) == "12:30:00" and after.owner == before.owner
        assert text.count("#") == layout.count("#") and text.startswith(mark)
        assert "\n" not in layout or text.count(end) == text.count("\n")


def test_an_edit_that_would_change_another_setting_is_refused(tmp_path):
    path, text = tmp_path / "config.yaml", "discord: {owner_ids: &me [1]}\ntelegram: {owner_ids: *me}\n"
    path.write_text(text)
    with pytest.raises(Fixable, match=r"`discord\.owner_ids`"):
        editing.put(path, "discord", "owner_ids", [2])
    assert Document(path, path.read_text()).data["telegram"] == {"owner_ids": ["1"]}
