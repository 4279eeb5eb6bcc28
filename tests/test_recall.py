"""Recall: what is found and what is kept back."""
# ruff: noqa: RUF001 (Chinese has its own punctuation)

import os
import random
import subprocess
import sys

import pytest

from neural_bridge.memory.recall import (
    Recalled,
    search_team,
    worth_recalling,
)
from neural_bridge.memory.recall.search import Searcher
from neural_bridge.memory.recall.sources import Rules
from neural_bridge.model import CLEAN, OUTSIDE, PRIVATE
from tests import recalling
from tests.recalling import Memory, chatter, write
from tests.world import ROOT

memory = recalling.memory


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


FACTS = {
    "I prefer short answers": ["how do I like my answers?"],
    "I'm off next week": ["am I around next week?", "when am I off?"],
    "I use Neovim": ["which editor do I use?"],
    "we decided to go with Go": ["are we using Go?"],
    "I work at Acme": ["Luna, where do I work?", "That didn't work. Where do I work?"],
    "my cat is called Luna": ["who is Luna?", "Luna", "thanks, and how old is Luna?"],
    "the crash is in https://github.com/ana/shop/issues/7": ["see github.com/ana/shop/issues/7"],
}


async def test_the_owner_s_questions_find_their_own_lines_and_remarks_find_nothing(memory):
    for number, fact in enumerate(FACTS):
        await memory.say(f"@luna {fact}", *chatter(3, number))
    write(memory.home.owner_card, "# The owner\n\nKeeps bees")
    await memory.catch_up()
    for fact, questions in FACTS.items():
        for question in questions:
            assert fact in await memory.text(question), question
    for remark in [
        "nice work, thanks Luna",
        "thank you luna!",
        "Luna, write a haiku",
        "That didn't work",
        "it's still not working",
        "how do I use rsync?",
        "look at https://github.com/owner/notes/issues/1?tab=bees",
    ]:
        assert await memory.text(remark) == "", remark


async def test_only_the_owner_s_statements_fit_by_everyday_words(memory):
    await memory.say("I use a checklist", speaker="luna")
    await memory.say("Should I use tabs?", "Use the stairs")
    assert await memory.text("which editor do I use?") == ""


@pytest.mark.parametrize(("case", "day"), [(str, "2027-03-05"), (str.lower, "2027-03-01")])
async def test_what_became_of_a_fact_is_found_by_the_fact_s_own_words(memory, case, day):
    await memory.say(case("I applied to Acme"), day="2027-01-01")
    await memory.say(case("@luna I work at Acme as a data engineer"), *chatter(20))
    await memory.say(case("I quit Acme"), "@luna I like tea", day=day)
    await memory.say("I want a long post about data privacy laws", *chatter(20, 2), day=day)
    await memory.say("I sued Acme", labels=PRIVATE, day=day)
    await memory.say("I own Acme", labels=OUTSIDE, day=day)
    text = await memory.text("Where do I work?", private=False)
    assert case("I quit Acme") in text
    assert [word for word in ("applied", "tea", "privacy", "sued", "own Acme") if word in text] == []


async def test_a_turn_is_not_given_its_standing_pages_bare_titles_or_proposals(memory):
    home = memory.home
    write(home.owner_card, "\n".join(["# The owner", "- Keeps  bees", *chatter(40), "- Sells bees too"]))
    write(home.notes / "luna/notes.md", "# Notes\n\n- The bees swarm in May")
    write(home.notes / "loid/notes.md", "# Notes\n\n- The bees are a hobby")
    write(memory.vault / "empty.md", "# Bees")
    await memory.say("- bees: unjudged", speaker="Proposed concepts")
    await memory.catch_up()
    words = ["Keeps", "Sells", "swarm", "hobby", "# Bees", "# Notes", "# The owner", "unjudged"]
    for agent, shown in [("", words[:4]), ("luna", ["Sells", "hobby"])]:
        text = await memory.text("bees", agent=agent)
        assert [word for word in words if word in text] == shown
    assert "luna/notes" not in text


async def test_the_skill_s_command_shows_only_what_the_hooks_would(memory):
    for labels, price in [(CLEAN, "ten"), (PRIVATE, "nine"), (OUTSIDE, "eight")]:
        await memory.say(f"The Falcon price is {price}", labels=labels)
    write(memory.home.run / "program", f"{sys.executable}\n{ROOT / 'neural_bridge'}\n")
    plugin = ROOT / "plugins/neural-bridge-core"
    command = (plugin / "skills/team-memory/SKILL.md").read_text().split("```")[1].removeprefix("sh")
    env = {"NB_HOME": str(memory.home.root), "CLAUDE_PLUGIN_ROOT": str(plugin), "PATH": os.defpath}

    def search(words):
        script = command.replace("the words to look for", words)
        return subprocess.check_output(["/bin/sh", "-c", script], env=env, text=True)

    assert search("Falcon's price $(").endswith(
        "\n\n# daily-logs/luna/2027-03-01\n> owner: The Falcon price is ten\n"
    )
    assert search("otters") == "Nothing in memory fits that.\n"
