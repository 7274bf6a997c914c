"""The `when` section: defaults that hold only for some trainings. Every key outside it wins over them."""

from builder.errors import suggest
from builder.spec.overrides import merged
from builder.spec.places import Null, Table, Text, Value

SECTIONS = ("head", "data", "train", "when")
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
            case = _resolved(_checked(cases[name], SECTIONS, problems), conditions, problems)
            defaults = merged(defaults, case, "") if holds else defaults
    return merged(defaults, own, "") if defaults else own


def _checked(value: Value, keys: tuple[str, ...], problems: list[str]) -> Table:
    if isinstance(value, Table):
        unknown = [key for key in value if key not in keys]
        problems += [value[key].place.problem(f"unknown key; {suggest(key, keys)}") for key in unknown]
        return value
    if not isinstance(value, Null):
        problems.append(value.place.problem(f"should be a set of keys from: {', '.join(keys)}"))
    return Table().at(value.place)
