"""YAML values that remember where they were written, and the errors that point there."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

from builder.errors import InputError

MOST_PROBLEMS_SHOWN = 50


class Place(NamedTuple):
    file: str
    folder: Path  # what a relative path written here is relative to
    line: int | None = None
    key: str = ""
    callers: tuple["Place", ...] = ()  # the block calls that led here, innermost first
    is_setting: bool = False  # laid over a config by the command line or a sweep

    def child(self, key: str | int) -> "Place":
        return self._replace(key=f"{self.key}.{key}" if self.key else str(key))

    @property
    def position(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"

    def problem(self, message: str) -> str:
        calls = "".join(f" (called from {caller.position}: {caller.key})" for caller in self.callers)
        return ": ".join(filter(None, (self.position, self.key, message))) + calls


class Located:
    place: Place

    def at(self, place: Place) -> Self:
        self.place = place
        return self


class Text(str, Located):
    """Any scalar. It stays text until a field's type says what it means, so `no` is never 0."""


class Null(Located):
    def __repr__(self) -> str:
        return "null"


class Items(list["Value"], Located):
    pass


class Table(dict[str, "Value"], Located):
    pass


Value: TypeAlias = Text | Null | Items | Table


def plain(value: Any) -> Any:
    """The same data with None for each Null, as pydantic and PyYAML want it."""
    if isinstance(value, Text):
        return str(value)
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return None if isinstance(value, Null) else value


@dataclass(frozen=True)
class Origin:
    """The YAML behind a validated object, so that later stages can name a line too."""

    value: Value = field(compare=False, repr=False)

    def place(self, path: Iterable[str | int]) -> Place:
        """The deepest place on the path that the file really has."""
        value = self.value
        for step in path:
            if isinstance(value, Table):
                value = value.get(str(step), value)
            elif isinstance(value, Items) and isinstance(step, int) and step < len(value):
                value = value[step]
        return value.place

    def problem(self, key: str, message: str) -> str:
        place = self.place(key.split("."))
        return (place if place.key else place._replace(key=key)).problem(message)

    def giving(self, key: str, value: str) -> str:
        """Advice to give a key this value, which never leads to the key being there twice."""
        is_given = isinstance(self.value, Table) and key in self.value
        return f"change `{key}` to `{value}`" if is_given else f"add `{key}: {value}`"

    def allowing(self, rule: str) -> str:
        """Advice to allow one more thing in a whole config."""
        return self.giving("allow", f"[{', '.join([*self.allowed, rule])}]")

    @property
    def allowed(self) -> list[str]:
        given = self.value.get("allow") if isinstance(self.value, Table) else None
        return [rule.lower() for rule in (given if isinstance(given, Items) else [given]) if isinstance(rule, Text)]


class ConfigError(InputError):
    """Everything that is wrong with a config, one problem to a line."""

    def __init__(self, *problems: str) -> None:
        self.problems = list(dict.fromkeys(problems))
        shown = self.problems[:MOST_PROBLEMS_SHOWN]
        if hidden := len(self.problems) - len(shown):
            shown.append(f"and {hidden:,} more")
        super().__init__("\n".join(shown))
