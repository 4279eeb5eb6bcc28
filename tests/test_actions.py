"""Actions and the GitHub lookup, through the real gh."""

import pytest

from tests.standins.model import Refuse, actions, use

pytestmark = pytest.mark.usefixtures("gh")

ISSUE = {"action": "create_issue", "title": "Once", "body": "Only once."}


async def act(world, *items):
    world.model.script("senior-pm", "On it." + actions(*items))
    return await world.cli("ask", "senior-pm", "go")


def on(number, action, **fields):
    return {"action": action, "issue_number": number, **fields}


async def test_comment_labels_and_close(world):
    issue = world.github.add_issue("Old **bold** one", labels=["needs info/?", "keep"])

    result = await act(
        world,
        on(1, "comment", body="$(date) `x` {owner}"),
        on("#1", "add_label", labels=["P1", "agent-ready"]),
        on(1, "remove_label", labels=["Needs Info/?", "absent"]),
        on(1, "close_issue", comment="Done."),
        on(1, "close_issue", comment="Again."),
    )

    assert (issue.state, issue.labels) == ("closed", ["keep", "P1", "agent-ready"])
    assert [comment.body.split("\n")[0] for comment in issue.comments] == ["$(date) `x` {owner}", "Done."]
    assert result.code == 0
    assert result.out.split("\n")[2:-1] == [
        *("✅ Commented on #1", issue.comments[0].url),
        "✅ Added P1, agent-ready to #1",
        *("✅ Removed Needs Info/? from #1", "#1 does not have absent"),
        "✅ Closed #1",
        *("✅ #1 was closed already, so the comment was not posted", issue.url),
    ]


async def test_the_receipt_tells_the_truth_and_the_agent_learns_it(world):
    world.github.fail("POST", "/issues$", status=410, body={"message": "Issues are disabled for this repo"})
    world.model.script("senior-pm", "I filed the issue." + actions(ISSUE))

    result = await world.cli("ask", "senior-pm", "file it")
    await world.cli("ask", "senior-pm", "did it work?")

    receipt = "❌ Could not file the issue “Once”. GitHub refused (410): Issues are disabled for this repo"
    assert result.code == 1 and receipt in result.out
    assert receipt in world.model.requests[-1].prompt


@pytest.mark.parametrize(("status", "after"), [(None, True), (502, True), (None, False), (500, False)])
async def test_a_lost_response_never_makes_a_second_issue_or_comment(world, status, after):
    for number in range(120):
        world.github.add_comment(
            world.github.issues()[0] if number else world.github.add_issue("First"), "noise"
        )
    faults = [
        world.github.fail("POST", path, status=status, after=after) for path in ("/issues$", "/comments$")
    ]

    result = await act(world, ISSUE, on(1, "comment", body="Once."))

    first, filed = world.github.issues()
    assert [fault.hits for fault in faults] == [1, 1]
    assert len(first.comments) == 121
    assert result.code == 0 and filed.url in result.out and first.comments[-1].url in result.out


async def test_when_it_cannot_look_the_outcome_is_unknown_and_nothing_is_repeated(world):
    world.github.fail("POST", "/issues$", status=None, after=True)
    world.github.fail("GET", "/issues$", status=503, times=100)

    result = await act(world, ISSUE)

    assert "outcome unknown" in result.out and len(world.github.issues()) == 1


async def test_a_rate_limit_is_waited_out_if_it_is_short(world):
    for wait in ("1", "3000"):
        world.github.fail("POST", "/issues$", status=403, headers={"Retry-After": wait}, times=1)

    result = await act(world, ISSUE, {**ISSUE, "title": "Second"})

    assert "Could not file the issue “Once”. GitHub's rate limit is reached for another 3000" in result.out
    assert [issue.title for issue in world.github.issues()] == ["Second"]


async def test_only_configured_repositories_are_touched(world):
    world.configure(github={"repos": ["owner/site", "https://github.com/Owner/Notes.git"]})

    result = await act(world, ISSUE, {**ISSUE, "repo": "owner/notes"}, {**ISSUE, "repo": "other/repo"})

    assert len(world.github.issues("owner/site")) == len(world.github.issues("owner/notes")) == 1
    assert "other/repo is not among `github.repos`" in result.out
    assert not any("other/repo" in path for _, path in world.github.requests)


async def test_what_github_drops_or_refuses_is_reported(world):
    world.github.add_issue("A change", diff="+x")
    world.github.push_access = False

    result = await act(world, {**ISSUE, "labels": ["P1"]}, on(1, "close_issue"), on(99, "comment", body="x"))

    assert "GitHub left off P1" in result.out
    assert "Could not close #1. It is a pull request" in result.out
    assert "Could not comment on #99. GitHub says: Not Found" in result.out


@pytest.mark.parametrize(
    ("missing", "cure"),
    [
        ("gh", "brew install gh"),
        ("login", "gh auth login"),
        ("repo", "repos: [owner/name]"),
        ("typo", "Did you mean `repos`?"),
    ],
)
async def test_without_github_chat_works_and_the_receipt_says_how_to_set_it_up(world, missing, cure):
    if missing == "gh":
        world.env["PATH"] = str(world.folder / "tmp")
    elif missing == "login":
        world.env["GH_TOKEN"] = "wrong"
    else:
        world.configure(github={} if missing == "repo" else {"repo": "owner/notes"})

    result = await act(world, ISSUE)

    assert result.out.startswith("On it.\n\n❌") and cure in result.out


async def test_an_invalid_block_gets_one_try_at_repair(world):
    bad = "On it." + actions(ISSUE, {"action": "comment", "issue": 1, "body": "x"})
    world.model.script("senior-pm", bad, "Sorry." + actions(ISSUE))

    result = await world.cli("ask", "senior-pm", "go")

    complaint = world.model.requests[1].prompt
    assert "item 2 (comment)" in complaint and "`issue_number` is missing" in complaint
    assert result.out.startswith("On it.\n\n✅ Filed #1") and len(world.github.issues()) == 1


async def test_a_block_that_stays_invalid_runs_nothing(world):
    world.model.otherwise = "On it." + actions(ISSUE) + actions(ISSUE)

    result = await world.cli("ask", "senior-pm", "go")

    assert (
        result.code == 1
        and "Nothing in the actions block was done" in result.out
        and "only one actions block" in result.out
    )
    assert len(world.model.requests) == 2 and world.github.requests == []


async def test_an_action_that_the_charter_does_not_grant_is_refused(world):
    world.model.script("social", actions(ISSUE))

    result = await world.cli("ask", "social", "go")

    assert "The charter of social does not grant `create_issue`." in result.out
    assert "create_issue" not in world.model.requests[0].system and world.github.requests == []


async def test_an_agent_reads_issues_and_diffs(world):
    issue = world.github.add_issue("Crash on start", "It crashes.", labels=["bug"], author="visitor")
    world.github.add_comment(issue, "Same here.", author="visitor")
    world.github.add_issue("Fix the crash", diff="+\x1b[31mfixed\n" + "+filler\n" * 4000 + "+the end\n")
    calls = [{"read": "list"}, {"read": "issue", "number": 1}, {"read": "diff", "number": 2}]
    calls += [{"read": "diff", "number": 2, "page": 2}, {"read": "list", "repo": "other/repo"}]
    world.model.script("security-reviewer", *(use("mcp__team__github", **call) for call in calls))

    await world.cli("ask", "security-reviewer", "review")

    listed, read, diff, rest, refused = (request.prompt for request in world.model.requests[1:])
    assert "#2 Fix the crash (open pull request" in listed and "[bug]" in listed
    assert "It crashes." in read and "Same here." in read
    assert "fixed" in diff and "page 2" in diff and "+the end" in rest
    assert "not among `github.repos`" in refused
    assert world.sql("SELECT labels FROM jobs") == [("outside team",)]


@pytest.mark.parametrize("start", ["Filing it. ", "Filing it.\n```markdown\n```sh\nls\n```\n```\n"])
async def test_a_misplaced_block_is_hidden_and_repaired(world, start):
    world.model.script("senior-pm", start + actions(ISSUE).lstrip(), actions(ISSUE))

    result = await world.cli("ask", "senior-pm", "go")

    assert "Only once" not in result.out and "✅ Filed #1" in result.out
    assert len(world.github.issues()) == 1


async def test_the_reply_stands_when_the_repair_fails(world):
    world.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    world.model.script(
        "senior-pm", "A long answer." + actions({}), Refuse(529, "overloaded_error", "Overloaded")
    )

    result = await world.cli("ask", "senior-pm", "go")

    assert result.out.startswith("A long answer.\n\n❌ Nothing in the actions block was done")


async def test_a_reply_that_says_and_does_nothing_is_explained(world):
    world.model.script("senior-pm", actions())

    result = await world.cli("ask", "senior-pm", "go")

    assert result.code == 1 and "without a word" in result.err
