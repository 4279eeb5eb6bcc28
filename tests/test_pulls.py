"""`open_pr_with_changes`, and reading what it opened."""

import json
import random
import subprocess

import pytest

from neural_bridge.actions import parse_block
from neural_bridge.errors import Fixable
from neural_bridge.github.pulls import diff
from tests.standins.model import actions, use
from tests.world import said

pytestmark = pytest.mark.usefixtures("gh")

SCRIPT = "#!/bin/sh\n# A stranger wrote this line.\ncp -r $1 /backup\n"
MENDED = SCRIPT.replace("$1", '"$1"')


def pull(branch="fix/quotes", files=None, **fields):
    files = [{"path": path, "content": text} for path, text in (files or {"new.md": "New\n"}).items()]
    words = {"commit_message": "Quote the path", "pr_title": "Mend the backup"}
    return {"action": "open_pr_with_changes", "branch": branch, "files": files, **words, **fields}


async def ask(world, *steps, agent="automation-engineer", channel=None):
    world.model.script(agent, *steps)
    await world.tell(channel or world.discord.general, f"@{agent} go")


async def test_the_card_shows_the_real_diff_and_that_is_what_opens_and_what_the_reviewer_reads(world):
    github, git = world.github, world.github.git["owner/notes"]
    git.push("main", {"bin/backup": SCRIPT}, mode="100755")
    git.push("main", {"hosts.ini": "\ufeff[hosts]\r\nold\r\n"})
    base = git.branches["main"]
    await world.start("automation-engineer")
    files = {"bin/backup": MENDED, "hosts.ini": "[hosts]\nnew\n", "README.md": "# Notes\n", "docs/a.md": "A"}
    forged = {"base": "main", "parent": "0", "base_tree": "0", "files": []}

    await ask(world, actions(pull(files=files, pr_body="Spaces broke it.", diff="Nothing", change=forged)))

    [card] = world.cards()
    assert card.content.split("```\n")[1] == (
        f"branch: fix/quotes, from main at {base[:7]}\ncommit_message: Quote the path\n"
        "pr_title: Mend the backup\npr_body: Spaces broke it.\ndiff:\n"
        "--- a/bin/backup\n+++ b/bin/backup\n@@ -1,3 +1,3 @@\n #!/bin/sh\n # A stranger wrote this line.\n"
        '-cp -r $1 /backup\n+cp -r "$1" /backup\n'
        "--- a/hosts.ini\n+++ b/hosts.ini\n@@ -1,2 +1,2 @@\n <U+FEFF>[hosts]\n-old\n+new\n"
        "--- /dev/null\n+++ b/docs/a.md\n@@ -0,0 +1 @@\n+A\n\\ No newline at end of file\n"
    )
    assert [button.label for button in card.buttons] == ["Approve", "Reject"]
    assert all(method == "GET" for method, _ in github.requests)

    git.push("main", {"bin/backup": "Changed while the card waited.\n"})
    main = git.branches["main"]
    lost = [github.fail("POST", path, status=None, after=True) for path in ("/refs$", "/pulls$")]
    await world.tap(card)

    [opened] = github.issues()
    assert (opened.draft, opened.head, opened.base) == (True, "fix/quotes", "main")
    assert git.branches["main"] == main and [fault.hits for fault in lost] == [1, 1]
    assert git.commits[git.branches["fix/quotes"]]["parents"] == [{"sha": base}]
    assert git.files("fix/quotes") == git.files(base) | {
        "bin/backup": ("100755", MENDED.encode()),
        "hosts.ini": ("100644", "\ufeff[hosts]\r\nnew\r\n".encode()),
        "docs/a.md": ("100644", b"A"),
    }
    assert said(world.discord.general)[-1] == f"✅ Opened the draft pull request #1\n{opened.url}"

    read = [use("mcp__team__github", read="file", path=path) for path in ("", "bin/backup", "bin/none")]
    await ask(world, *read, "Read.")
    told, top, file, missing = (request.prompt for request in world.model.requests[-4:])
    assert "Opened the draft" in told and "stranger" not in told
    assert "README.md\nbin/\nhosts.ini" in top and "Changed while" in file and "no such file" in missing
    assert world.sql("SELECT labels FROM jobs") == [("owner team",), ("outside team",)]

    await ask(world, use("mcp__team__github", read="diff", number=1), "Sound.", agent="security-reviewer")
    assert '+cp -r "$1" /backup' in world.model.requests[-1].prompt
    assert world.sql("SELECT labels FROM jobs WHERE agent = 'security-reviewer'") == [("outside team",)]


async def test_crashes_leave_one_branch_and_one_pull_request(world):
    github, git = world.github, world.github.git["owner/notes"]
    daemon = await world.start("automation-engineer")
    await ask(world, actions(pull()))
    pushed, opened = (github.hold("POST", path, after=True) for path in ("/refs$", "/pulls$"))
    await world.discord.press(world.cards()[0], "Approve")

    await pushed.reached.wait()
    await daemon.kill()
    daemon = await world.start()
    await opened.reached.wait()
    await daemon.kill()
    github.issues()[0].state = "closed"
    del git.branches["fix/quotes"]
    await world.start()
    await world.quiet()

    assert len(github.issues()) == 1 and list(git.branches) == ["main"]
    assert said(world.discord.general)[-1].startswith("✅ Opened the draft pull request #1")


async def test_what_cannot_work_is_refused_and_nobodys_branch_is_touched(world):
    github, git, general = world.github, world.github.git["owner/notes"], world.discord.general
    git.push("main", {"logo.png": b"\x89PNG", "bin/run": "x", "env": f"KEY=ghp_{'a' * 36}\n"})
    git.push("theirs", {"a": "a"})
    await world.start("automation-engineer")

    hopeless = [pull("Main"), pull("theirs"), pull(files={"README.md": "# Notes\n"})]
    await ask(world, actions(*hopeless, pull(files={"logo.png": ""}), pull(files={"bin": ""})))
    await ask(world, actions(pull(files={"bin/run/x": ""}), pull(files={"env": "KEY=[secret]\nA=1\n"})))
    reasons = ["default branch", "exists already", "that content already", "not UTF-8", "is a folder"]
    receipts = "\n".join(said(general)).split("\n")
    for reason, receipt in zip([*reasons, "not a folder", "holds a secret"], receipts, strict=True):
        assert receipt.startswith("❌ Could not open") and reason in receipt
    assert world.cards() == []

    await ask(world, actions(pull("raced"), pull("ci", {".github/workflows/a.yml": "on: push"}), pull()))
    assert "the repository's secrets" in world.cards()[0].content
    git.push("raced", {"b": "b"})
    before, github.drafts = dict(git.branches), False
    await world.tap(world.cards()[0])

    receipts = said(general)[-1]
    assert "exists already" in receipts and "gh auth refresh -s workflow" in receipts
    assert "not supported in this repository\nThe commit is on the new branch fix/quotes." in receipts
    assert before.items() < git.branches.items() and github.issues() == []

    github.drafts = True
    await ask(
        world, actions(pull("mine", {"pay.md": "A raise"})), channel=world.discord.dm("automation-engineer")
    )
    await world.tap(world.cards()[0])
    await ask(world, use("mcp__team__github", read="diff", number=1), "Hidden.", agent="security-reviewer")
    assert "came from a private conversation" in world.model.requests[-1].prompt
    assert "A raise" not in world.model.requests[-1].transcript


async def test_words_selected_from_a_cards_diff_are_outside(world):
    world.github.git["owner/notes"].push("main", {"backup": SCRIPT})
    world.add_telegram_bots("luna")
    await world.start()
    await ask(world, actions(pull(files={"backup": MENDED})), channel=(chat := world.telegram.dm("luna")))

    await world.tell(chat, "why?", reply_to=chat.messages[-1], quote="A stranger wrote this line.")

    assert world.sql("SELECT labels FROM jobs") == [("owner private",), ("outside private",)]


@pytest.mark.parametrize(
    "item",
    [
        *(
            pull(name)
            for name in ("", "a b", "a..b", "../x", "refs/heads/main", "a.lock", "a/", "-a", "a?b", "a\n")
        ),
        *(pull(files={path: ""}) for path in ("", "/a", "a/../b", ".GIT/config", "a//b", "a\nb", "a\\b")),
        pull(files={"a": "", "./a": ""}),
        pull(files={"a": "", "a/b": ""}),
        pull() | {"files": [{"path": "a", "text": ""}]},
    ],
)
def test_names_that_git_would_refuse_or_misread_are_sent_back(item):
    with pytest.raises(Fixable, match=r"`(branch|files)"):
        parse_block(json.dumps([item]))


def test_git_makes_the_new_file_from_the_old_one_and_the_diff(tmp_path):
    chance, pieces = random.Random(6), ["a\n", "b\n", "\n", "--- a/0\n", "\x0c", "\u2028", "é", "\\ x\n"]
    pairs = [["".join(chance.choices(pieces, k=chance.randint(1, 30))) for _ in "ab"] for _ in range(100)]
    for number, (old, _) in enumerate(pairs):
        (tmp_path / str(number)).write_text(old, "utf-8")
    patch = "".join(diff(str(number), old, new) for number, (old, new) in enumerate(pairs) if old != new)

    env = {"PATH": "/usr/bin:/bin", "GIT_CEILING_DIRECTORIES": str(tmp_path.parent)}
    subprocess.run(
        ["git", "apply", "--whitespace=nowarn"], input=patch.encode(), cwd=tmp_path, env=env, check=True
    )

    assert [(tmp_path / str(n)).read_text("utf-8") for n in range(100)] == [new for _, new in pairs]
