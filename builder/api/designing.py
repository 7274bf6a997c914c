"""Networks before they are trained. Loading one imports neither NumPy nor Keras."""

import json
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeGuard, runtime_checkable

from builder.catalogue import CONFIGS, catalogue, known_names, names
from builder.classroom.marking import random_network
from builder.errors import InputError, suggest
from builder.importing import imported, is_keras
from builder.plan import Plan, plan_written
from builder.report.display import complain, shown_call
from builder.spec import Config
from builder.spec.loading import Written
from builder.spec.overrides import ZOO_PREFIX, Settings
from builder.startup import import_keras
from builder.support.files import latest_run


@runtime_checkable
class HasConfig(Protocol):
    """A plan, a run or a pretrained model."""

    @property
    def config(self) -> Config: ...


Network: TypeAlias = str | Path | Mapping[str, Any] | Config | HasConfig


def load(model: Network, set: Settings = (), *, data: str | Path | None = None) -> Plan:
    """A network with its hand calculation, from a zoo name, a path, a dict, YAML text or a Keras model."""
    if not isinstance(data, str | Path | None):
        raise InputError("`load` takes a path or a data set's name as `data`; give arrays to `train`")
    return planned(model, set, data)


def planned(model: Network, settings: Settings, data: str | Path | None, start_from: str | Path | None = None) -> Plan:
    known, written = known_names(), written_form(model)
    if start_from is not None:
        written = written.starting_from(str(start_from))
    return plan_written(written.changed(settings, data, known), known)


def written_form(model: Network) -> Written:
    if isinstance(model, Plan) and model.written:
        return model.written
    if isinstance(model, Config | Mapping) or is_yaml(model):
        return Written.of(model, known_names())
    if is_keras(model):
        result = imported(model)
        for note in result.notes:
            complain(note)
        return written_form(result.plan)
    if isinstance(model, str | Path):
        return Written.of(locate(model), known_names())
    if isinstance(model, HasConfig) and isinstance(model.config, Config):
        return Written.of(model.config, known_names())
    raise InputError(f"a model is a zoo name, a path, a dict or YAML text, and not a {type(model).__name__}")


def is_yaml(model: object) -> TypeGuard[str]:
    return isinstance(model, str) and bool(re.search(r"\n|^\s*(\{|\w+:\s)", model))


def zoo_name(model: str | Path) -> str:
    return str(model).lower().removeprefix(ZOO_PREFIX)


def locate(model: str | Path) -> Path:
    """The file that a YAML path or a zoo name stands for. A file wins over a name."""
    path, known = Path(model), catalogue()
    if path.is_file():
        return path
    if zoo_name(model) in known:
        return known[zoo_name(model)]
    for nearby in (latest_run(path) / "config.yaml", Path(f"{model}.yaml")):  # a run's, or one that `new` wrote
        if nearby.is_file():
            return nearby
    raise InputError(f"{model}: no such file or zoo model; {suggest(path.stem, known)}")


def code(model: Network, set: Settings = ()) -> str:
    """The network as a plain Keras program, with the arithmetic in its comments."""
    plan = load(model, set)
    with shown_call(False):
        import_keras()
        from builder.model.program import program_for

        return program_for(plan)


def practice(model: Network | None = None, seed: int = 0) -> str:
    """A printable sheet of shapes and counts to work out, with its key, as HTML. The seed can make up the network."""
    from builder.classroom.sheet import sheet_html

    return sheet_html(load(random_network(seed) if model is None else model), seed)


def start_config(name: str | Path, model: str | Path) -> Path:
    """Copies a zoo model to edit, or extends a file, whose relative paths a copy would break."""
    source = locate(model).resolve()
    path = Path(name) if Path(name).suffix.lower() in (".yaml", ".yml") else Path(f"{name}.yaml")
    load(model, [f"name={json.dumps(path.stem if Path(name).name else None, ensure_ascii=False)}"])
    if source.is_relative_to(CONFIGS.resolve()):
        body = source.read_text(encoding="utf-8").partition("\n")[2]  # the first line is its own launch command
        if source.stem in names():
            body = re.sub(r"(?m)^expect: .*\n", "", body)  # the first edit would make the published count wrong
    else:
        body = f"extends: {json.dumps(Path(os.path.relpath(source, path.parent.resolve())).as_posix())}\n"
    header = (
        f"# yaml-language-server: $schema={(CONFIGS / 'schema.json').resolve().as_uri()}\n"
        f"# python -m builder summary {shlex.quote(path.name)}\n"
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(header + body)
    except FileExistsError:
        raise InputError(f"{path}: already exists, and was left as it is; choose another name") from None
    return path
