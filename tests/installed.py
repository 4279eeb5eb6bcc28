"""An installed copy works away from the checkout. CI runs this with NB_TEST_INSTALLED naming its command."""

import json
import os
from pathlib import Path

from tests.test_whole_path import check_the_story, script_the_story
from tests.world import AGENTS, ROOT


async def test_the_installed_command_tells_the_whole_story(world, gh):
    world.command = [os.environ["NB_TEST_INSTALLED"]]
    script_the_story(world)

    team = json.loads((await world.cli("agents", "--json")).out)
    result = await world.cli("ask", "senior-pm", "we need a dry run")

    assert [agent["id"] for agent in team] == AGENTS
    assert result.code == 0 and check_the_story(world).url in result.out
    bundled = Path(team[0]["path"]).parents[3]
    assert not bundled.is_relative_to(ROOT)
    assert sorted(path.name for path in (bundled / "knowledge").iterdir()) == ["index.md", "owner.md"]
    assert list(bundled.glob("launchd/*.plist")) and (world.home / "knowledge/index.md").exists()
