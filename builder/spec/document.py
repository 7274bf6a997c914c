"""YAML bytes to located values. Built from parser events, so limits apply before anything is expanded."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import yaml

from builder.spec.places import ConfigError, Items, Null, Place, Table, Text, Value
from builder.support import limits

THOUSANDS_COMMA = "in YAML a comma separates values; write a number such as 1,024 as 1024"
CHECK_INDENTATION = "check the indentation: the `-` of each layer stands right below that of the layer before"
NULL_SPELLINGS = {"", "~", "null", "Null", "NULL"}


def read_file(path: Path, problems: list[str], *, is_sweep: bool = False) -> Table:
    place = Place(str(path), path.parent, is_setting=is_sweep)
    try:
        with path.open("rb") as file:
            content = file.read(limits.CONFIG_BYTES + 1)
    except OSError as error:
        raise ConfigError(place.problem(f"cannot be read: {error.strerror}")) from None
    return read_document(content, place._replace(line=1), problems)


def as_json(value: object) -> str:
    """Python values as text that is YAML too, so that they are validated as a file is."""

    def plain(other: Any) -> Any:
        if hasattr(other, "tolist"):  # NumPy's numbers and arrays
            return other.tolist()
        if isinstance(other, Path):
            return str(other)
        if isinstance(other, Mapping):
            return dict(other)
        raise TypeError(f"a config holds numbers, text, lists and dicts, and not a {type(other).__name__}")

    try:
        return json.dumps(value, ensure_ascii=False, default=plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise ConfigError(str(error)) from None


def read_document(content: bytes, place: Place, problems: list[str]) -> Table:
    if len(content) > limits.CONFIG_BYTES:
        raise ConfigError(
            place._replace(line=None).problem(f"is larger than the limit of {limits.CONFIG_BYTES:,} bytes")
        )
    document = read_value(content, place, problems)
    if not isinstance(document, Table):
        found = "is empty" if isinstance(document, Null) else "is not a set of `key: value` lines"
        needs = (
            "a sweep needs at least `models`" if place.is_setting else "a config needs at least `input` and `layers`"
        )
        raise ConfigError(place.problem(f"the file {found}; {needs}"))
    return document


def read_value(content: bytes, place: Place, problems: list[str]) -> Value:
    """Parse one YAML document. Problems that leave it readable are added to `problems`."""
    try:
        return _Reader(content, place, problems).document()
    except yaml.MarkedYAMLError as error:
        raise ConfigError(_syntax_problem(error, content, place)) from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        message = f"{error.reason}; save the file as UTF-8"
        raise ConfigError(_on_line(place, line).problem(message)) from None


def _on_line(place: Place, line: int) -> Place:
    return place._replace(line=line) if place.line else place


def _syntax_problem(error: yaml.MarkedYAMLError, content: bytes, place: Place) -> str:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    message = f"not valid YAML: {error.problem}"
    if error.context and error.context_mark:
        message += f" {error.context} that starts on line {error.context_mark.line + 1}"
    text = b"".join(content.splitlines()[line - 1 : line])
    if b"\t" in text:
        message += "; this line has a tab, and YAML needs spaces"
    elif text.startswith(b"```"):
        message += "; remove the ``` lines, which belong to Markdown"
    elif "\N{NO-BREAK SPACE}".encode() in content:
        message += "; the file has no-break spaces, as text from a web page does, and YAML needs plain ones"
    elif re.search(rb"pattern: *[\[{*#]|: *[<>]=? *[-.\d]|\* *[:,}]", text):
        message += "; put a pattern or a condition in quotes"
    elif "unexpected ':'" in message:
        message += "; put a space after each colon"
    elif "mapping values" in message:
        message += "; check the indentation, and quote text that contains ': '"
    elif "block" in message:  # PyYAML's word for what is laid out by indentation
        message += f"; {CHECK_INDENTATION}"
    return _on_line(place, line).problem(message)


def _swallows_a_layer(event: yaml.ScalarEvent) -> bool:
    """To YAML, a `- pool` that is indented too far goes on with the value above it."""
    assert event.start_mark and event.end_mark
    has_lines = not event.style and event.end_mark.line > event.start_mark.line
    return has_lines and bool(re.match(r"\w+\s+- [A-Za-z]", event.value))


class _Reader:
    def __init__(self, content: bytes, place: Place, problems: list[str]) -> None:
        self.events = yaml.parse(content, Loader=yaml.CSafeLoader)
        self.root = place
        self.problems = problems
        self.anchors: dict[str, tuple[Value, int, int]] = {}  # the value, its size and its height
        self.size = 0
        self.deepest = 0

    def document(self) -> Value:
        found: Value = Null().at(self.root)
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                place = self.place_of(event, self.root)
                value = self.value(event, place, depth=0)
                if isinstance(found, Null):
                    found = value
                elif not isinstance(value, Null):
                    raise ConfigError(place.problem("a second document starts here; keep one to a file"))
        return found

    def place_of(self, event: yaml.Event, place: Place) -> Place:
        assert event.start_mark is not None
        return _on_line(place, event.start_mark.line + 1)

    def grow(self, size: int, depth: int, place: Place) -> None:
        self.size += size
        self.deepest = max(self.deepest, depth)
        if self.size > limits.YAML_VALUES:
            raise ConfigError(place.problem(f"the file expands past the limit of {limits.YAML_VALUES:,} values"))
        if depth > limits.YAML_DEPTH:
            message = f"nested deeper than the limit of {limits.YAML_DEPTH} levels"
            raise ConfigError(place._replace(key="").problem(message))

    def value(self, event: yaml.NodeEvent, place: Place, depth: int) -> Value:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise ConfigError(place.problem(f"*{event.anchor} needs a finished &{event.anchor} above it"))
            value, size, height = self.anchors[event.anchor]
            self.grow(size, depth + height, place)
            return value
        if tag := getattr(event, "tag", None):
            raise ConfigError(place.problem(f"YAML tags are not allowed; remove {tag}"))
        size_before, deepest_before, self.deepest = self.size, self.deepest, depth
        self.grow(1, depth, place)
        if isinstance(event, yaml.ScalarEvent):
            if place.key.startswith(("layers.", "blocks.")) and _swallows_a_layer(event):
                raise ConfigError(place.problem(f"runs on into the next line; {CHECK_INDENTATION}"))
            is_null = not event.style and event.value in NULL_SPELLINGS
            value = Null().at(place) if is_null else Text(event.value).at(place)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.items(place, depth + 1)
        else:
            value = self.table(place, depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = value, self.size - size_before, self.deepest - depth
        self.deepest = max(self.deepest, deepest_before)
        return value

    def items(self, place: Place, depth: int) -> Items:
        items = Items().at(place)
        while isinstance(event := next(self.events), yaml.NodeEvent):
            if items and str(items[-1]).isdecimal() and re.fullmatch("0[0-9]{2}", getattr(event, "value", "")):
                self.problems.append(self.place_of(event, place).problem(THOUSANDS_COMMA))
            items.append(self.value(event, self.place_of(event, place.child(len(items))), depth))
        return items

    def table(self, place: Place, depth: int) -> Table:
        table = Table().at(place)
        lines: dict[str, int | None] = {}
        while isinstance(event := next(self.events), yaml.NodeEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise ConfigError(self.place_of(event, place).problem("a key must be a plain word"))
            key = event.value
            key_place = self.place_of(event, place if key == "<<" else place.child(key))
            value = self.value(cast(yaml.NodeEvent, next(self.events)), key_place, depth)
            if key == "<<":
                self.merge(table, value, key_place)
                continue
            if key in lines:
                first = f" (first on line {lines[key]})" if lines[key] else ""
                self.problems.append(key_place.problem(f"is given twice{first}; keep one"))
            lines[key] = key_place.line
            table[key] = value
        return table

    def merge(self, table: Table, value: Value, place: Place) -> None:
        for source in value if isinstance(value, Items) else [value]:
            if not isinstance(source, Table):
                raise ConfigError(place.problem("`<<` merges a set of keys, such as `<<: *defaults`"))
            for key, item in source.items():
                table.setdefault(key, item)
