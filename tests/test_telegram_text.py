"""What a model writes, as Telegram is asked to show it."""

import random
import re

import pytest

from neural_bridge.transports.telegram.render import render
from tests.standins.telegram.limits import formatted
from tests.standins.telegram.world import units


def sendable(markdown, reserve=0):
    messages = render(markdown, reserve=reserve)
    for text, entities in messages:
        assert units(text) <= 4096 - reserve and len(entities) <= 100
        assert all(entity.length > 0 for entity in entities)
        assert not re.search("[\ufdd0-\ufdef]", text)
        formatted(text, [entity.to_dict() for entity in entities])
    return messages


def shown(markdown):
    return "\n".join(text for text, _ in sendable(markdown))


def styled(markdown):
    return [
        (each.type, text.encode("utf-16-le")[2 * each.offset :][: 2 * each.length].decode("utf-16-le"))
        for text, entities in sendable(markdown)
        for each in entities
    ]


def table(*rows):
    header, *body = ("| " + " | ".join(row) + " |" for row in rows)
    return "\n".join([header, "|" + "---|" * len(rows[0]), *body])


@pytest.mark.parametrize(
    "text",
    [
        "example.org/a_b and example.org/c_d hold List<int> and 2 * 3 * 4",
        "$5 and $6, $HOME/$USER and $$",
        "a || b || c",
        "2*3*4 and 2**8 or 3**9",
        "src/*/a/*.py, pkg/__init__.py, __main__ and example.org/_a_/b",
        "~5 to ~6 or a~b~c",
        "a <b>tag</b>, <!-- a comment --> and &lt;",
        "one\ntwo\n\nthree",
        "[1]: https://example.org/source",
        "[](https://example.org) and handlers[0](event)",
        '<div class="a">\n  <p>*Tom* &amp; `Jerry`</p>\n\n    <br>\n</div>',
        "<script>\nlet a = b_ * _c;\n</script>",
        "an unfinished **thought and [link](https://exa",
    ],
)
def test_text_arrives_intact(text):
    assert shown(text) == text


def test_markup_becomes_entities():
    markdown = "### Plan\n🙂 **$5** *now* ~~then~~ `a<b || $c` [docs](https://example.org/?a=1&b=_c_)\n> said"
    assert shown(markdown) == "Plan\n🙂 $5 now then a<b || $c docs\nsaid"
    assert styled(markdown) == [
        ("bold", "Plan"),
        ("bold", "$5"),
        ("italic", "now"),
        ("strikethrough", "then"),
        ("code", "a<b || $c"),
        ("text_link", "docs"),
        ("blockquote", "said"),
    ]
    assert render(markdown)[0][1][5].url == "https://example.org/?a=1&b=_c_"
    assert shown("# One\n## Two\n- [ ] \\$3 <https://example.org>") == "One\nTwo\n☐ $3 https://example.org"


def test_code_is_left_alone_even_unfinished():
    code = "<div>\n| a | b |\n|---|---|\n  # \\$x = y[0](z) \\< 1"
    [(text, [entity])] = sendable(f"```c++\n{code}")
    assert (text, entity.type, entity.language) == (code, "pre", "c++")


def test_code_in_a_list_has_lines_of_its_own():
    markdown = "1. Run\n   ```\n   make\n   ```\n   and **wait**"
    assert shown(markdown) == "1. Run\nmake\nand wait"
    assert styled(markdown) == [("pre", "make"), ("bold", "wait")]


@pytest.mark.parametrize(
    "url",
    [
        "/notes/a.md",
        "#top",
        "http://localhost:8000",
        "https://example.org:99999",
        "mailto:a@example.org",
        "tg://user?id=1",
        "TG://user?id=1",
        "tg&#58;//user?id=1",
        "tg://emoji?id=1234567890123456789",
    ],
)
def test_a_link_that_is_not_to_the_web_stays_text(url):
    markdown = f"see [this]({url}), ![that]({url}) and <{url}>"
    assert sendable(markdown) == [(markdown, ())]


@pytest.mark.parametrize("markdown", ["", " \n\t", "\u200b", "```py\n", "#"])
def test_nothing_to_show_is_no_message(markdown):
    assert render(markdown) == []


def test_a_narrow_table_is_a_monospace_block():
    markdown = table(["#", "Name"], ["1", "**牙医**"], ["-", "`a|b`"])
    assert styled(markdown) == [("pre", "# | Name\n--+-----\n1 | 牙医\n- | a|b")]


def test_a_wide_table_is_a_block_for_each_row():
    rows = [[f"task{n}", "open", "a long note " * 10 + "end" if n == 7 else "soon"] for n in range(110)]
    markdown = table(["Task", "State", "# of notes"], *rows)
    assert len(markdown) < 3100
    blocks = [block for text, _ in sendable(markdown) for block in text.split("\n\n")]
    assert blocks == [f"Task: {task}\nState: {state}\n# of notes: {note}" for task, state, note in rows]
    assert styled(markdown) == [("bold", f"Task: {row[0]}") for row in rows]


def test_a_table_keeps_links_surplus_cells_and_empty_columns():
    markdown = table(["", "Source", "Due"], ["one", "[docs](https://example.org/a/long/path)", "", "extra"])
    assert shown(markdown) == "· Source · Due\n\none\nSource: docs\n• extra"
    assert ("text_link", "docs") in styled(markdown)


def test_long_code_is_split_between_lines():
    code = [f"    line({n})" for n in range(600)]
    parts = styled("```py\n" + "\n".join(code) + "\n```")
    assert len(parts) == 3 and {type for type, _ in parts} == {"pre"}
    assert "\n".join(text for _, text in parts).split("\n") == code


def test_no_entity_is_lost_to_the_cap():
    assert len(styled("**a** `b` " * 150)) == 300


def test_an_unbroken_run_is_cut_between_characters():
    assert "".join(text for text, _ in sendable("🙂" * 5000, reserve=1)) == "🙂" * 5000


SHAPES = [
    *("@ @ @ ", "**@** ", "*@ `@`* ", "🙂@ ", "<@> ", "$@$ ", "||@|| ", "@\n", "\n\n", "@ " * 40),
    *("[@](https://example.org) ", "[@](@) ", "\n# @\n", "\n- @\n  - @\n", "\n1. ## @\n   @\n", "\n> @\n"),
    *("\n```\n@\n  @\n```\n", "\n- @\n  ```\n  @\n  ```\n  @\n", "\n<div>\n  @\n</div>\n\n", "\n[@]: @\n"),
    *("\n\n| a | b |\n|---|---|\n| @ | @ | @ |\n\n", "\n\n| a | b |\n|-|-|\n| @ | @ @ @ @ @ @ @ @ |\n\n"),
]


@pytest.mark.parametrize("seed", range(30))
def test_every_word_arrives_once_and_in_order(seed):
    rng, numbers = random.Random(seed), iter(range(10**6))
    shapes = "".join(rng.choices(rng.sample(SHAPES, 8), k=400))
    markdown = re.sub("@", lambda _: f"w{next(numbers)}", shapes)
    markdown = markdown[: rng.randrange(len(markdown))]
    text = "\n".join(text for text, _ in sendable(markdown, rng.choice([0, 30, 3900])))
    assert re.findall(r"\bw\d+\b", text) == re.findall(r"\bw\d+\b", markdown)


@pytest.mark.parametrize("seed", range(10))
def test_noise_is_still_sendable(seed):
    rng = random.Random(seed)
    pieces = [
        *"*_`~|<>[]()!#$&\\-: \t\r\0\ud800\ufdd0🙂a",
        "\n",
        "\n",
        "```",
        "\n|-|\n",
        "](http://a.b",
        "1. ",
    ]
    for _ in range(100):
        sendable("".join(rng.choices(pieces, k=rng.randrange(80))), rng.choice([0, 4090]))
