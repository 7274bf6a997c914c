"""Laying one config over another: `extends` and `--set`. Nothing is changed in place, as aliases share values."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from builder import limits
from builder.errors import suggest
from builder.spec.blocks import options_of
from builder.spec.document import read_file, read_value
from builder.spec.layers import KINDS
from builder.spec.places import ConfigError, Items, Null, Place, Table, Text, Value
from builder.spec.recipe import DEFAULT_TYPES

NOT_INHERITED = ("name", "description", "expect")
MERGED_SECTIONS = {"blocks", "head", "data", "train", "augment", "normalize", "epochs", "batch_size", *DEFAULT_TYPES}


def read_extended(
    path: Path, catalogue: Mapping[str, Path], problems: list[str], children: tuple[Path, ...] = ()
) -> Table:
    """The file's values laid over those of the configs that it extends."""
    document = read_file(path, problems)
    parent = document.pop("extends", None)
    if parent is None:
        return document
    if not isinstance(parent, Text):
        raise ConfigError(parent.place.problem("should be one YAML file or zoo name"))
    parent_path = path.parent / parent.replace("\\", "/")
    if not parent_path.is_file():
        if parent.lower() not in catalogue:
            message = f"'{parent}' is neither a file in {path.parent} nor a zoo name; {suggest(parent, catalogue)}"
            raise ConfigError(parent.place.problem(message))
        parent_path = catalogue[parent.lower()]
    chain = (*children, path)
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
    return _merged(base, document, "")


def _with_new_head(document: Table) -> Table:
    """Fine-tuning replaces the head, so the number of outputs that a file gave the old one goes."""
    head = document.get("head")
    if not isinstance(head, Table) or "outputs" not in head or head["outputs"].place.line is None:
        return document
    new_head = Table({key: value for key, value in head.items() if key != "outputs"}).at(head.place)
    return Table(document, head=new_head).at(document.place)


def _merged(base: Table, changes: Table, section: str) -> Table:
    merged = Table(base).at(changes.place)
    if section == "train" and _changes_type("optimizer", base.get("optimizer"), changes.get("optimizer")):
        for name in ("learning_rate", "weight_decay"):  # they belong to their optimizer: Muon's 0.1 would ruin Adam
            if name in base and base[name].place.line is not None:  # what --set gave stays
                del merged[name]
    for key, change in changes.items():
        old = base.get(key)
        if key in DEFAULT_TYPES and old is not None:
            old, change = _spelled_out(key, old), _spelled_out(key, change)
        is_section = key in MERGED_SECTIONS and section != "blocks"
        if is_section and isinstance(old, Table) and isinstance(change, Table):
            change = change if _changes_type(key, old, change) else _merged(old, change, key)
        merged[key] = change
    return merged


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


def setting_depth(setting: str) -> int:
    """Sections are set before what is in them, so that choosing an optimizer does not undo setting its momentum."""
    return len(re.split(r"[.\[]", setting.partition("=")[0].removesuffix(".type")))


def apply_setting(document: Table, setting: str, problems: list[str]) -> Table:
    """Apply one `--set dotted.key=value`. List items are numbered from 0."""
    key, equals, text = setting.partition("=")
    path = [step for step in re.split(r"[.\[\]]", key.strip()) if step]
    place = Place("--set", Path(), key=".".join(path))
    if not equals or not 0 < len(path) <= limits.YAML_DEPTH:
        raise ConfigError(place.problem("should be KEY=VALUE, such as train.epochs=2"))
    if path == ["extends"]:
        raise ConfigError(place.problem("can be given only in a file; name that model in place of this one"))
    if " #" in text and not text.startswith(("'", '"', "[", "{")):  # not a comment, on a command line
        text = json.dumps(text, ensure_ascii=False)
    if path == ["train", "start_from"]:
        document = _with_new_head(document)
    changed = _with_value(document, path, read_value(os.fsencode(text), place, problems), "")
    assert isinstance(changed, Table)
    return changed


def apply_source(document: Table, source: str) -> Table:
    """Apply `--data`, which is a path as typed and never YAML."""
    place = Place("--data", Path())
    data = Table(source=Text(source).at(place)).at(place)
    return _merged(document, Table(data=data).at(document.place), "")


def _with_value(target: Value | None, path: list[str], value: Value, section: str) -> Value:
    step, *rest = path
    if target is not None and not (isinstance(target, Items) and step.isdecimal()):
        target = _spelled_out(section, target)
    if isinstance(target, Items):
        if not step.isdecimal() or len(step) > 9 or int(step) >= len(target):
            message = f"{section} has {len(target)} items, numbered from 0, and '{step}' is not one of them"
            raise ConfigError(value.place.problem(message))
        items = Items(target).at(target.place)
        items[int(step)] = _with_value(items[int(step)], rest, value, "") if rest else value
        return items
    if isinstance(target, Text) and target in KINDS and not section:
        target = Table({str(target): Null().at(target.place)}).at(target.place)
    table = target if isinstance(target, Table) else Table().at(value.place)
    if rest and not section and len(table) == 1 and table.place.key:  # one entry of a list of layers
        (kind,) = table
        if step.lower() != kind.lower():
            raise ConfigError(value.place.problem(f"that layer is a {kind}, not a {step}"))
        step = kind
    if step in DEFAULT_TYPES and rest == ["type"]:
        rest = []
    if not rest:
        return _merged(table, Table({step: value}).at(table.place), section)
    return Table({**table, step: _with_value(table.get(step), rest, value, step)}).at(table.place)
