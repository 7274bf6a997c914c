"""The values of `data.pattern` and `data.classes`, with which users say what their data means."""

import operator
import re
from typing import Annotated, Any, TypeAlias

from pydantic import AfterValidator, BeforeValidator

from builder.errors import suggest
from builder.spec.fields import OneOrMany

FIELDS = ("label", "split", "group", "fold")
FIELD = re.compile(r"\{([^{}]*)\}")
NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
SIGNS = {">=": operator.ge, "<=": operator.le, "!=": operator.ne, ">": operator.gt, "<": operator.lt}
COMPARISON = re.compile(rf"\s*({'|'.join(SIGNS)})\s*({NUMBER.pattern})\s*")
MOST_WILDCARDS = 8  # in one name. Each more multiplies the time that a path takes to fail


def _pattern(text: str) -> str:
    text = FIELD.sub(lambda field: f"{{{field[1].strip().lower()}}}", text.replace("\\", "/").removeprefix("./"))
    for name in FIELD.findall(text):
        if name not in FIELDS:
            hint = {"class": "use {label}", "patient": "use {group}"}.get(name) or suggest(name, FIELDS)
            raise ValueError(f"{{{name}}} is not known; {hint}, or * for a part that says nothing")
    if not text or re.search("[{}]", FIELD.sub("", text)) or text.startswith(("/", "../")):
        raise ValueError(f"'{text}' should be a path inside the data, such as {{group}}/{{label}}/*")
    if max(text.count("**"), *(len(re.findall("[*#{]", name)) for name in text.split("/"))) > MOST_WILDCARDS:
        raise ValueError(f"'{text}' has more than the limit of {MOST_WILDCARDS} wildcards in one name")
    return f"{text}**" if text.endswith("/") else text


def _all_or_none_have_labels(patterns: tuple[str, ...]) -> tuple[str, ...]:
    if len({"{label}" in pattern for pattern in patterns}) > 1:
        raise ValueError("every pattern needs a {label}, unless all labels come from elsewhere")
    return patterns


def comparisons(text: str) -> list[tuple[str, float]]:
    """Those of a condition such as ">= 1 and < 3". A label has none."""
    matches = [COMPARISON.fullmatch(piece) for piece in re.split(",|&|and", text.replace("≥", ">=").replace("≤", "<="))]
    return [(match[1], float(match[2])) for match in matches if match] if all(matches) else []


def _as_mapping(value: Any) -> Any:
    if isinstance(value, dict):
        return value
    if value is None:
        return {}
    return {"*": None} | {str(name): name for name in (value if isinstance(value, list | tuple) else [value])}


def _has_names(classes: dict[str, Any]) -> dict[str, Any]:
    for name, labels in classes.items():
        if not name.strip() or labels == ():
            raise ValueError("each class needs a name and its labels, as in {animal: [cat, dog]}")
    return classes


Patterns: TypeAlias = Annotated[
    tuple[Annotated[str, AfterValidator(_pattern)], ...],
    OneOrMany,
    BeforeValidator(lambda value: () if value is None else value),
    AfterValidator(_all_or_none_have_labels),
]
# Each class with the labels that become it. A label with None is dropped, and "*" stands for all other labels.
Classes: TypeAlias = Annotated[
    dict[str, Annotated[tuple[str, ...] | None, OneOrMany]],
    BeforeValidator(_as_mapping, json_schema_input_type=dict[str, Any] | list[str | float] | None),
    AfterValidator(_has_names),
]
