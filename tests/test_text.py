"""Splitting messages and taking replies apart, with seeded random texts."""

import json
import random

import pytest
from markdown_it import MarkdownIt

from neural_bridge.core.reply import Reply, visible
from neural_bridge.errors import Fixable
from neural_bridge.markdown import literal, mentions, printable
from neural_bridge.transports.split import size, split

WORDS = ["alpha", "β", "😀😀", "周五", "`x`", "*y*", "a_b", "https://example.org/p", "List<int>", "actions"]
HANDOFF = {"action": "handoff", "to": "echo", "task": "SECRET ``` task"}


def sentence(rng):
    if rng.random() < 0.05:
        return rng.choice("x😀") * rng.randrange(100, 900)
    return " ".join(rng.choices(WORDS, k=rng.choice([0, 1, 5, 20, 90])))


def document(rng):
    blocks = []
    for _ in range(rng.randrange(1, 12)):
        body = "\n".join(sentence(rng) for _ in range(rng.randrange(1, 8)))
        if rng.random() < 0.4:
            marker = rng.choice(["```", "````", "~~~"])
            quoted = "\n```actions\n[]\n```" if marker != "```" else ""
            body = f"{marker}{rng.choice(['', 'python', 'c++'])}\n{body}{quoted}\n{marker}"
        blocks.append(body)
    return "\n\n".join(blocks)


def code_and_prose(texts):
    """What an independent parser finds in and out of fences, without white space. Every fence must close."""
    code = prose = ""
    for text in texts:
        *tokens, end = [
            token for token in MarkdownIt("zero").enable("fence").parse(text + "\n\nEND") if token.content
        ]
        assert (end.type, end.content) == ("inline", "END")
        code += "".join(token.content for token in tokens if token.type == "fence")
        prose += "".join(token.content for token in tokens if token.type == "inline")
    return "".join(code.split()), "".join(prose.split())


def test_parts_fit_are_balanced_and_lose_nothing():
    for seed in range(300):
        rng = random.Random(seed)
        text, limit = document(rng), rng.choice([200, 500, 2000])

        parts = split(text, limit)

        assert all(part.strip() and size(part) <= limit for part in parts), seed
        assert code_and_prose(parts) == code_and_prose([text]), seed


def test_an_unfinished_text_splits_as_the_finished_one_will():
    for seed in range(200):
        rng = random.Random(seed)
        text = document(rng)

        early = split(text[: rng.randrange(len(text) + 1)], 500)

        assert all(size(part) <= 500 for part in early), seed
        assert early[:-2] == split(text, 500)[: len(early[:-2])], seed


def test_any_jumble_of_fences_still_fits():
    pieces = ["```", "`" * 70, "~~~", "```py", "    ", " " * 300, "\n", "\n", "x" * 150, "😀" * 40]
    for seed in range(500):
        text = "".join(random.Random(seed).choices(pieces, k=40))

        parts = split(text, 200)

        assert all(part.strip() and size(part) <= 200 for part in parts), seed
        assert "".join(parts).count("x") == text.count("x"), seed


def test_no_prefix_of_an_answer_shows_its_actions_block():
    for seed in range(60):
        rng = random.Random(seed)
        before, after = document(rng)[-300:].replace("`", "").replace("~", ""), rng.choice(["", "\nBye."])
        marker, tag = rng.choice(["```", "````", "~~~"]), rng.choice(["actions", " Actions ", "json actions"])
        items = json.dumps([HANDOFF], indent=rng.choice([None, 2]))
        answer = f"Hi {before}\n{marker}{tag}\n{items}\n{marker}{after}"

        reply = Reply.parse(answer)

        assert [request.task for request in reply.requests()] == [HANDOFF["task"]], seed
        assert "SECRET" not in reply.text and marker not in reply.text, seed
        assert all(reply.text.startswith(visible(answer[:end])) for end in range(len(answer))), seed


def test_a_quoted_block_is_only_text():
    block = f"```actions\n{json.dumps([HANDOFF])}\n```"
    quoted = [
        f"````markdown\n{block}\n````",
        *(mark + block.replace("\n", "\n" + mark) for mark in ("> ", "    ")),
    ]
    for text in [*quoted, *(document(random.Random(seed)) for seed in range(100))]:
        reply = Reply.parse(text)
        assert (reply.text.strip(), reply.requests()) == (text.strip(), [])


@pytest.mark.parametrize(
    ("block", "complaint"),
    [
        ("[{]", "not valid JSON"),
        ("[" * 5000, "not valid JSON"),
        (json.dumps(HANDOFF), "one JSON array"),
        (json.dumps([HANDOFF] * 6), "the most is 5"),
        ("[1]", "item 1 must be an object"),
        ('[{"action": "create_isue"}]', "Did you mean `create_issue`?"),
        (
            json.dumps([HANDOFF, {**HANDOFF, "priorty": 1}]),
            "item 2 (handoff): unknown key `priorty`. Did you",
        ),
        (json.dumps([{**HANDOFF, "priority": 2}]), "`priority`"),
        ('[{"action": "close_issue", "issue_number": true}]', "`issue_number`: should be a number"),
        ('[{"action": "remove_label", "issue_number": 1, "labels": [".."]}]', "a label needs a name"),
        (json.dumps([{"action": "create_issue", "title": "x" * 257, "body": ""}]), "`title`"),
    ],
    ids=range(11),
)
def test_an_invalid_block_names_its_fault(block, complaint):
    with pytest.raises(Fixable) as raised:
        Reply.parse(f"```actions\n{block}\n```").requests()
    assert complaint in str(raised.value)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("@Luna, and (@senior_pm). @luna's", ["luna", "senior-pm"]),
        ("请问@luna你好", ["luna"]),
        ("me@luna.example @luna.example https://example.org/@luna @content/package @/etc/hosts", []),
        ("`@luna` and\n```\n@echo\n```\n> @social said", []),
    ],
)
def test_mentions(text, names):
    assert mentions(text) == names


def test_literal_text_renders_as_itself():
    for seed in range(300):
        text = "".join(
            random.Random(seed).choices(["a", " ", "*", "_", "[x](y)", "<b>", "&lt;", "\\", "\n"], k=9)
        )

        [_, inline, _] = MarkdownIt().parse(f"Filed: {literal(text)} end")

        assert {token.type for token in inline.children} <= {"text", "code_inline"}, seed
        assert "".join(token.content for token in inline.children).split() == f"Filed: {text} end".split(), (
            seed
        )


def test_control_characters_are_made_harmless():
    assert printable("a\r\nb\x1b[2J\ud83d\t😀") == "a\nb�[2J�\t😀"
