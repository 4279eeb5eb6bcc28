"""Checks what people and models write against a schema, and says what is wrong in plain words."""

import difflib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast, get_args

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from neural_bridge.errors import Fixable

MAX_FILE_BYTES = 64_000
_MAX_VALUES = 5_000
_CURLY = re.compile("[\u2018\u201c]([^\u2018\u201c\u201d]*)[\u2019\u201d]")

_Key = tuple[str | int, ...]
_Item = TypeVar("_Item")
_Schema = TypeVar("_Schema", bound=BaseModel)


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def _as_list(value: object) -> object:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value


Several = Annotated[tuple[_Item, ...], BeforeValidator(_as_list)]
"""A list, which may also be written as one value or with commas."""


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the closest choice, or all of them when none is close."""
    choices = list(choices)
    close = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean `{close[0]}`?" if close else f"Use one of: {', '.join(choices)}."


def choose(word: str, choices: Iterable[str]) -> str:
    """The choice that `word` spells, in any letter case."""
    spellings = {choice.lower(): choice for choice in choices}
    if word.lower() not in spellings:
        raise ValueError(f"`{word}` is not available. {nearest(word, spellings.values())}")
    return spellings[word.lower()]


def one_of(*choices: str) -> AfterValidator:
    return AfterValidator(lambda word: choose(word, choices))


def explain(error: ErrorDetails, schema: type[BaseModel], within: _Key = ()) -> str:
    key = ".".join(part for part in (*within, *error["loc"]) if isinstance(part, str))
    match error["type"]:
        case "extra_forbidden":
            for part in error["loc"][:-1]:
                inner = get_args(schema)[0] if isinstance(part, int) else schema.model_fields[part].annotation
                schema = cast(type[BaseModel], inner)
            return f"unknown key `{key}`. {nearest(str(error['loc'][-1]), schema.model_fields)}"
        case "missing":
            return f"`{key}` is missing. Add it."
        case "value_error":
            return f"`{key}`: " * bool(key) + str(error["ctx"]["error"])
        case "model_type" | "dict_type":
            return f"`{key}` should hold keys and values."
        case "bool_parsing":
            return f"`{key}` should be true or false."
        case "tuple_type":
            return f"`{key}` should be a list."
        case "int_parsing":
            return f"`{key}` should be a whole number, in digits only."
        case _:
            return f"`{key}`: {error['msg']}."


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise Fixable(f"{path} is larger than {MAX_FILE_BYTES:,} bytes. Shorten it.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise Fixable(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise Fixable(f"Cannot read {path}: {error.strerror}.") from error


def straightened(value: str) -> str:
    """Without the curly quotes that TextEdit and phones put for straight ones around a value."""
    return quoted[1].strip() if (quoted := _CURLY.fullmatch(value)) else value


class Document:
    """A YAML mapping that knows each key's line.

    Keys are read in lower case, and values as text for a schema to convert, so that YAML's own guesses
    (`no` is false, `12:30` is 750) never apply. A key with no value counts as absent.
    """

    def __init__(self, path: Path, text: str, first_line: int = 1) -> None:
        self.path = path
        self._first_line = first_line
        self._lines: dict[_Key, int] = {(): first_line}
        try:
            node = yaml.compose(text.replace("\N{NO-BREAK SPACE}", " "), yaml.SafeLoader)
            data = self._value(node, ()) if node else None
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from error
        except yaml.reader.ReaderError as error:
            line = first_line + text.count("\n", 0, error.position)
            raise Fixable(f"{path}, line {line}: an invisible control character. Retype the line.") from error
        except RecursionError as error:
            raise Fixable(f"{path} is nested too deeply. Remove some levels.") from error
        if not isinstance(data, dict | None):
            raise Fixable(f"{self.where()}: expected `key: value` lines, with a space after the colon.")
        self.data: dict[str, Any] = data or {}

    def where(self, *key: str | int) -> str:
        while key not in self._lines:
            key = key[:-1]
        return f"{self.path}, line {self._lines[key]}"

    def check(
        self, schema: type[_Schema], data: object, within: _Key = (), context: Mapping[str, Any] | None = None
    ) -> _Schema:
        """Validate `data`, which stands at the key `within`."""
        try:
            return schema.model_validate(data, context=context)
        except ValidationError as invalid:
            problems = (
                f"{self.where(*within, *error['loc'])}: {explain(error, schema, within)}"
                for error in invalid.errors()
            )
            raise Fixable("\n".join(problems)) from invalid

    def _value(self, node: yaml.Node, key: _Key) -> Any:
        if isinstance(node, yaml.ScalarNode):
            text = node.value.strip() if node.style else straightened(node.value)
            return None if node.tag.endswith(":null") else text
        if isinstance(node, yaml.SequenceNode):
            items = (self._child(item, item, (*key, index)) for index, item in enumerate(node.value))
            return [item for item in items if item is not None]
        mapping = {}
        for name_node, value_node in node.value:
            name = name_node.value.lower() if isinstance(name_node, yaml.ScalarNode) else "?"
            mapping[name] = self._child(name_node, value_node, (*key, name))
        return {name: value for name, value in mapping.items() if value is not None}

    def _child(self, start: yaml.Node, node: yaml.Node, key: _Key) -> Any:
        line = start.start_mark.line + self._first_line
        if key in self._lines:
            raise Fixable(f"{self.where(*key)}: `{key[-1]}` is set again on line {line}. Keep one of them.")
        if len(self._lines) > _MAX_VALUES:
            raise Fixable(f"{self.path} holds more than {_MAX_VALUES:,} values. Shorten it.")
        self._lines[key] = line
        return self._value(node, key)

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> Fixable:
        problem = error.problem or "not valid YAML"
        mark = error.context_mark if "scanning" in (error.context or "") else None
        mark = mark or error.problem_mark
        line = self._first_line + (mark.line if mark else 0)
        cure = "Check the indentation, brackets and quotes there."
        if "mapping values" in problem:
            cure = (
                'Put a value that holds a colon in quotes (`key: "Use when: x"`), and check the indentation.'
            )
        elif "\\t" in problem:
            cure = "Use spaces, not tabs."
        elif "'`'" in problem:
            cure = "Remove the lines of backticks, or put that value in quotes."
        elif "cannot start any token" in problem:
            cure = "Put that value in quotes."
        return Fixable(f"{self.path}, line {line}: {problem}. {cure}")
