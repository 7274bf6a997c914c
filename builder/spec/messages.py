"""pydantic's findings, reworded as `file:line: key: what is wrong, and what would be right`."""

import re
from collections.abc import Iterator
from typing import get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from builder.errors import suggest
from builder.spec.document import THOUSANDS_COMMA
from builder.spec.fields import Section
from builder.spec.places import Origin

HIDDEN_FIELDS = {"kind", "origin", "method"}
SHOULD_BE = {
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "int_parsing_size": "a smaller number",
    "float_parsing": "a number",
    "float_type": "a number",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "string_type": "text",
    "tuple_type": "a list",
    "too_short": "a list with something in it",
    "string_pattern_mismatch": "a name of letters, digits, _, - and ., that starts with a letter",
    "dict_type": "a set of `key: value` lines",
    "too_long": "a shorter list",
    "model_type": "a set of `key: value` options",
    "model_attributes_type": "a name, or a set of `key: value` options",
}


def problems_in(error: ValidationError, origin: Origin, root: str = "") -> Iterator[str]:
    """`root` names the section that was validated, where that is not a whole config."""
    for details in error.errors(include_url=False):
        path = details["loc"]
        if details["input"] is None and details["type"] == "model_attributes_type" and isinstance(path[-1], int):
            continue  # a layer that the expander has already reported
        if details["type"] == "too_short" and details["input"]:
            continue  # short only because its items have errors of their own
        place = origin.place((*path, "type") if details["type"] == "union_tag_invalid" else path)
        if details["type"] == "missing":
            place = place.child(path[-1])
        yield place.problem(_reworded(details, root))


def _reworded(details: ErrorDetails, root: str) -> str:
    kind, value, context = details["type"], details["input"], details.get("ctx", {})
    if kind == "missing":
        return "is missing; add it"
    if kind == "extra_forbidden":
        *parents, key = map(str, details["loc"])
        if key.isdecimal():
            return THOUSANDS_COMMA
        hint = "put a space after the colon" if ":" in key else suggest(key, _keys_of(parents or [root] * bool(root)))
        return f"unknown key; {hint}"
    if kind == "value_error":
        return str(context["error"])
    if kind in ("literal_error", "union_tag_invalid"):
        word = str(context.get("tag", value))
        choices = re.findall("'(.*?)'", context.get("expected") or context["expected_tags"])
        found = "has no value" if value is None else f"'{word[:60]}' is not known"
        return f"{found}; {suggest(word, choices)}"
    wanted = SHOULD_BE.get(kind) or re.sub(r"^\w+ should (be )?", "", details["msg"])
    if value is None:
        return f"has no value; it should be {wanted}"
    shown = repr(value[:60]) if isinstance(value, str) else "a list" if isinstance(value, list) else "this"
    return f"{shown} should be {wanted}"


def _sections(base: type[Section] = Section) -> Iterator[type[Section]]:
    for section in base.__subclasses__():
        yield section
        yield from _sections(section)


def _keys_of(path: list[str]) -> list[str]:
    """pydantic's path ends in the section's tag if it has one, and otherwise in its lower-case class name."""
    name = path[-1] if path else "config"
    keys = {"config": ["extends", "blocks", "width", "depth", "when"], "method": ["activation", "repeat"]}.get(
        ["config", *path][-2:][0], []
    )
    for section in _sections():
        tag = section.model_fields.get("kind") or section.model_fields.get("type")
        if name in (get_args(tag.annotation) if tag else [section.__name__.lower()]):
            own = [key for key in section.model_fields if key not in HIDDEN_FIELDS]
            return own + keys if len(path) != 1 else own
    return keys
