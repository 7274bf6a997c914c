"""Laying one config over another: `extends` and `--set`. Nothing is changed in place, as aliases share values."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias, cast

from builder.errors import suggest
from builder.spec.blocks import RESERVED, options_as_spelled, options_of
from builder.spec.document import as_json, read_file, read_value
from builder.spec.layers import KINDS
from builder.spec.places import ConfigError, Items, Null, Place, Table, Text, Value
from builder.spec.recipe import DEFAULT_TYPES
from builder.spec.spellings import kind_of, our_key
from builder.support import limits
from builder.support.wording import argument

Settings: TypeAlias = Mapping[str, Any] | Iterable[str]  # {"train.epochs": 3}, or ["train.epochs=3"]

ZOO_PREFIX = "zoo:"  # zoo:small is always the shipped model, whatever else is called small
NOT_INHERITED = ("name", "description", "expect")
MERGED_SECTIONS = {
    "blocks",
    "decision",
    "head",
    "data",
    "train",
    "augment",
    "normalize",
    "epochs",
    "batch_size",
    "when",
    "from_scratch",
    "fine_tuning",
    "plain_head",
    "not_regression",
    *DEFAULT_TYPES,
}


class Catalogue(NamedTuple):
    """What names stand for: configs for `extends`, and run folders or repositories for `train.start_from`."""

    configs: Mapping[str, Path] = MappingProxyType({})
    runs: Mapping[str, Path | str] = MappingProxyType({})
    readable: frozenset[Path] | None = None  # if given, the only other files that `extends` may lead to


NO_NAMES = Catalogue()


def read_extended(path: Path, catalogue: Catalogue, problems: list[str], children: tuple[Path, ...] = ()) -> Table:
    return extended(read_file(path, problems), catalogue, problems, (*children, path))


def extended(document: Table, catalogue: Catalogue, problems: list[str], chain: tuple[Path, ...] = ()) -> Table:
    """The document's values laid over those of the configs that it extends. `chain` has the files that led here."""
    parent = document.pop("extends", None)
    if parent is None:
        return document
    parent_path = config_file(parent, catalogue)
    if any(parent_path.samefile(child) for child in chain):
        cycle = " → ".join(file.name for file in (*chain, parent_path))
        raise ConfigError(parent.place.problem(f"these configs extend each other in a cycle: {cycle}"))
    if len(chain) > limits.EXTENDS_CHAIN:
        raise ConfigError(parent.place.problem(f"the chain passes the limit of {limits.EXTENDS_CHAIN} files"))
    base = read_extended(parent_path, catalogue, problems, chain)
    for key in NOT_INHERITED:
        base.pop(key, None)
    if isinstance(train := document.get("train"), Table) and "start_from" in train:
        base = _with_new_head(base)
    return merged(base, document, "")


def config_file(name: Value, catalogue: Catalogue) -> Path:
    """The config that another file names. A file wins over a zoo name."""
    if not isinstance(name, Text):
        raise ConfigError(name.place.problem("should be one YAML file or zoo name"))
    path = name.place.folder / name.replace("\\", "/")
    may_read = catalogue.readable is None or Path(os.path.abspath(path)) in catalogue.readable  # noqa: PTH100
    if may_read and path.is_file():
        return path
    if not may_read and name.lower() not in catalogue.configs:
        message = (
            f"'{name}' is neither a zoo name nor a file that this config extended; {suggest(name, catalogue.configs)}"
        )
        raise ConfigError(name.place.problem(message))
    if name.lower() not in catalogue.configs:
        message = (
            f"'{name}' is neither a file in {name.place.folder} nor a zoo name; {suggest(name, catalogue.configs)}"
        )
        raise ConfigError(name.place.problem(message))
    return catalogue.configs[name.lower()]


def _with_new_head(document: Table) -> Table:
    """Fine-tuning replaces the head, so the number of outputs that a file gave the old one goes, with its totals."""
    if "expect" in document and not document["expect"].place.is_setting:
        document = Table({key: value for key, value in document.items() if key != "expect"}).at(document.place)
    head = document.get("head")
    if not isinstance(head, Table) or "outputs" not in head or head["outputs"].place.is_setting:
        return document
    new_head = Table({key: value for key, value in head.items() if key != "outputs"}).at(head.place)
    return Table(document, head=new_head).at(document.place)


def merged(base: Table, changes: Table, section: str) -> Table:
    result = Table(base).at(changes.place)
    if section == "train" and _changes_type("optimizer", base.get("optimizer"), changes.get("optimizer")):
        for name in ("learning_rate", "weight_decay"):  # they belong to their optimizer: Muon's 0.1 would ruin Adam
            if name in base and not base[name].place.is_setting:
                del result[name]
    for key, change in changes.items():
        old = base.get(key)
        if key in DEFAULT_TYPES and old is not None:
            old, change = _spelled_out(key, old), _spelled_out(key, change)
        is_section = key in MERGED_SECTIONS and section != "blocks"
        if is_section and isinstance(old, Table) and isinstance(change, Table):
            change = change if _changes_type(key, old, change) else merged(old, change, key)
        result[key] = change
    return result


def _changes_type(key: str, old: Value | None, new: Value | None) -> bool:
    def type_of(value: Value | None) -> str | None:
        name = value.get("type") if isinstance(value, Table) else value
        return name.lower() if isinstance(name, Text) else None

    return key in DEFAULT_TYPES and type_of(new) not in (None, type_of(old) or DEFAULT_TYPES[key])


def _spelled_out(key: str, value: Value) -> Value:
    """`optimizer: sgd` as `optimizer: {type: sgd}`, and so for the other short forms."""
    if not isinstance(value, Text | Items):
        return value
    if key in KINDS:
        return options_of(key, value)
    return Table(type=value).at(value.place) if key in DEFAULT_TYPES else value


class Change(NamedTuple):
    """One value to put into a config. List items are numbered from 0."""

    path: tuple[str, ...]
    value: Value


def key_path(key: str, place: Place) -> tuple[str, ...]:
    path = tuple(step for step in re.split(r"[.\[\]]", key.strip()) if step)
    if not 0 < len(path) <= limits.YAML_DEPTH:
        raise ConfigError(place.problem("should name a key, such as train.epochs"))
    if path == ("extends",):
        raise ConfigError(place.problem("can be given only in a config file; name that model in place of this one"))
    return path


def as_strings(settings: Settings) -> list[str]:
    """Each as `dotted.key=value`, with the value in YAML."""
    if isinstance(settings, str):
        return [settings]
    if isinstance(settings, Mapping):
        return [f"{key}={as_json(value)}" for key, value in settings.items()]
    return list(settings)


def read_settings(settings: Settings, data: Path | str | None, problems: list[str]) -> list[Change]:
    """The settings, and then `data`, which is a path as typed and never YAML."""
    changes = []
    for setting in as_strings(settings):
        key, equals, text = setting.partition("=")
        # Strings are the command line's own form.
        origin = "set" if isinstance(settings, Mapping) else "--set"
        place = Place(origin, Path(), key=key.strip(), is_setting=True)
        if not equals:
            raise ConfigError(place.problem("should be KEY=VALUE, such as train.epochs=2"))
        has_no_comment = " #" in text and not text.startswith(("'", '"', "[", "{"))  # on a command line
        is_pattern = key.strip() == "data.pattern" and text.startswith(("{", "*", "#"))  # and no mapping or alias
        if has_no_comment or is_pattern:
            text = json.dumps(text, ensure_ascii=False)
        changes.append(Change(key_path(key, place), read_value(os.fsencode(text), place, problems)))
    if data is not None:
        changes.append(Change(("data", "source"), Text(data).at(Place(argument("data"), Path(), is_setting=True))))
    return changes


def changed(document: Table, changes: Iterable[Change]) -> Table:
    """Sections are set before what is in them, so that choosing an optimizer does not undo setting its momentum."""
    for path, value in sorted(changes, key=lambda change: len(change.path) - (change.path[-1] == "type")):
        if path == ("train", "start_from"):
            document = _with_new_head(document)
        defined = document.get("blocks")
        blocks = defined.keys() - RESERVED if isinstance(defined, Table) else set()
        document = cast(Table, _with_value(document, list(path), value, "", blocks))
    return document


def _with_value(target: Value | None, path: list[str], value: Value, section: str, blocks: set[str]) -> Value:
    step, *rest = path
    if target is not None and not (isinstance(target, Items) and step.isdecimal()):
        target = _spelled_out(section, target)
    if isinstance(target, Items):
        if not step.isdecimal() or len(step) > 9 or int(step) >= len(target):
            message = f"{section} has {len(target)} items, numbered from 0, and '{step}' is not one of them"
            raise ConfigError(value.place.problem(message))
        items = Items(target).at(target.place)
        items[int(step)] = _with_value(items[int(step)], rest, value, "", blocks) if rest else value
        return items
    if isinstance(target, Text) and kind_of(target) in KINDS and not section:
        target = Table({str(target): Null().at(target.place)}).at(target.place)
    table = target if isinstance(target, Table) else Table().at(value.place)
    if rest and not section and len(table) == 1 and table.place.key:  # one entry of a list of layers
        (word,) = table
        if step.lower() not in (word.lower(), kind_of(word)):
            raise ConfigError(value.place.problem(f"that layer is a {word}, not a {step}"))
        step = word
        if word not in blocks and kind_of(word) in KINDS and not rest[0].isdecimal():
            table = Table({word: _with_key_spelled(word, table[word], rest[0])}).at(table.place)
    if step in DEFAULT_TYPES and rest == ["type"]:
        rest = []
    if not rest:
        return merged(table, Table({step: value}).at(table.place), section)
    return Table({**table, step: _with_value(table.get(step), rest, value, step, blocks)}).at(table.place)


def _with_key_spelled(word: str, given: Value, key: str) -> Table:
    """A layer's options, with `key` in place of its other spellings, so that `kernel_size` can replace `kernel`."""
    kind, options = kind_of(word), options_as_spelled(word, given)
    respelled = {key if our_key(kind, old) == our_key(kind, key) else old: value for old, value in options.items()}
    return Table(respelled).at(options.place)
