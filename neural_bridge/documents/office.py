"""Word, Excel, PowerPoint and HTML as markdown. Only the child may import this: see `_converters`."""

import csv
import html
import io
import re
import sys
from datetime import datetime, time
from pathlib import Path
from types import ModuleType
from zipfile import ZipFile

from neural_bridge.documents.limits import MAX_UNPACKED_BYTES, check_length
from neural_bridge.errors import Fixable

_TOO_LARGE = "It unpacks to more than I can read, so send only the part that matters, or a PDF."
_MAX_TAGS = 50_000  # Far above a newsletter's, and a few seconds' work.
_BODY_PART = re.compile(r"word/document\d*\.xml|ppt/slides/slide\d+\.xml")
_TEXT_RUN = re.compile(rb"<[wa]:t(?: [^<>]*)?>([^<]*)")


def _converters(*unused: str) -> ModuleType:
    """Importing any converter imports them all, so what this run will not use is kept from loading.

    markitdown takes a library that will not import for an extra that is not installed. It insists on
    magika, which only guesses file types and loads onnxruntime, telemetry client and all.
    """
    sys.modules.setdefault("magika", ModuleType("magika"))
    for name in "pandas", *unused:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    from markitdown import converters

    return converters


def from_html(markup: str) -> str:
    if markup.count("<") > _MAX_TAGS:
        raise Fixable("Its body is too long to read, so send only the part that matters.")
    return str(_converters("mammoth", "pptx").HtmlConverter().convert_string(markup).markdown)


def read(path: Path, kind: str) -> str:
    _check_size(path)
    if kind == "xlsx":
        return _workbook(path)
    converter = (
        _converters("pptx").DocxConverter() if kind == "docx" else _converters("mammoth").PptxConverter()
    )
    from markitdown import ArchiveLimitExceeded, StreamInfo

    with path.open("rb") as file:
        try:
            return str(converter.convert(file, StreamInfo()).markdown)
        except ArchiveLimitExceeded:
            raise Fixable(_TOO_LARGE) from None


def _check_size(path: Path) -> None:
    """Refuse at once what would be refused after a long conversion."""
    with ZipFile(path) as archive:
        # zipfile reads no more of a member than its declared size.
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise Fixable(
                f"It unpacks to more than {MAX_UNPACKED_BYTES // 10**6} MB, "
                "so send only the part that matters."
            )
        characters = 0
        for part in filter(_BODY_PART.fullmatch, archive.namelist()):
            for run in _TEXT_RUN.finditer(archive.read(part)):
                characters += len(html.unescape(run[1].decode(errors="replace")))
                check_length(characters)


def _workbook(path: Path) -> str:
    """markitdown's own reader goes through pandas, which makes 501 of "00501" and rounds to seven digits."""
    from openpyxl import load_workbook  # type: ignore[import-untyped]

    sheets, characters = {}, 0
    with path.open("rb") as file:  # Given a path, openpyxl would judge it by its extension.
        for sheet in load_workbook(file, read_only=True, data_only=True, keep_links=False).worksheets:
            sheet.reset_dimensions()  # Some programs declare too few cells, and some a million empty rows.
            rows = []
            for values in sheet.iter_rows(values_only=True):
                if cells := _cells(values):
                    rows.append(cells)
                    characters += sum(len(cell) + len(" | ") for cell in cells)
                    check_length(characters)
            if rows:
                sheets[sheet.title] = rows
    return "\n\n".join(f"## {title}\n{_table(rows)}" for title, rows in sheets.items())


def _cells(values: tuple[object, ...]) -> list[str]:
    cells = [_cell(value) for value in values]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _cell(value: object) -> str:
    if isinstance(value, datetime) and value.time() == time.min:
        return str(value.date())
    if isinstance(value, float):
        return f"{value:.15g}"  # Excel's own precision, which shows 0.1 + 0.2 as 0.3.
    return "" if value is None else str(value)


def _table(rows: list[list[str]]) -> str:
    converter = _converters("mammoth", "pptx").CsvConverter()
    from markitdown import StreamInfo

    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return str(converter.convert(io.BytesIO(text.getvalue().encode()), StreamInfo(charset="utf-8")).markdown)
