"""A model's markdown as Telegram messages: plain text with entities, split after rendering."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import groupby, zip_longest

import telegram
from telegramify_markdown import MessageEntity as Span
from telegramify_markdown import RenderConfig, convert

from neural_bridge.markdown import lines

MAX_TEXT = 4096
MAX_ENTITIES = 100
PHONE_COLUMNS = 36
LONGEST_COLUMN_NAME = 40

# Narrower than what Telegram takes. One URL that it refuses fails the whole message.
_URL = r"(?i:https?)://[\w-]++(?:\.[\w-]++)++(?::[1-9][0-9]{0,3}|:[1-5][0-9]{4})?(?=[/?#)>\s]|\Z)"
_LINKABLE = re.compile(_URL + r"(?:[/?#]\S{0,2000})?")

# What the converter would drop or misread crosses it disguised as Unicode noncharacters. Unlike a
# backslash, a disguise does no harm inside code, and taking it off moves no entity.
_PLAIN = "<$|&~*_:([#-+.)"
_DISGUISES = "".join(chr(0xFDD0 + index) for index in range(len(_PLAIN)))
_HIDE, _SHOW = str.maketrans(_PLAIN, _DISGUISES), str.maketrans(_DISGUISES, _PLAIN)
_ITEM = r"(?:[-*+]|[0-9]{1,9}[.)])[ \t]"
_MISREAD = re.compile(
    rf"""(?P<escaped>\\.)
    | [$|&] | <(?!{_URL}[^\s<>]*+>)                     # Maths, spoilers, character references, HTML
    | (?<!~)~(?!~)                                      # About ~5
    | (?<=[A-Za-z0-9])\*(?=[A-Za-z0-9]) | (?<=[0-9])\*\*(?=[0-9])
    | (?<=/)\*++(?=/|\.\w) | (?<=/)_++(?=\w) | \b__[a-z]++__\b     # Globs, paths and __init__
    | (?<=\]): | \[(?=\]\()                             # Link definitions and links without a label
    | (?<=\])\((?!<?{_URL})                             # Links that Telegram could refuse, and tg://
    | ^(?:[ \t>]*+{_ITEM}){{10}}                        # Lists so deep that indenting them is quadratic
    """,
    re.VERBOSE | re.MULTILINE,
)
# Inside a list, the converter runs a heading into the text around it.
_LIST_HEADING = re.compile(rf"^((?:[ \t>]*+{_ITEM})++ *+|(?:> ?)*+[ \t]{{2,}}+)#(?=#{{0,5}} )", re.MULTILINE)
_UNSENDABLE = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufdd0-\ufdef]")
_VISIBLE = re.compile(r"[^\s\u180e\u200b-\u200f\u202a-\u202e\u2060\u2800\u3164\ufeff]")
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")

_HTML = re.compile(r" {0,3}<(?:!|\?|/?[A-Za-z][\w-]*+(?=[\s>]|/>|$))(?:.*>\s*+|[^>=]*+=[^>]*+)$")
_DELIMITER_ROW = re.compile(r"([ \t>]*+)(?=.*\|)\|?(?: *+:?-++:? *+(?:\||$))++\s*+")
_CELL = re.compile(r"((?:\\.|`[^`]*+`|[^|])*+)\|")
_BREAK = re.compile(r"<br ?/?>")
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")


def render(markdown: str, *, reserve: int = 0) -> list[tuple[str, tuple[telegram.MessageEntity, ...]]]:
    """Messages that each leave `reserve` UTF-16 units free. None at all if nothing would show."""
    if not 0 <= reserve <= MAX_TEXT - 2:
        raise ValueError(f"A message cannot reserve {reserve} of its {MAX_TEXT} units")
    markdown = _UNSENDABLE.sub("\N{REPLACEMENT CHARACTER}", re.sub(r"\r\n?", "\n", markdown))
    text, spans = _convert("\n".join(_rewrite(markdown)))
    # From here on a character is a UTF-16 unit, so that an entity's offset is an index.
    text, spans = _set_blocks_apart(_ASTRAL.sub(_surrogates, text), _flatten(spans))
    return [
        (part.encode("utf-16-le", "surrogatepass").decode("utf-16-le"), entities)
        for part, entities in _split(text, spans, MAX_TEXT - reserve)
    ]


def _config() -> RenderConfig:
    config = RenderConfig.isolated()
    config.cite_expandable = False
    symbol = config.markdown_symbol
    symbol.heading_level_1 = symbol.heading_level_2 = symbol.heading_level_3 = symbol.heading_level_4 = ""
    symbol.image, symbol.unordered_list_item, symbol.task_uncompleted = "", "•", "☐"
    return config


def _convert(markdown: str) -> tuple[str, list[Span]]:
    markdown = _LIST_HEADING.sub(lambda match: match[1] + "#".translate(_HIDE), markdown)
    markdown = _MISREAD.sub(lambda match: match["escaped"] or match[0].translate(_HIDE), markdown)
    text, spans = convert(markdown, latex_escape=False, config=_config())
    for span in spans:
        span.url = span.url and span.url.translate(_SHOW)
        span.language = span.language and span.language.translate(_SHOW).split()[0]
    return text.translate(_SHOW), spans


def _rewrite(markdown: str) -> Iterator[str]:
    """The same lines, with tables laid out for a phone and HTML blocks fenced."""
    for fenced, group in groupby(lines(markdown), lambda line: line.fence is not None):
        run, start = [line.text for line in group], 0
        while start < len(run):
            end = start + 1
            if fenced:
                yield run[start]
            elif "|" in run[start] and end < len(run) and (rule := _DELIMITER_ROW.fullmatch(run[end])):
                prefix = rule[1]
                while end < len(run) and "|" in run[end] and run[end].startswith(prefix.rstrip()):
                    end += 1
                rows = [_cells(row.removeprefix(prefix)) for row in [run[start], *run[start + 2 : end]]]
                # A deep prefix would be repeated for every cell.
                yield from (prefix[:16] + line for line in _table(rows))
            elif _HTML.match(run[start]):
                end = _html_end(run, start)
                yield from _fenced(run[start:end], "html")
            else:
                yield run[start]
            start = end


def _html_end(run: list[str], start: int) -> int:
    """The block goes on past a blank line for as long as what follows is indented or a tag."""
    end = start + 1
    for index in range(end, len(run)):
        if run[index].strip():
            if index > end and run[index][0] not in "< \t":
                break
            end = index + 1
    return end


def _fenced(body: list[str], language: str = "") -> list[str]:
    marker = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", "\n".join(body)))])
    return [marker + language, *body, marker]


def _cells(row: str) -> list[str]:
    row = row.strip().removeprefix("|")
    row += "" if row.endswith("|") and not row.endswith("\\|") else " |"
    cells = [cell.strip().replace("\\|", "|") for cell in _CELL.findall(row)]
    return [cell if "`" in cell else _BREAK.sub(" ", cell) for cell in cells] or [""]


def _plain(cell: str) -> str:
    """A cell without its markup, and with the addresses of its links."""
    text, spans = _convert(f"x {cell}")  # After a word, "-" or "#" cannot open a block.
    return " ".join([text[2:], *(f"({span.url})" for span in spans if span.url and span.url != text[2:])])


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide - sum(bool(unicodedata.combining(character)) for character in text)


def _table(rows: list[list[str]]) -> list[str]:
    if 3 * max(map(len, rows)) > PHONE_COLUMNS:
        return list(_blocks(rows))
    plain = [[_plain(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip_longest(*plain, fillvalue="")]
    if sum(widths) + 3 * (len(widths) - 1) > PHONE_COLUMNS:
        return list(_blocks(rows))
    header, *body = (
        " | ".join(cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=False))
        for row in plain
    )
    return _fenced([header.rstrip(), "-+-".join("-" * width for width in widths), *map(str.rstrip, body)])


def _blocks(rows: list[list[str]]) -> Iterator[str]:
    """A paragraph for each row: a line for each cell, named by its column, and the first in bold."""
    names, body = [_plain(cell) for cell in rows[0]], rows[1:]
    filled = {index for row in body for index, cell in enumerate(row) if cell}
    if any(len(name) > LONGEST_COLUMN_NAME or (name and at not in filled) for at, name in enumerate(names)):
        yield from ("", _escape(" · ".join(names)))
    for row in body:
        yield ""
        for index, cell in enumerate(row):
            if not cell:
                continue
            name = names[index] if index < len(names) else ""
            if len(name) > LONGEST_COLUMN_NAME:
                name = name[:LONGEST_COLUMN_NAME] + "…"
            label = f"{_escape(name)}: " if name else "• " if index else ""
            if index:
                yield label + cell
            elif "](" in cell:
                yield (label or "• ") + cell
            else:
                yield f"**{label}{_escape(_plain(cell))}**"
    yield ""


def _escape(text: str) -> str:
    return _PUNCTUATION.sub(r"\\\g<0>", text.strip())


def _surrogates(match: re.Match[str]) -> str:
    high, low = divmod(ord(match[0]) - 0x10000, 0x400)
    return chr(0xD800 + high) + chr(0xDC00 + low)


def _flatten(spans: list[Span]) -> list[Span]:
    """In order, and none inside another of its type, so that only a few are ever open at once."""
    kept, ends = [], dict[str, int]()
    for span in sorted(spans, key=lambda span: (span.offset, -span.length)):
        refused = span.type == "text_link" and not _LINKABLE.fullmatch(span.url or "")
        if not refused and span.offset >= ends.get(span.type, 0):
            kept.append(span)
            ends[span.type] = span.offset + span.length
    return kept


def _set_blocks_apart(text: str, spans: list[Span]) -> tuple[str, list[Span]]:
    """Inside a list, the converter leaves out the newlines around code and quotations."""
    blocks = [span for span in spans if span.type in ("pre", "blockquote")]
    edges = {edge for span in blocks for edge in (span.offset, span.offset + span.length)}
    cuts = sorted(edge for edge in edges if 0 < edge < len(text) and "\n" not in text[edge - 1 : edge + 1])
    for span in spans:
        end = span.offset + span.length
        span.offset += bisect_right(cuts, span.offset)
        span.length = end + bisect_left(cuts, end) - span.offset
    return "\n".join(text[a:b] for a, b in zip([0, *cuts], [*cuts, len(text)], strict=True)), spans


def _split(
    text: str, spans: list[Span], room: int
) -> Iterator[tuple[str, tuple[telegram.MessageEntity, ...]]]:
    """The library's `split_entities` cuts words, counts no entities and is quadratic."""
    start = taken = 0
    current: list[Span] = []
    while start < len(text):
        current = [span for span in current if span.offset + span.length > start]
        end, excess = start + room, taken + MAX_ENTITIES - len(current)
        if excess < len(spans):
            end = min(end, spans[excess].offset)
        end = _boundary(text, start, end)
        while taken < len(spans) and spans[taken].offset < end:
            current.append(spans[taken])
            taken += 1
        part = text[start:end].lstrip("\n")
        first, part = end - len(part), part.rstrip()
        if _VISIBLE.search(part):
            yield part, tuple(_clip(current, first, first + len(part)))
        start = end


def _boundary(text: str, start: int, limit: int) -> int:
    """Where to end a message: at a paragraph or a line if that half fills it, or else between words."""
    if limit >= len(text):
        return len(text)
    half = (start + limit) // 2
    for separator, earliest in ("\n\n", half), ("\n", half), (" ", half), ("\n", start), (" ", start):
        if (found := text.rfind(separator, earliest, limit)) >= 0:
            return found + len(separator)
    return limit - 1 if "\udc00" <= text[limit] <= "\udfff" else limit


def _clip(spans: list[Span], start: int, end: int) -> Iterator[telegram.MessageEntity]:
    for span in spans:
        first, last = max(span.offset, start), min(span.offset + span.length, end)
        if first < last:
            yield telegram.MessageEntity(
                span.type, first - start, last - first, url=span.url, language=span.language
            )
