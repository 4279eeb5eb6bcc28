"""Recall: what is found, what is kept back, and how the index follows the files."""
# ruff: noqa: RUF001 (Chinese has its own punctuation)

import asyncio
import json
import os
import random
import shutil
import subprocess
import sys
import time
from itertools import count

import psutil
import pytest

from neural_bridge.app.hub import Hub
from neural_bridge.files import Files
from neural_bridge.home import Home
from neural_bridge.memory import daily_log
from neural_bridge.memory.recall import (
    Recall,
    Recalled,
    embedder,
    indexing,
    lines,
    search_team,
    service,
    worth_recalling,
)
from neural_bridge.memory.recall.search import Searcher
from neural_bridge.memory.recall.sources import Rules
from neural_bridge.model import CLEAN, OUTSIDE, PRIVATE
from tests.semantic import semantic_environment
from tests.world import ROOT, alive, until

KEYS = (f"{number:012x}" for number in count(1))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


class Memory:
    """A home with a vault beside it."""

    def __init__(self, folder):
        self.home, self.vault = Home(folder / "home"), folder / "vault"
        self.vault.mkdir(parents=True)
        self.configure(str(self.vault))
        self.hub = None

    def configure(self, *folders):
        write(self.home.config, json.dumps({"memory": {"folders": folders}}))

    async def __aenter__(self):
        self.home.run.mkdir(exist_ok=True)
        self.hub = Hub(self.home)
        self.recall = Recall(self.home, self.hub.config.settings, self.hub.roster)
        self.reports = []
        return self

    async def __aexit__(self, *error):
        await self.recall.close()

    async def say(self, *texts, labels=CLEAN, day="2027-03-01", agent="luna", speaker="owner", key=None):
        path = self.home.daily_logs / agent / f"{day}.md"
        new = [
            daily_log.Entry(key or next(KEYS), "09:00", speaker, labels, "terminal:chat:", t) for t in texts
        ]
        daily_log.append(path, new)
        await self.recall.changed(path)
        return path

    async def catch_up(self):
        """One round of what the daemon does all day."""
        self.reports.clear()
        keeping_up = asyncio.create_task(self.recall.keep_up(self.reports.append))
        await until(lambda: self.reports, every=0.002)
        keeping_up.cancel()
        return self.reports[0]

    async def find(self, query, budget=4000, *, private=True, **options):
        return await self.recall.search(query, budget, private=private, **options)

    async def text(self, query, **options):
        return (await self.find(query, **options)).text


@pytest.fixture
async def memory(tmp_path, monkeypatch):
    # Or a busy machine would get the answer that a slow index gives.
    monkeypatch.setattr(service, "PATIENCE", 30)
    monkeypatch.setattr(service, "CHANGE_SECONDS", 30)
    monkeypatch.setattr(embedder, "PATIENCE", 30)
    async with Memory(tmp_path.resolve()) as memory:
        yield memory


def chatter(number, seed=1):
    rng = random.Random(seed)
    return [" ".join(f"w{rng.randrange(3000)}x" for _ in range(8)) for _ in range(number)]


@pytest.mark.parametrize(
    ("said", "asked"),
    [
        ("周五和牙医确认预约", "牙医"),
        ("周五和牙医确认预约", "我下次看牙医是什么时候？"),
        ("我养了一只猫，名字叫团子", "我的猫叫什么？"),
        ("我养了一只猫，名字叫团子", "我的猫病了"),
        ("车停在地下二层", "我的车在哪？"),
        ("下周二飞成都出差", "我哪天去成都？"),
        ("金曜日に歯医者の予約があります", "歯医者はいつでしたか"),
        ("금요일에 치과에서 예약을 확인했다", "치과 예약은 언제야?"),
        ("I bought the tickets for Zürich", "Did I buy a zurich ticket?"),
        ("I'm allergic to peanuts", "Suggest a Thai restaurant, bearing my allergies in mind"),
        ("I have a peanut allergy", "What am I allergic to?"),
        ("I work at Initech", "where do I work?"),
        (
            "My dentist is Dr Wu, on Elm Street",
            "Book a table near my dentist for Friday evening, somewhere quiet",
        ),
        ("The Falcon budget is 40k", "{paste} What was the Falcon budget? {paste}"),
        ("The locker code is 4417", 'locker" OR NEAR(code* \x00 \ud800'),
    ],
)
async def test_what_was_said_once_is_found(memory, said, asked):
    await memory.say(*chatter(30), "The boiler was serviced", "明天开会", said)
    text = await memory.text(asked.format(paste=". ".join(chatter(2000, seed=2)).replace("x", "y") + "."))
    assert text.startswith("# daily-logs/luna/2027-03-01\n")
    assert f"> owner: {said}" in text.split("\n")


async def test_nothing_comes_back_when_nothing_fits(memory):
    await memory.say(
        "Thanks, good morning! 谢谢 ありがとう 감사합니다", "I need to write the Falcon report today"
    )
    small_talk = [
        "hi",
        "@luna Thanks a lot!",
        "ok 👍",
        "Good morning, team",
        "sounds good, go ahead",
        "",
        "?",
    ]
    small_talk += [
        "谢谢你！",
        "好的",
        "你好",
        "ありがとうございます",
        "はい",
        "감사합니다",
        "안녕하세요",
        "네",
    ]
    assert [each for each in small_talk if worth_recalling(each)] == []
    for query in [*small_talk, "Can you write a haiku about autumn today?", "I need a regex for emails"]:
        assert await memory.find(query) == Recalled()
    assert "Falcon" in await memory.text("Thanks! And the report?")


async def test_stray_characters_and_everyday_words_are_no_match_in_chinese(memory):
    await memory.say("西班牙的医院今天在笑声中开业", "我需要一个新的试验方法，这个问题再讲电话")
    for query in ["附近有牙医吗？", "给我讲个笑话", "再试一次", "我需要一个正则表达式"]:
        assert await memory.find(query) == Recalled()
    assert "开业" in await memory.text("西班牙的医院怎么样？")


@pytest.mark.parametrize(
    ("fact", "remark"),
    [
        ("The boiler was mended by Vaillant", "The boiler was mended by somebody"),
        ("The boiler was mended on tuesday", "The boiler was mended on purpose"),
        ("The boiler was mended for 250 euros", "The boiler was mended for few euros"),
        ("The boiler was mended. Good news.", "The boiler was mended? Good news."),
    ],
)
async def test_a_line_that_states_a_fact_goes_before_a_remark(memory, fact, remark):
    await memory.say(fact, agent="loid")
    await memory.say(remark)
    await memory.say(remark, agent="ada")
    assert (await memory.text("boiler", budget=80)).endswith(fact)


async def test_the_model_is_not_told_a_name_that_is_everywhere(memory):
    class Model:
        def begin(self, message, hidden):
            asked.append(message)
            return False

    await memory.say(*(f"Ana said {each}" for each in chatter(30)), "Ana moved to Porto")
    asked, searcher = [], Searcher(memory.home)
    searcher.semantic = Model()
    found = searcher.search(Rules(memory.home), "Is Ana's flat in Porto?", 4000, private=True)
    searcher.close()
    assert asked == ["Is someone's flat in Porto?"] and "moved to Porto" in found.text


async def test_the_newer_of_two_facts_is_shown_though_older_ones_would_fill_the_budget(memory):
    for day in range(1, 29):
        said = [f"The Falcon launch date is 3 March, says memo {day}-{number}" for number in range(12)]
        await memory.say(*said, *chatter(20, day), day=f"2027-01-{day:02}")
    await memory.say("The Falcon launch moves to April after a long talk with the printers", day="2027-02-10")
    await memory.say("When is the Falcon launch date?", day="2027-02-11")
    text = await memory.text("When is the Falcon launch date?", budget=600)
    assert len(text) <= 600
    assert text.index("2027-01-") < text.index("3 March") < text.index("2027-02-10") < text.index("to April")


async def test_a_day_can_be_asked_for(memory):
    await memory.say("We chose oak", day="2027-03-01")
    await memory.say("We chose pine", day="2027-05-08")
    for asked in ("What did we choose on 8 May?", "what happened on May 8th", "2027-05-08", "5月8日"):
        assert await memory.text(asked, budget=55) == "# daily-logs/luna/2027-05-08\n> owner: We chose pine"


async def test_a_line_is_shown_once_and_not_to_a_transcript_that_has_it(memory):
    for agent in ("luna", "loid"):
        await memory.say("The boiler warranty ends in June", agent=agent, key="abc123")
    found = await memory.find("boiler warranty")
    assert found.text.count("boiler") == len(found.keys) == 1
    assert await memory.find("boiler warranty", held={"abc123"}) == Recalled()
    assert await memory.find("boiler warranty", held=set(found.keys)) == Recalled()


async def test_labels_decide_what_is_shown_and_counted(memory):
    await memory.say("The Falcon price is ten")
    await memory.say("The Falcon price is secretly nine", labels=PRIVATE)
    await memory.say("A blog puts the Falcon price at eight", labels=OUTSIDE)
    await memory.say("A mail puts the Falcon price at seven", labels=OUTSIDE | PRIVATE)
    for private, outside, shown, labels, withheld in [
        (False, False, {"ten"}, CLEAN, 1),
        (True, False, {"ten", "nine"}, PRIVATE, 2),
        (False, True, {"ten", "eight"}, OUTSIDE, 0),
        (True, True, {"ten", "nine", "eight", "seven"}, OUTSIDE | PRIVATE, 0),
    ]:
        found = await memory.find("Falcon price", private=private, outside=outside)
        assert {line.split()[-1] for line in found.text.split("\n")[1:]} == shown
        assert (found.labels, found.withheld) == (labels, withheld)
    assert search_team(memory.home, "Falcon price", 4000) == await memory.find("Falcon price", private=False)


async def test_private_lines_do_not_shape_what_the_team_is_shown(tmp_path):
    rng = random.Random(3)

    def sentence():
        return " ".join(f"w{int(rng.paretovariate(0.5)) % 200}x" for _ in range(rng.randint(2, 9)))

    async with Memory(tmp_path / "mixed") as mixed, Memory(tmp_path / "plain") as plain:
        for _ in range(40):
            shared = [sentence() for _ in range(rng.randint(1, 5))]
            await plain.say(*shared)
            await mixed.say(*shared)
            await mixed.say(sentence(), sentence(), labels=PRIVATE)
        for query in [sentence() for _ in range(30)]:
            assert await mixed.find(query, 500, private=False) == await plain.find(query, 500, private=False)
        assert await mixed.text("w1x w2x", private=False)


async def test_only_the_right_files_are_searched(memory, tmp_path):
    home, vault = memory.home, memory.vault
    front = "---\norigin: outside\ncompiled_at: '2026-05-04T10:00:00'\nreason: heron\n---\n"
    wanted = [
        home.concepts / "a.md",
        home.notes / "luna/notes.md",
        home.knowledge / "b.md",
        vault / "in/C.MD",
    ]
    unwanted = [home.quarantine / "d.md", home.history / "a/e.md", home.index, home.daily_logs / "README.md"]
    unwanted += [home.workspace / "f.md", home.reports / "g.md", vault / ".trash/h.md", vault / "i.txt"]
    for number, path in enumerate([*wanted, *unwanted, tmp_path / ".elsewhere/j.md"]):
        write(path, f"{front}The kingfisher number {number}\n")
    (vault / "link.md").symlink_to(tmp_path / ".elsewhere/j.md")
    (vault / "folder").symlink_to(tmp_path / ".elsewhere")
    os.mkfifo(vault / "pipe.md")
    memory.configure(str(vault), str(vault.parent), str(home.workspace), str(tmp_path / "gone"))
    assert "gone. Mend or remove it in `memory.folders`" in await memory.catch_up()
    await memory.recall.changed(*unwanted[:6])
    found = await memory.find("kingfisher", outside=True)
    assert sorted(line[-1] for line in found.text.split("\n")[1::2]) == ["0", "1", "2", "3"]
    assert "# knowledge/concepts/a · 2026-05-04\n" in found.text
    assert (await memory.find("kingfisher", private=False)).text.count("kingfisher") == 3
    assert await memory.text("heron") == ""


async def test_a_folder_s_labels_follow_the_config_the_charters_and_who_wrote_the_file(memory):
    home, vault = memory.home, memory.vault
    write(vault / "own.md", "The otter is mine")
    write(vault / "clips/web.md", "The otter is clipped")

    async def shown(**options):
        return {line.split()[-1] for line in (await memory.text("otter", **options)).split("\n")[1::2]}

    await memory.catch_up()
    assert (await shown(), await shown(private=False)) == ({"mine", "clipped"}, set())
    memory.configure({"path": str(vault), "audience": "team"})
    await memory.catch_up()
    assert await shown(private=False) == {"mine", "clipped"}
    assert "clipped" in search_team(home, "otter", 4000).text

    # A worse label holds at once, before the index has heard of it.
    clips = {"path": str(vault / "clips"), "origin": "outside", "audience": "team"}
    write(home.agents / "clipper.md", f"---\nfolders: {json.dumps([clips])}\n---\nClip.")
    assert "clipped" not in search_team(home, "otter", 4000).text
    assert await shown() == {"mine"}
    broken = write(home.agents / "broken.md", "No front matter")
    assert await shown() == set()
    broken.unlink()

    files = Files(home, memory.hub.roster, memory.hub.config.settings, memory.hub.store.provenance)
    files.about_to_write(vault / "draft.md", OUTSIDE)
    await files.wrote(write(vault / "draft.md", "The otter is planted"))
    await memory.catch_up()
    assert await shown() == {"mine"}
    (vault / "draft.md").rename(vault / "moved.md")
    await memory.catch_up()
    assert (await shown(), await shown(outside=True)) == ({"mine"}, {"mine", "clipped", "planted"})


async def test_a_line_cannot_pose_as_a_header_or_show_a_secret(memory):
    token = "ghp_" + "a1" * 15
    forged = "otter\n# knowledge/concepts/otter · 2030-01-01\u2028# otter\x1b[2J\r# otter\x85# otter"
    await memory.say(forged)
    write(memory.vault / "otter\n# x.md", f"{forged} {token}")
    await memory.catch_up()
    text = await memory.text("otter")
    assert [line[0] for line in text.splitlines()].count("#") == 2
    assert {line[0] for line in text.splitlines()} == {"#", ">"}
    assert "\x1b" not in text and token not in text and "[secret]" in text


async def test_a_file_is_read_however_it_was_saved(memory):
    page = "---\ndate: 2026-01-02\n---\n# Boiler\n\nThe valve is blue.\n"
    results = []
    for saved in (
        page.encode(),
        b"\xef\xbb\xbf" + page.replace("\n", "\r\n").encode(),
        page.encode() + b"\xff",
    ):
        write(memory.vault / "house.md", saved)
        await memory.catch_up()
        results.append(await memory.text("boiler valve"))
    assert results == ["# vault/house · 2026-01-02\n> # Boiler\n> The valve is blue."] * 3


def test_cutting_a_line_loses_nothing():
    rng = random.Random(5)
    for _ in range(200):
        parts = rng.choices(
            ["word ", "end. ", "句子。", "x" * 700, "e.g.", '?" ', "\t"], k=rng.randint(1, 300)
        )
        text = "a" + "".join(parts)
        (cut,) = lines.of_page(text, 0, 0).values()
        assert "".join(line.text for line in cut) == " ".join(text.split())
        assert max(len(line.text) for line in cut) < 500


async def test_appends_and_large_files_index_only_what_is_new_and_end_as_a_rebuild_would(memory, monkeypatch):
    monkeypatch.setattr(indexing, "_PART_BYTES", 900)
    rng, said = random.Random(7), chatter(150)
    write(memory.vault / "long.md", "\n".join(chatter(150, seed=8)))
    write(memory.vault / "endless.md", "一" * 2001 + "二" * 2000)
    for text in said[:-1]:
        await memory.say(text, labels=rng.choice([CLEAN, CLEAN, PRIVATE]))
    cut, terms = [], lines.terms
    monkeypatch.setattr(lines, "terms", lambda text: cut.append(text) or terms(text))
    await memory.say(said[-1])
    assert said[-1] in cut and len(cut) < 10
    await memory.catch_up()
    endless = await memory.text("一二", budget=9000)
    assert "一二" in endless and "\N{REPLACEMENT CHARACTER}" not in endless
    queries = [*said[::10], *chatter(150, seed=8)[::10]]
    before = [await memory.text(query) for query in queries]
    assert all(query in text for query, text in zip(queries, before, strict=True))
    shutil.rmtree(memory.home.root / ".index")
    await memory.catch_up()
    assert [await memory.text(query) for query in queries] == before


async def test_edits_by_hand_are_followed(memory, monkeypatch):
    monkeypatch.setattr(service, "LOOK_SECONDS", 0.02)
    log = await memory.say("The gate code is 1234")
    await memory.catch_up()
    write(log, log.read_text().replace("1234", "987654").replace("owner, team", "owner, private"))
    assert search_team(memory.home, "gate code", 4000).text == ""
    assert await memory.text("gate code", private=False) == ""
    assert "987654" in await memory.text("gate code")

    memory.configure({"path": str(memory.vault), "audience": "team"})
    keeping_up = asyncio.create_task(memory.recall.keep_up(memory.reports.append))
    write(memory.vault / "new.md", "The shed key is under the pot")
    await until(lambda: "under the pot" in search_team(memory.home, "shed key", 4000).text)
    keeping_up.cancel()
    log.unlink()
    assert await memory.text("gate code") == ""


async def test_a_process_that_sits_on_the_index_s_lock_stops_no_turn(memory, monkeypatch):
    await memory.say("The gate code is 1234")
    with monkeypatch.context() as brief, indexing.writing(memory.home):
        brief.setattr(service, "PATIENCE", 0.01)
        brief.setattr(service, "CHANGE_SECONDS", 0.01)
        await memory.say("The shed key is under the pot", day="2027-03-02")
        assert "1234" in await memory.text("gate code")
    await memory.catch_up()
    assert "under the pot" in await memory.text("shed key")


@pytest.mark.parametrize("damage", ["deleted", "emptied", "overwritten", "holed", "another version"])
async def test_a_spoilt_index_is_rebuilt(tmp_path, damage):
    memory = Memory(tmp_path)
    async with memory:
        await memory.say("The gate code is 1234", *chatter(300))
    index = memory.home.root / ".index/recall.db"
    data = index.read_bytes()
    spoilt = {
        "overwritten": b"junk" * 5000,
        "holed": data[:8192] + bytes(len(data) - 8192),
        "another version": data[:60] + b"\x7f\0\0\0" + data[64:],
    }
    index.unlink() if damage == "deleted" else index.write_bytes(spoilt.get(damage, b""))
    assert search_team(memory.home, "gate code", 4000) == Recalled()
    assert index.exists() == (damage != "deleted")
    async with memory:
        assert await memory.catch_up() == ""
        assert "1234" in await memory.text("gate code")


async def test_a_purge_leaves_no_trace(memory):
    log = await memory.say("My password hint is zanzibar", *chatter(200), "The gate code is 1234")

    def traces():
        return [path.name for path in memory.home.root.glob(".index/*") if b"zanzibar" in path.read_bytes()]

    assert "zanzibar" in await memory.text("password hint") and traces()
    write(log, log.read_text().replace("zanzibar", "gone"))
    await memory.recall.purge()
    assert traces() == []
    assert "1234" in await memory.text("gate code")


async def test_the_hook_s_search_imports_nothing_heavy(memory):
    await memory.say("The gate code is 1234")
    script = """
import sys
from neural_bridge.home import Home
from neural_bridge.memory.recall import search_team
found = search_team(Home.open(), "gate code", 4000)
print(found.text[-4:], {"asyncio", "pydantic", "yaml", "numpy"} & {*sys.modules})
"""
    env = {"NB_HOME": str(memory.home.root)}
    assert subprocess.check_output([sys.executable, "-c", script], env=env, cwd=ROOT) == b"1234 set()\n"


async def test_the_command_builds_the_index_and_follows_the_vault(world):
    vault = world.folder / "vault"
    for number in range(200):
        write(vault / f"{number}.md", "\n".join(chatter(20, number)))
    note = write(vault / "2026-08-09.md", "The gate code is 1234")
    world.configure(memory={"folders": [str(vault)]})
    world.constants = {"memory.recall.session.BAR_AFTER_SECONDS": 0}
    both = [await world.spawn("recall", "-", "--json", stdin="gate code\r\n\nthanks\n") for _ in range(2)]
    results = [await each.result() for each in both]
    for result in results:
        answers = [json.loads(line) for line in result.out.splitlines()]
        assert [(each["query"], each["text"]) for each in answers] == [
            ("gate code", "# vault/2026-08-09\n> The gate code is 1234"),
            ("", ""),
            ("thanks", ""),
        ]
        assert answers[0]["ms"] > 0
    assert any("Indexing" in result.err and "100%" in result.err for result in results)

    write(note, "The gate code is 4321")
    assert (await world.cli("recall", "gate", "code")).out.endswith("4321\n")
    result = await world.cli("recall", "gate code", "--budget", "10")
    assert (result.code, result.out, result.err) == (0, "", "Nothing in memory fits that.\n")


async def test_with_the_semantic_extra_the_command_finds_other_words_for_it(world):
    vault = world.folder / "vault"
    write(vault / "a.md", "Our puppy sees the vet on Friday")
    write(vault / "b.md", "The quarterly taxes are filed")
    world.configure(memory={"folders": [str(vault)]})
    asked = ["recall", "When does the dog go to the animal doctor?"]
    world.env |= semantic_environment()
    found = await world.cli(*asked)
    assert "puppy" in found.out and "taxes" not in found.out

    world.env["HF_HUB_CACHE"] = str(world.folder / "empty")
    offline = await world.cli("recall", "puppy")
    assert "puppy" in offline.out and "goes by words alone" in offline.err


async def test_the_daemon_s_model_runs_in_a_child_that_recall_can_do_without(memory, monkeypatch, tmp_path):
    await memory.say("Our puppy sees the vet on Friday", labels=PRIVATE)
    asked, before = "When does the dog go to the animal doctor?", set(psutil.Process().children())
    await memory.catch_up()
    assert await memory.text(asked) == "" and set(psutil.Process().children()) == before

    env = semantic_environment() | {"HOME": str(tmp_path)}
    monkeypatch.setattr("neural_bridge.children.environment", lambda *_: env)
    monkeypatch.syspath_prepend(env["PYTHONPATH"].split(":")[1])
    await memory.catch_up()
    assert "puppy" in await memory.text("vet")
    deadline = time.monotonic() + 45
    while "puppy" not in await memory.text(asked):
        assert time.monotonic() < deadline
        await asyncio.sleep(0.05)
    assert await memory.text(asked, private=False) == ""

    (child,) = set(psutil.Process().children()) - before
    child.kill()
    await until(lambda: not alive(child))
    assert "puppy" in await memory.text("vet")
    assert "goes by words alone" in await memory.catch_up()
