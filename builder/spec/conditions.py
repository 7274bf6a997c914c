"""The `when` section: defaults that hold only for some trainings. Every key outside it wins over them."""

from collections.abc import Iterator

from pydantic import BaseModel, ValidationError

from builder.errors import suggest
from builder.spec.config import Head
from builder.spec.messages import problems_in
from builder.spec.overrides import merged
from builder.spec.places import Null, Origin, Table, Text, Value, plain
from builder.spec.recipe import Data, Train

SECTIONS: dict[str, type[BaseModel]] = {"head": Head, "data": Data, "train": Train}
DECIDING_KEYS = (("head", "task"), ("train", "start_from"))
OWN_HEAD_KEYS = {"dense", "output_layer", "init", "logit_scale"}


def with_defaults(document: Table, problems: list[str]) -> Table:
    """The document without its `when`, and with those defaults whose conditions it meets."""
    return _resolved(document, _conditions(document), problems)


def _conditions(document: Table) -> dict[str, bool]:
    """Where two give the same key, the later one wins."""
    head, train = document.get("head"), document.get("train")
    is_fine_tuning = isinstance(train, Table) and isinstance(train.get("start_from"), Text)
    task = head.get("task") if isinstance(head, Table) else None
    return {
        "from_scratch": not is_fine_tuning,
        "fine_tuning": is_fine_tuning,
        "plain_head": isinstance(head, Table) and OWN_HEAD_KEYS.isdisjoint(head),
        "not_regression": str(task).lower() != "regression",
    }


def _resolved(document: Table, conditions: dict[str, bool], problems: list[str]) -> Table:
    own = Table(document).at(document.place)
    cases = _checked(own.pop("when", Null().at(document.place)), tuple(conditions), problems)
    defaults = Table().at(document.place)
    for name, holds in conditions.items():
        if name in cases:
            case = _resolved(_checked(cases[name], (*SECTIONS, "when"), problems), conditions, problems)
            problems += _deciding_keys(case)
            if holds:
                defaults = merged(defaults, case, "")
            else:
                problems += [problem for problem in _unknown_keys(case) if problem not in problems]
    return merged(defaults, own, "") if defaults else own


def _deciding_keys(case: Table) -> Iterator[str]:
    for section, key in DECIDING_KEYS:
        if isinstance(table := case.get(section), Table) and key in table:
            yield table[key].place.problem("decides which cases hold, so it cannot be in one; move it out of `when`")


def _unknown_keys(case: Table) -> Iterator[str]:
    """A case that does not hold never reaches the config's own checks."""
    for name, section in SECTIONS.items():
        if isinstance(table := case.get(name), Table):
            try:
                section.model_validate(plain(table))
            except ValidationError as error:
                yield from (problem for problem in problems_in(error, Origin(table), name) if "unknown key" in problem)


def _checked(value: Value, keys: tuple[str, ...], problems: list[str]) -> Table:
    if isinstance(value, Table):
        unknown = [key for key in value if key not in keys]
        problems += [value[key].place.problem(f"unknown key; {suggest(key, keys)}") for key in unknown]
        return value
    if not isinstance(value, Null):
        problems.append(value.place.problem(f"should be a set of keys from: {', '.join(keys)}"))
    return Table().at(value.place)
