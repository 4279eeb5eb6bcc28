"""Changes one value in config.yaml. It splices the text, so the owner's comments and layout stay."""

import json
from pathlib import Path

import yaml

from neural_bridge.config import Settings
from neural_bridge.errors import Fixable
from neural_bridge.home import replace_text
from neural_bridge.schema import Document, read_text

Value = bool | int | str | list[int | str] | dict[str, str]


def put(path: Path, section: str, key: str, value: Value) -> None:
    """Set it or, given a list, add those items to the ones that are there."""
    raw = path.read_bytes() if path.exists() else b""
    text = read_text(path) if raw else ""
    before = Document(path, text).data
    had = before.get(section, {}).get(key, [])
    if isinstance(value, list):
        had = [item.strip() for item in had.split(",") if item.strip()] if isinstance(had, str) else had
        wanted: object = [*had, *map(str, value)]
    else:
        wanted = value if isinstance(value, str | dict) else json.dumps(value)
    expected = {**before, section: {**before.get(section, {}), key: wanted}}
    if expected == before:
        return
    Document(path, "").check(Settings, {section: expected[section]})
    new = _spliced(text + "\n" * (not text.endswith("\n")), section, key, value, had)
    try:
        # YAML has more forms than the splice knows, such as anchors. None may change another setting.
        understood = Document(path, new).data == expected
    except Fixable:
        understood = False
    if not understood:
        raise Fixable(f"Setup cannot edit {path} as it is laid out. Give `{section}.{key}` {_flow(value)}.")
    new = "\ufeff" * raw.startswith(b"\xef\xbb\xbf") + (new.replace("\n", "\r\n") if b"\r\n" in raw else new)
    try:
        mode = path.stat().st_mode if path.exists() else 0o600
        replace_text(path, new)
        path.chmod(mode)
    except OSError as error:
        raise Fixable(f"Cannot write {path}: {error.strerror}.") from error


def _flow(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _spliced(text: str, section: str, key: str, value: Value, had: list[str]) -> str:
    root = yaml.compose(text.replace("\N{NO-BREAK SPACE}", " "), yaml.SafeLoader)
    entry = f"{key}: {_flow(value)}"
    if not (outer := _pair(root, section)):
        if isinstance(root, yaml.MappingNode) and root.flow_style:
            return _added(text, root, f"{section}: {{{entry}}}")
        indent = " " * root.value[0][0].start_mark.column if isinstance(root, yaml.MappingNode) else ""
        return f"{text}\n{indent}{section}:\n{indent}  {entry}\n".lstrip("\n")
    name, mapping = outer
    if not isinstance(mapping, yaml.MappingNode):
        if mapping.value or getattr(root, "flow_style", False):
            return _replaced(text, mapping, f"{{{entry}}}")
        return _line_after(text, name, f"{' ' * name.start_mark.column}  {entry}")
    if not (inner := _pair(mapping, key)):
        return _added(text, mapping, entry)
    node = inner[1]
    if not isinstance(value, list):
        return _replaced(text, node, _flow(value))
    if not isinstance(node, yaml.SequenceNode):
        return _replaced(text, node, _flow([*had, *value]))
    items = [_flow(item) for item in value]
    between = ", " if node.flow_style else f"\n{' ' * node.start_mark.column}- "
    return _added(text, node, ("" if node.flow_style else "- ") + between.join(items))


def _pair(node: yaml.Node | None, key: str) -> tuple[yaml.Node, yaml.Node] | None:
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return next((pair for pair in pairs if str(pair[0].value).lower() == key), None)


def _replaced(text: str, node: yaml.Node, new: str) -> str:
    start, end = node.start_mark.index, node.end_mark.index
    return text[:start] + " " * (start == end) + new + text[end:]


def _last(node: yaml.CollectionNode) -> yaml.Node:
    last: yaml.Node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return last


def _added(text: str, node: yaml.CollectionNode, entry: str) -> str:
    if node.flow_style:
        at = _last(node).end_mark.index if node.value else node.end_mark.index - 1
        return text[:at] + ", " * bool(node.value) + entry + text[at:]
    leaf: yaml.Node = node
    # A block ends only where the next thing begins, past comments that belong to that.
    while isinstance(leaf, yaml.CollectionNode) and not leaf.flow_style:
        leaf = _last(leaf)
    return _line_after(text, leaf, " " * node.start_mark.column + entry)


def _line_after(text: str, node: yaml.Node, line: str) -> str:
    at = text.index("\n", node.end_mark.index - 1) + 1
    return f"{text[:at]}{line}\n{text[at:]}"
