"""`move_issue`: the state's label, and the card on the project."""

import pytest

from tests.standins.model import actions
from tests.world import said

pytestmark = pytest.mark.usefixtures("gh")


def move(state, number=1):
    return {"action": "move_issue", "issue_number": number, "state": state}


async def test_an_issue_moves_across_the_board(world):
    github, general = world.github, world.discord.general
    world.configure(
        github={"repos": "owner/notes", "project": "https://github.com/users/Owner/projects/1/views/2"}
    )
    issue = github.add_issue("Backups", labels=["Agent-Inbox", "P1", "needs-human"])
    github.project.columns = ["Todo", "🏗 In progress", "Done", "Agent Done"]
    await world.start("senior-pm")

    async def ask(*items):
        world.model.script("senior-pm", actions(*items))
        await world.tell(general, "@senior-pm move it")
        return said(general)[-1]

    lost = [github.fail("POST", path, status=None, after=True) for path in ("/notes/labels$", "/graphql$")]
    receipt = await ask(move("Agent-Running"))
    assert receipt == f"✅ Moved #1 to agent-running, and its card to 🏗 In progress\n{issue.url}"
    assert issue.labels == ["P1", "agent-running"] and [fault.hits for fault in lost] == [1, 1]
    assert github.label("agent-running")["description"] == "Someone has taken it"

    receipt = await ask(move("agent-done"), move("needs-human"), move("agent-done", 9))
    assert github.project.cards == {issue.node_id: "Agent Done"} and issue.labels == ["P1", "needs-human"]
    assert "❌ Labelled #1 needs-human, but its card is not confirmed." in receipt
    assert "Add one named needs-human" in receipt and "Could not move #9 to agent-done" in receipt

    github.scopes.remove("project")
    assert "gh auth refresh -s project" in await ask(move("agent-ready"))


async def test_without_a_project_only_the_label_moves(world):
    issue = world.github.add_issue("Backups")
    world.model.script("senior-pm", actions(move("ready")), actions(move("agent-ready")))

    result = await world.cli("ask", "senior-pm", "move it")

    assert "Did you mean `agent-ready`?" in world.model.requests[1].prompt
    assert result.out.strip() == f"✅ Moved #1 to agent-ready\n{issue.url}" and issue.labels == [
        "agent-ready"
    ]
    assert ("POST", "/graphql") not in world.github.requests
