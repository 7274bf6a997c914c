"""From a file and the command line's settings to a validated Config, and back to a file."""

import os
import re
import textwrap
from collections.abc import Iterator, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, cast

import yaml
from pydantic import ValidationError

from builder.errors import suggest
from builder.spec.blocks import Expander, whole_number
from builder.spec.conditions import with_defaults
from builder.spec.config import Config
from builder.spec.document import as_json, read_document
from builder.spec.messages import problems_in
from builder.spec.overrides import (
    NO_NAMES,
    ZOO_PREFIX,
    Catalogue,
    Change,
    Settings,
    changed,
    extended,
    read_extended,
    read_settings,
)
from builder.spec.places import ConfigError, Items, Origin, Place, Table, Text, Value, plain
from builder.support.files import latest_run
from builder.support.wording import argument

Source: TypeAlias = Path | str | Mapping[str, Any] | Config  # a str is YAML text

MULTIPLIERS = {"width": "each number of filters", "depth": "each `repeat` in `layers`"}
NETWORK_KEYS = ("input", "allow", "blocks", "layers", "head", *MULTIPLIERS)
PATH_KEYS = (("data", "source"), ("train", "start_from"))
DATA_SET_NAME = re.compile(r"[A-Za-z]\w*(/[\w.=-]+)?(:[\d.*]+)?")


class InvalidConfigError(ConfigError):
    """Carries the layers before the first bad one, so that their shapes can be checked in the same go."""

    def __init__(self, problems: list[str], sound_part: Config | None) -> None:
        super().__init__(*problems)
        self.sound_part = sound_part


class Written(NamedTuple):
    """A config before it is validated, with its blocks, so that settings can still be laid over it."""

    document: Table
    name: str
    problems: tuple[str, ...] = ()

    @classmethod
    def of(cls, source: Source, catalogue: Catalogue = NO_NAMES) -> "Written":
        problems: list[str] = []
        if isinstance(source, Path):
            return cls(read_extended(source, catalogue, problems), source.stem, tuple(problems))
        if isinstance(source, Config):
            source = _dumped_values(source)
        if isinstance(source, str):
            text, place = textwrap.dedent(source), Place("YAML", Path(), line=1)
        else:
            text, place = as_json(source), Place("config", Path())
        document = read_document(os.fsencode(text), place, problems)
        return cls(extended(document, catalogue, problems), "model", tuple(problems))

    def changed(self, settings: Settings, data: Path | str | None, catalogue: Catalogue = NO_NAMES) -> "Written":
        problems = list(self.problems)
        changes, document = read_settings(settings, data, problems), self.document
        if any(change.path[0] in NETWORK_KEYS for change in changes):
            shipped = {str(path) for path in catalogue.configs.values()}
            document = cast(Table, _without_expectations(document, shipped))
        return Written(changed(document, changes), self.name, tuple(problems))

    def starting_from(self, start: str) -> "Written":
        value = Text(start).at(Place(argument("start_from"), Path(), is_setting=True))
        return self._replace(document=changed(self.document, [Change(("train", "start_from"), value)]))

    def config(self, catalogue: Catalogue = NO_NAMES) -> Config:
        return validated(self.document, self.name, list(self.problems), catalogue)


def _without_expectations(value: Value, files: set[str]) -> Value:
    """What a zoo model expects of itself does not hold once the user has changed it."""
    if isinstance(value, Items):
        return Items(_without_expectations(item, files) for item in value).at(value.place)
    if not isinstance(value, Table):
        return value
    kept = Table().at(value.place)
    for key, item in value.items():
        if key != "expect" or str(Path(item.place.file).absolute()) not in files:
            kept[key] = _without_expectations(item, files)
    return kept


def load_config(
    path: Path | str, settings: Settings = (), *, data: Path | str | None = None, catalogue: Catalogue = NO_NAMES
) -> Config:
    """`data` replaces `data.source`."""
    return Written.of(Path(path), catalogue).changed(settings, data, catalogue).config(catalogue)


def reloaded(config: Config) -> Config:
    return Written.of(config).config()


def config_from(values: dict[str, Any], path: Path, settings: Settings, *, data: Path | str | None) -> Config:
    """For values that are stored in `path` in some other form than YAML."""
    document = read_document(as_json(values).encode(), Place(str(path), path.parent), [])
    return Written(document, path.stem).changed(settings, data).config()


def validated(document: Table, name: str, problems: list[str], catalogue: Catalogue = NO_NAMES) -> Config:
    """`name` is for a document that gives none, and `problems` are those found so far."""
    document = with_defaults(document, problems)
    document.setdefault("name", Text(name).at(document.place.child("name")))
    if "origin" in document:
        problems.append(document.pop("origin").place.problem("unknown key; remove it"))
    _expand_layers(document, problems)
    _drop_stored_rules(document, problems)

    values = plain(document) | {"origin": Origin(document)}
    for part, key in PATH_KEYS:
        if isinstance(section := document.get(part), Table) and isinstance(source := section.get(key), Text):
            values[part][key] = _anchored(source, source.place.folder, catalogue.runs if key == "start_from" else {})
            if key == "start_from" and Path(values[part][key]).is_absolute():
                values[part][key] = str(latest_run(Path(values[part][key])))
            if key == "start_from" and _is_unknown_name(source, values[part][key], catalogue):
                hint = f"; {suggest(source, catalogue.runs)}" if catalogue.runs else ""
                problems.append(source.place.problem(f"'{source}' is not a run folder or a trained zoo model{hint}"))
    if isinstance(train := document.get("train"), Table) and isinstance(teacher := train.get("teacher"), Text):
        values["train"]["teacher"] = _teacher_path(teacher, catalogue)
    try:
        config = Config.model_validate(values)
    except ValidationError as error:
        problems += problems_in(error, values["origin"])
        raise InvalidConfigError(problems, _sound_part(values, error)) from None
    if problems:
        raise InvalidConfigError(problems, config)
    return config


def _drop_stored_rules(document: Table, problems: list[str]) -> None:
    """Runs of release 0.2.0 have `data.rules` in their configs, and those still have to load."""
    data = document.get("data")
    if isinstance(data, Table) and "rules" in data:
        if data["rules"].place.is_setting:
            problems.append(
                data["rules"].place.problem("unknown key; there is only one way to read data, so remove it")
            )
        document["data"] = Table({key: value for key, value in data.items() if key != "rules"}).at(data.place)


def _teacher_path(teacher: Text, catalogue: Catalogue) -> str:
    """That of a run's folder or of a config file. A bare zoo name is its config, and zoo:NAME its shipped run."""
    path = teacher.place.folder / Path(teacher.replace("\\", "/")).expanduser()
    name = teacher.lower().removeprefix(ZOO_PREFIX)
    if teacher.lower().startswith(ZOO_PREFIX) and isinstance(catalogue.runs.get(name), Path):
        return str(catalogue.runs[name])
    if name in catalogue.configs and not path.is_file() and not (path / "run.json").exists():
        return str(catalogue.configs[name].resolve())
    return str(latest_run(path.resolve()))


def _is_unknown_name(written: str, anchored: str, catalogue: Catalogue) -> bool:
    is_bare = bool(re.fullmatch(r"[A-Za-z][\w-]*", written))
    return is_bare and anchored not in catalogue.runs.values() and not Path(anchored).exists()


def _expand_layers(document: Table, problems: list[str]) -> None:
    blocks = document.pop("blocks", None)
    stated = {name: document.pop(name) for name in MULTIPLIERS if name in document}
    multipliers = {name: _multiplier(stated.get(name), problems) for name in MULTIPLIERS}
    expander = Expander(blocks, problems, multipliers)
    if "layers" not in document:
        return
    layers = document["layers"] = expander.layers(document["layers"])
    for name, what in MULTIPLIERS.items():
        if multipliers[name] != 1 and name not in expander.scaled:
            problems.append(stated[name].place.problem(f"multiplies {what}, and this model has none; remove it"))
    if isinstance(blocks, Table) and not problems:
        # A parent's blocks may well go unused once its layers are replaced.
        own_files = set() if layers.place.is_setting else {layers.place.file, document.place.file}
        problems += [
            block.place.problem("this block is never called; call it in `layers` or remove it")
            for name, block in blocks.items()
            if name not in expander.called and (block.place.is_setting or block.place.file in own_files)
        ]
    if "any_filters" not in Origin(document).allowed:
        problems += _power_of_two_problems(expander.filters, Origin(document))


def _multiplier(value: Value | None, problems: list[str]) -> Fraction:
    if value is None:
        return Fraction(1)
    if isinstance(value, Text) and re.fullmatch(r"[0-9]{0,3}\.?[0-9]{1,9}", value) and Fraction(value) > 0:
        return Fraction(value)
    problems.append(value.place.problem("should be a multiplier above 0, such as 1.2"))
    return Fraction(1)


def _power_of_two_problems(filters: list[Value], config: Origin) -> Iterator[str]:
    for value in filters:
        if (count := whole_number(value) or 0) > 0 and count.bit_count() > 1:
            below = 1 << (count.bit_length() - 1)
            yield value.place.problem(
                f"{count} is not a power of two; use {below} or {2 * below}, or {config.allowing('any_filters')}"
            )


def _anchored(source: str, folder: Path, runs: Mapping[str, Path | str]) -> str:
    """A path is made absolute, from `folder`. The name of a data set or of weights stays as it is."""
    text = source.replace("\\", "/")
    name = text.lower().removeprefix(ZOO_PREFIX)
    if name in runs and not (folder / text / "run.json").exists():
        return str(runs[name])
    if not text or (DATA_SET_NAME.fullmatch(text) and not (folder / text.split("/")[0]).exists()):
        return text.lower()
    return str((folder / Path(text).expanduser()).resolve())


def _sound_part(values: dict[str, Any], error: ValidationError) -> Config | None:
    paths = [details["loc"] for details in error.errors()]
    bad_layers = [path[1] for path in paths if path[0] == "layers" and len(path) > 1]
    part = {key: values[key] for key in ("input", "allow", "layers", "origin") if key in values}
    if bad_layers:
        part["layers"] = part["layers"][: min(bad_layers)]
    try:
        return Config.model_validate(part)
    except ValidationError:
        return None


def dump_config(config: Config) -> str:
    """YAML that stands alone: every default is written out, so it means the same in any later version."""
    values = _dumped_values(config)
    return yaml.safe_dump(values, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110)


def _dumped_values(config: Config) -> dict[str, Any]:
    values = config.model_dump(mode="json")
    values["layers"] = [_as_written(layer) for layer in values["layers"]]
    return values


def _as_written(layer: dict[str, Any]) -> dict[str, Any]:
    options = layer.pop("method", {}) | {key: value for key, value in layer.items() if value is not None}
    if "layers" in options:
        options["layers"] = [_as_written(inner) for inner in options["layers"]]
    if "branches" in options:
        options["branches"] = [[_as_written(inner) for inner in branch] for branch in options["branches"]]
    return {options.pop("kind"): options}
