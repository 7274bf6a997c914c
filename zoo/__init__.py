"""The catalogue of models, and the trained weights of some, by name."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard, cast

from builder.errors import InputError, suggest
from builder.importing import imported, is_keras
from builder.plan import Plan, plan_written
from builder.report.summary import summary_data
from builder.runs.record import is_run, read_record
from builder.spec import Config
from builder.spec.document import as_json, read_document
from builder.spec.loading import Written
from builder.spec.overrides import ZOO_PREFIX, Catalogue, Settings
from builder.spec.places import Place
from builder.spec.pretrained import PINS, REPOSITORIES
from builder.support.files import latest_run, numbers_in
from builder.support.findings import some
from builder.support.wording import argument
from zoo.imagenet import class_names

if TYPE_CHECKING:
    import keras

    from builder.runs.run import Run
    from builder.spec.sweep import Space
    from builder.sweep.variants import Study

    Model: TypeAlias = str | Path | Mapping[str, Any] | Config | Plan | Run

_HERE = Path(__file__).parent
# A wheel has the configs inside this package; a checkout has them beside it.
CONFIGS = _HERE / "configs" if (_HERE / "configs").is_dir() else _HERE.parent / "configs"
WEIGHTS = _HERE / "weights"
RUN_PATTERNS = ("run.json", "[!.]*/run.json", "[!.]*/[!.]*/run.json", "runs/*/[!.]*/run.json")


def catalogue() -> dict[str, Path]:
    """Every shipped config. Worked examples are named `examples/...`."""
    paths = [*sorted(CONFIGS.glob("*.yaml")), *sorted(CONFIGS.glob("examples/*.yaml"))]
    return {path.relative_to(CONFIGS).with_suffix("").as_posix(): path for path in paths}


def names() -> list[str]:
    return [name for name in catalogue() if "/" not in name]


def weights() -> dict[str, Path]:
    """The run folder of each model that ships trained."""
    return {record.parent.name: record.parent.resolve() for record in sorted(WEIGHTS.glob("[!.]*/run.json"))}


def known_names() -> Catalogue:
    """What a config may name in `extends` and `train.start_from`."""
    return Catalogue(catalogue(), {**weights(), **REPOSITORIES})


def _name(model: str | Path) -> str:
    return str(model).lower().removeprefix(ZOO_PREFIX)


def locate(model: str | Path) -> Path:
    """The file that a YAML path or a zoo name stands for. A file wins over a name."""
    path, known = Path(model), catalogue()
    if path.is_file():
        return path
    if _name(model) in known:
        return known[_name(model)]
    for nearby in (latest_run(path) / "config.yaml", Path(f"{model}.yaml")):  # a run's, or one that `new` wrote
        if nearby.is_file():
            return nearby
    raise InputError(f"{model}: no such file or zoo model; {suggest(path.stem, known)}")


def plan(
    model: "Model",
    settings: Settings = (),
    *,
    data: str | Path | None = None,
    start_from: "str | Path | Run | None" = None,
) -> Plan:
    """The hand calculation of a zoo name, a file, YAML text or a dict, with the settings applied."""
    known = known_names()
    written = _written(model, known)
    if start_from is not None:
        written = written.starting_from(str(getattr(start_from, "folder", start_from)))
    return plan_written(written.changed(settings, data, known), known)


def _written(model: "Model", known: Catalogue) -> Written:
    if isinstance(model, Plan) and model.written:
        return model.written
    if isinstance(model, Config | Mapping) or _is_yaml(model):
        return Written.of(model, known)
    if is_keras(model):
        from builder.report.display import complain

        result = imported(model)
        for note in result.notes:
            complain(note)
        return _written(result.plan, known)
    if isinstance(model, str | Path):
        return Written.of(locate(model), known)
    if isinstance(getattr(model, "config", None), Config):  # a run, or a plan that was not loaded
        return Written.of(model.config, known)
    raise InputError(f"a model is a zoo name, a path, a dict or YAML text, and not a {type(model).__name__}")


def _is_yaml(model: object) -> TypeGuard[str]:
    return isinstance(model, str) and bool(re.search(r"\n|^\s*(\{|\w+:\s)", model))


def contenders(model: "Model", settings: Settings = ()) -> Iterator["Plan | Run"]:
    """What one argument of a comparison stands for: a plan, a run, or every run in a folder."""
    is_name = isinstance(model, str | Path) and not _is_yaml(model)
    folder = Path(str(model)) if is_name else None
    runs = {record.parent for pattern in RUN_PATTERNS for record in folder.glob(pattern)} if folder else set()
    if settings and (runs or hasattr(model, "record")):
        raise InputError(
            f"{folder or repr(model)}: {argument('set')} changes configs, and cannot change a finished run"
        )
    if runs:
        yield from map(run, sorted(runs, key=lambda path: (path.parent, len(path.name), path.name)))
    elif folder and folder.is_dir() and _name(folder) not in catalogue():
        raise InputError(f"{model}: has no runs in it")
    elif folder and is_trained(str(model)) and _name(folder) in weights() and not settings:
        yield run(str(model))
    else:
        is_our_run = hasattr(model, "record") and not hasattr(model, "repository")
        yield cast("Run", model) if is_our_run else plan(model, settings)


def summary(model: str | Path, settings: Settings = ()) -> dict[str, Any]:
    """What `summary --json` prints."""
    return summary_data(plan(model, settings))


def study(file: str | Path, settings: Settings = (), *, data: str | Path | None = None) -> "Study":
    """The variants of a sweep file, or of a shipped one such as `sweeps/kernel-or-depth`."""
    from builder.sweep.variants import study_of

    return study_of(space(file, settings, data=data), str(file))


def space(file: str | Path, settings: Settings = (), *, data: str | Path | None = None) -> "Space":
    """What a sweep file says, before any variant is made of it."""
    from builder.spec.sweep import load_space

    return load_space(_sweep_file(file), settings, data, known_names())


def search_space(
    model: "Model", sections: Mapping[str, Any], settings: Settings = (), *, data: str | Path | None = None
) -> "Space":
    """As if from a sweep file with this model and these sections."""
    from builder.spec.sweep import space_of

    known = known_names()
    written = _written(model, known)
    name = plan_written(written.changed(settings, data, known), known).config.name
    document = read_document(as_json({"models": name, **sections}).encode(), Place("", Path()), [])
    return space_of(document, name, settings, data, known, [], written)


def _sweep_file(file: str | Path) -> Path:
    shipped = {f"sweeps/{path.stem}": path for path in CONFIGS.glob("sweeps/*.yaml")}
    return Path(file) if Path(file).is_file() else shipped.get(str(file).lower(), Path(file))


def is_trained(model: str | Path) -> bool:
    """Whether this stands for weights that ship or download. A file or a run of the same name wins."""
    return _name(model) in known_names().runs and not Path(model).is_file() and not is_run(model)


def run(model: str | Path) -> "Run":
    """A run folder, or the trained model of a zoo name."""
    from builder.runs.imagenet import ImageNetModel
    from builder.runs.run import Run

    name = _name(model)
    trained = known_names().runs
    if is_trained(model) and name in REPOSITORIES:
        outputs = PINS[REPOSITORIES[name]].outputs
        return ImageNetModel.of(plan(catalogue()[name], {"head.outputs": outputs}).config, class_names())
    if is_trained(model):
        return replace(Run.open(weights()[name]), is_shipped=True)
    if not Path(model).exists() and name in catalogue():
        raise InputError(f"{model}: ships no weights; train it and name the run, or use one of: {', '.join(trained)}")
    if not Path(model).exists() and Path(model).name == str(model):
        raise InputError(f"{model}: no such run or trained zoo model; {suggest(name, trained)}")
    return Run.open(model)


def to_explore(model: str | Path) -> "tuple[Path, Run | None]":
    """The YAML file to show, and the trained weights that go with it."""
    if is_keras(model):
        raise InputError(f"{model}: is a Keras model; turn it into a config with `import`, and explore that")
    path = locate(model)
    if is_run(path.parent) and path.name == "config.yaml":
        return path, run(path.parent)
    return path, run(model) if is_trained(model) else None


def namesake(model: str | Path) -> Path | None:
    """The user's latest run of a shipped model's bare name. With other classes, that name is refused as unclear."""
    if not is_trained(model) or str(model).lower().startswith(ZOO_PREFIX):
        return None
    name = _name(model)
    home = Path("runs", name)
    own = [home / str(number) for number in numbers_in(home) if is_run(home / str(number))]
    shipped_classes = read_record(weights()[name]).data.classes if name in weights() else class_names()
    for folder in reversed(own):
        classes = read_record(folder).data.classes
        if classes != shipped_classes:
            raise InputError(
                f"{model}: could mean two models. For your own, which knows {some(classes)}, write {folder}; "
                f"for the zoo's, which knows {some(shipped_classes)}, write {ZOO_PREFIX}{name}"
            )
    return own[-1] if own else None


def load(model: str | Path, settings: Settings = (), *, trained: bool = False) -> "keras.Model":
    """A Keras model. An untrained one is checked against the hand calculation; a trained one takes raw pixels."""
    if trained:
        if list(settings):
            raise InputError("settings change a config, and cannot change trained weights")
        from builder.trained import trained_model

        return trained_model(run(model))
    from builder.model.check import check_model
    from builder.model.network import build_model

    planned = plan(model, settings)
    built = build_model(planned)
    check_model(planned, built, run=False).require()
    return built
