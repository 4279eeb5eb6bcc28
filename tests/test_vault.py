"""The librarian audits the owner's notes and rebuilds their INDEX, within the trust table."""

import os
import random

import pytest

from neural_bridge.errors import Fixable
from neural_bridge.home import Home
from neural_bridge.memory.vault import index_page
from tests.standins.model import actions, use
from tests.test_lint import prose, write
from tests.world import said

REBUILD = actions({"action": "rebuild_index"})


def audit(**arguments):
    return use("mcp__team__vault", **arguments)


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.fixture
def notes(tmp_path):
    root, text = tmp_path.resolve() / "Notes", prose(random.Random(1))
    for name, content in {
        "INDEX.md": "# My notes\nStart at [[garden]].\n",
        "Garden.md": "[[Roses#Pruning]] [[compost]] ![[plan.png]] [[Lost page]] [[old]] [[Essay]]",
        "Plants/Roses.md": "Red.",
        "Plants/Soil.md": "---\naliases: [Compost]\n---\nBrown.",
        "Plants/plan.png": "",
        "Essay.md": text,
        "Essay.sync-conflict-20270101-101010-ABCDEFG.md": f"{text} and more",
        "Old.md": "Dusty.",
        "Journal/2020-01-01.md": text,
        "Templates/Day.md": "[[{{date}}]]",
        ".trash/Lost page.md": "[[hidden]]",
    }.items():
        write(root, name, content)
    for name in ("Old.md", "Journal/2020-01-01.md"):
        os.utime(root / name, (1e9, 1e9))
    write(tmp_path, "secret.md", "[[BEYOND]]")
    (root / "Linked.md").symlink_to(tmp_path / "secret.md")
    return root


async def test_the_librarian_audits_in_private_and_rebuilds_the_index(world, notes):
    clippings = {"path": str(notes / "Clippings"), "origin": "outside"}
    blog = {"path": str(notes / "Blog"), "audience": "team"}
    write(notes, "Blog/Post.md", "Public.")
    (notes / "Clippings").mkdir()
    grants = {"lookups": ["vault"], "actions": ["rebuild_index"]}
    world.configure(agents={"librarian": {"folders": [str(notes), clippings, blog]}, "luna": grants})
    await world.start("librarian")
    model, direct, general = world.model, world.discord.dm("librarian"), world.discord.general
    before = contents(notes)

    model.script("librarian", audit(), "Done." + REBUILD)
    await world.tell(direct, "audit my notes")

    conflict = "- Essay.sync-conflict-20270101-101010-ABCDEFG.md"
    assert model.asked("librarian")[-1].prompt.split("\n\n")[1:7] == [
        f"conflicts: 1\n{conflict}",
        "broken_links: 1\n- Garden.md links to Lost page",
        f"duplicates: 1\n- Essay.md, {conflict[2:]}",
        "unreadable: 0",
        f"orphans: 2\n- Blog/Post.md\n{conflict}",
        "stale: 1\n- Old.md",
    ]
    assert said(direct)[-1] == "✅ Rebuilt INDEX.md in Notes."
    index = (notes / "INDEX.md").read_text()
    assert index.startswith("# My notes\nStart at [[garden]].\n") and "2020" not in index
    assert "### Plants/\n- [[Plants/Roses|Roses]]\n- [[Plants/Soil|Soil]]\n" in index
    assert contents(notes) == before | {notes / "INDEX.md": index.encode()}

    # Where others read, only the folder that is open to them is looked at.
    model.script("librarian", audit(), "Ask me in private.")
    await world.tell(general, "@librarian audit my notes")
    shown = model.asked("librarian")[-1].prompt
    assert "Notes is private" in shown and "orphans: 1\n- Post.md" in shown and "Garden" not in shown

    # A clipping's name is outside text, in the audit and in the index alike.
    write(notes, "Clippings/Buy now.md", "Clipped.")
    write(notes, "New.md", "Fresh.")
    model.script("librarian", audit(check="orphans"), "Again." + REBUILD)
    await world.tell(direct, "and now?")
    assert "Blog/Post.md\n- Clippings/Buy now.md" in model.asked("librarian")[-1].prompt
    assert (notes / "INDEX.md").read_text() == index
    await world.tap(world.cards()[0])
    index = (notes / "INDEX.md").read_text()
    assert "[[New|New]]" in index and "Buy now" not in index

    model.script("luna", audit(), "I have none." + REBUILD)
    await world.tell(general, "@luna audit my notes")
    for text in (model.asked("luna")[-1].prompt, said(general)[-1]):
        assert "Add `agents: {luna: {folders: [~/Notes]}}` to config.yaml" in text


async def test_a_private_note_that_was_moved_to_an_open_folder_is_not_named_there(world, tmp_path):
    blog = tmp_path / "Blog"
    for number in range(101):
        write(blog, f"Post {number:03}.md", "Public.")
    world.configure(agents={"librarian": {"folders": [{"path": str(blog), "audience": "team"}]}})
    await world.start("librarian")
    world.model.script("librarian", use("Write", file_path="a.md", content="Mine."), "Saved.")
    await world.tell(world.discord.dm("librarian"), "note this")
    (world.home / "workspace/a.md").rename(blog / "Results of the scan.md")

    world.model.script("librarian", audit(folder="blog", check="orphans", page=2), "So." + REBUILD)
    await world.tell(world.discord.general, "@librarian the rest of the orphans?")

    assert "orphans: 102\n- Post 100.md\n- (a private note)" in world.model.asked("librarian")[-1].prompt
    assert "Post 100" in (index := (blog / "INDEX.md").read_text()) and "scan" not in index


def rebuild(root):
    page = index_page(root, Home(root / "Team"))
    page.write(page.starting_points)


def test_a_rebuild_keeps_every_line_of_the_owners_wherever_it_was_written(notes):
    rng, index = random.Random(2), (notes / "INDEX.md").rename(notes / "Index.md")
    write(notes, "Team/knowledge/quarantine/held.md", "Held.")
    index.write_bytes(b"\xef\xbb\xbf# Caf\xe9\r\n<!-- notes -->\r\nBelow a stray marker\r\n")
    index.chmod(0o600)
    mine = index.read_bytes().splitlines()
    for number in range(30):
        rebuild(notes)
        lines = index.read_bytes().split(b"\r\n")
        assert set(mine) <= set(lines) and b"\n" not in b"".join(lines) and b"held" not in b"".join(lines)
        mine.append(rng.choice([b"- [[Old|Old]] why %d", b"### Mine %d", b"- [[Unwritten %d]]"]) % number)
        lines.insert(rng.randint(3, len(lines)), mine[-1])
        index.write_bytes(b"\r\n".join(lines))
    rebuild(notes)
    settled = contents(notes)
    rebuild(notes)
    assert contents(notes) == settled and index.stat().st_mode & 0o777 == 0o600

    index.unlink()
    index.symlink_to(notes / "Old.md")
    with pytest.raises(Fixable, match="is a link"):
        rebuild(notes)
