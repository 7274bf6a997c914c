"""Describe a convolutional network, then calculate, check, train and export it.

    import builder

    net = builder.load("small")
    run = builder.train(net, data="photos/")
    run.predict("new.jpg")[0].label

This file is the whole Python interface. Each function imports what it needs, so that `import builder` is instant.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, Unpack

from builder.errors import BuilderError, CheckError, InputError

if TYPE_CHECKING:
    from builder.data import Dataset
    from builder.data.dataset import Array
    from builder.data.sources.arrays import Labelled
    from builder.inference.inputs import Inputs as Inputs
    from builder.inference.prediction import Prediction
    from builder.inference.prediction import Predictions as Predictions
    from builder.plan import Plan
    from builder.report.comparison import Comparison
    from builder.report.found import Found as Found
    from builder.report.source import Reading
    from builder.runs.record import Export
    from builder.runs.run import Run
    from builder.searching.outcome import SearchOutcome
    from builder.spec.overrides import Settings
    from builder.spec.sweep import Space
    from builder.support.findings import Finding
    from builder.support.progress import Progress
    from builder.sweep.running import Outcome
    from builder.tasks.scores import Scores
    from zoo import Model as Model

    Trained: TypeAlias = str | Path | Run
    Data: TypeAlias = str | Path | Dataset | Labelled

__all__ = [
    "BuilderError", "CheckError", "Comparison", "Finding", "InputError", "Plan", "Prediction", "Run", "Scores",
    "audit", "code", "compare", "decide", "evaluate", "explore", "export_model", "features", "keras_model", "load",
    "open", "practice", "predict", "predicting", "read_data", "resume", "run_sweep", "search", "similar", "train",
]  # fmt: skip
_HOMES = {
    "Comparison": "builder.report.comparison",
    "Finding": "builder.support.findings",
    "Plan": "builder.plan",
    "Prediction": "builder.inference.prediction",
    "Run": "builder.runs.run",
    "Scores": "builder.tasks.scores",
}


class Options(TypedDict, total=False):
    set: Settings  # config values by their dotted keys, such as {"train.epochs": 3}
    progress: Progress | bool  # False shows nothing


class EvaluateOptions(Options, total=False):
    names: Sequence[str]  # of the classes, tags or values of labels that are given in Python


class ResumeOptions(EvaluateOptions, total=False):
    validation: Labelled  # these two are split off the data unless they are given
    test: Labelled
    on_epoch: Callable[[dict[str, float]], object]  # gets each epoch's figures, and stops the run by returning True


class TrainOptions(ResumeOptions, total=False):
    start_from: Trained | None  # a run or a trained zoo model to fine-tune
    out: str | Path  # where runs/ and saved_models/ go


class DataOptions(Options, total=False):
    data: Data | None  # the run's own, where that has moved or was given in Python


class DecideOptions(DataOptions, total=False):
    accuracy: float | str | None  # these four are the config's `decision`
    recall: float | str | None
    find: str | Sequence[str] | None
    familiar: float | str | None
    out: str | Path


class ExportOptions(Options, total=False):
    data: Data | None  # to verify and calibrate on; by default the run's own
    features: bool  # adds them as an output
    out: str | Path | None
    max_loss: float | None  # the points that int8 may lose


def load(model: Model, set: Settings = (), *, data: str | Path | None = None) -> Plan:
    """A network with its hand calculation, from a zoo name, a path, a dict, YAML text or a Keras model."""
    import zoo

    if data is not None and _source(data) is None:
        raise InputError("`load` takes a path or a data set's name as `data`; give arrays to `train`")
    return zoo.plan(model, set, data=data)


def read_data(source: str | Path, **options: Unpack[Options]) -> Reading:
    """How a source is read and split, before any training. It imports no Keras."""
    from builder.data import load_dataset
    from builder.report.display import WithoutNotes
    from builder.report.source import Reading

    _require_known(options, Options)
    config = load({"input": [32, 32, 3], "layers": [], "head": {}}, options.get("set", ()), data=source).config
    with _working(options, needs_keras=False) as progress:
        return Reading(config, load_dataset(config, WithoutNotes(progress)))


def train(model: Model, data: Data | None = None, **options: Unpack[TrainOptions]) -> Run:
    """Checks, trains, tests and exports. `data` is a folder, a label file, a name, (images, labels) or tf.data."""
    import zoo
    from builder.data import dataset_for
    from builder.runs.images import keep_thumbnails
    from builder.training.parents import fitting_parent, teacher_of
    from builder.training.readiness import plan_for_data, require_trainable

    _require_known(options, TrainOptions)
    if options.get("on_epoch") is not None and not callable(options["on_epoch"]):
        raise TypeError("on_epoch should be a function that takes an epoch's figures")
    plan = zoo.plan(model, options.get("set", ()), data=_source(data), start_from=options.get("start_from"))
    # What can be refused without Keras is refused before the wait for it.
    require_trainable(plan)
    fitting_parent(plan)
    with _working(options, needs_keras=False) as progress:
        dataset = dataset_for(plan.config, data, progress, **_parts(options))
        plan_for_data(plan.config, dataset)
        plan = _with_trained_teacher(plan, data, options, progress)
        teacher_of(plan.config, dataset.classes)
        keep_thumbnails(dataset)
        _start_keras(progress)
        from builder import workflow

        return workflow.train(
            plan, options.get("out", "."), progress, dataset=dataset, on_epoch=options.get("on_epoch")
        )


def open(run: Trained, *, progress: Progress | bool = True) -> Run:
    """A run folder, `runs/small` for the latest in it, or the name of a trained zoo model."""
    import zoo
    from builder.report.display import progress_for
    from builder.runs.run import Run

    if isinstance(run, Run):
        return run
    if not isinstance(run, str | Path):
        raise InputError(f"expected a run, its folder or a trained zoo model's name, but got a {type(run).__name__}")
    own = zoo.namesake(run)
    if own:
        progress_for(progress).note(f"Using the zoo's weights for {own.parent.name}. Your own latest run is {own}")
    return zoo.run(run)


def resume(run: Trained, data: Data | None = None, **options: Unpack[ResumeOptions]) -> Run:
    """Finishes an interrupted run. `data` is needed where it has moved, or was given in Python."""
    from builder.runs.images import own_data
    from builder.runs.run import Run

    _require_known(options, ResumeOptions)
    run = run if isinstance(run, Run) else Run.open(run)
    with _working(options, needs_keras=False) as progress:
        data = _data_again(run, data, options, progress)
        settings, on_epoch = options.get("set", ()), options.get("on_epoch")
        if run.record.status == "training":  # data that has changed is refused before the wait for Keras
            data = own_data(run, data, settings, progress)
        _start_keras(progress)
        from builder import workflow

        return workflow.resume(run.folder, progress, data=data, settings=settings, on_epoch=on_epoch)


def evaluate(model: Trained, data: Data | None = None, **options: Unpack[EvaluateOptions]) -> Scores:
    """Scores a run or an export on its test images, or on those of other data that it has not seen."""
    _require_known(options, EvaluateOptions)
    with _working(options, needs_keras=False) as progress:
        from builder import inference

        subject = _run_or_export(model, progress)
        data = getattr(subject, "given_data", None) if data is None else data
        return inference.evaluate(
            subject, data, progress, settings=options.get("set", ()), names=options.get("names", ())
        )


def predict(model: Trained, images: Inputs, top: int = 1) -> Predictions:
    """One prediction for each image. It takes paths, folders, bytes, Pillow images and arrays, one or many."""
    with _working({}, needs_keras=False) as progress:
        from builder import inference
        from builder.inference.prediction import Predictions

        predictions = Predictions(inference.predict(_run_or_export(model, progress), images, top, progress))
    unreadable = [result.problem for result in predictions if "error" in result]
    if unreadable:
        raise InputError("\n".join(unreadable))
    return predictions


@contextmanager
def predicting(
    model: Trained, images: Inputs, top: int = 1, *, progress: Progress | bool = True
) -> Iterator[Iterator[Prediction]]:
    """The predictions one by one, as they are ready. That of an unreadable file has an `error`."""
    with _working({"progress": progress}, needs_keras=False) as shown:
        from builder import inference

        results = inference.predict(_run_or_export(model, shown), images, top, shown)

    def next_result() -> Prediction | None:
        with _working({"progress": shown}, needs_keras=False):  # and not around the caller's own code
            return next(results, None)

    yield iter(next_result, None)


def features(model: Trained, images: Inputs) -> Array:
    """A row for each image: what the output layer reads. Images that look alike have a large cosine."""
    with _working({"progress": False}, needs_keras=False) as progress:
        from builder import inference

        return inference.features(_run_or_export(model, progress), images, progress)


def similar(run: Trained, image: Inputs, top: int = 5, **options: Unpack[DataOptions]) -> Found:
    """The training images that are nearest to one image in the model's features."""
    _require_known(options, DataOptions)
    if top < 1:
        raise InputError("`top` should be 1 or more")
    with _with_own_data(run, options) as (opened, dataset, progress):
        wanted = features(opened, image)
        if len(wanted) != 1:
            raise InputError(f"similar takes one image, and got {len(wanted):,}")
        from builder.inference import training_images

        return training_images.similar(opened, dataset, wanted, top, progress)


def audit(run: Trained, **options: Unpack[DataOptions]) -> Found:
    """Training labels that are probably wrong, the likeliest first."""
    _require_known(options, DataOptions)
    with _with_own_data(run, options) as (opened, dataset, progress):
        _start_keras(progress)
        from builder.inference import training_images

        return training_images.audit(opened, dataset, progress)


def decide(run: Trained, **options: Unpack[DecideOptions]) -> Run:
    """A new run with the same weights and a decision rule, which is chosen on the validation images."""
    from builder.training.readiness import with_decision

    _require_known(options, DecideOptions)
    goals = {key: options.get(key) for key in ("accuracy", "recall", "find", "familiar")}
    with _with_own_data(run, options) as (opened, dataset, progress):
        config = with_decision(opened.config, goals, opened.classes)
        _start_keras(progress)
        from builder import workflow

        return workflow.decide(opened, config.decision, dataset, options.get("out", "."), progress)


def export_model(run: Trained, format: str = "savedmodel", **options: Unpack[ExportOptions]) -> Export:
    """Writes and verifies a savedmodel, litert, litert-int8 or onnx. The result's `path` leads to it."""
    from builder.runs.imagenet import ImageNetModel
    from zoo.copies import own_run

    _require_known(options, ExportOptions)
    opened, format = open(run, progress=options.get("progress", True)), format.lower()
    if isinstance(opened, ImageNetModel):
        opened.refuse("no images to verify an export on")
    out = options.get("out")
    with _working(options, needs_keras=False) as progress:
        from builder.export import export, formats

        formats.require_writable(format)
        _start_keras(progress)
        if opened.is_shipped:
            opened, out = own_run(f"zoo:{opened.config.name}", out or "."), None
        result = export(
            opened,
            format,
            data=_data_again(opened, options.get("data"), options, progress),
            out=None if out is None else Path(out),
            max_loss=options.get("max_loss"),
            features=options.get("features", False),
            settings=options.get("set", ()),
            progress=progress,
        )
    return result.model_copy(update={"path": str(opened.resolved(result.path))})


def keras_model(run: Trained) -> Any:
    """A run's best weights, in a Keras model that takes raw pixels."""
    with _working({"progress": False}):
        from builder.trained import trained_model

        return trained_model(open(run))


def code(model: Model, set: Settings = ()) -> str:
    """The network as a plain Keras program, with the arithmetic in its comments."""
    plan = load(model, set)
    with _working({"progress": False}):
        from builder.model.program import program_for

        return program_for(plan)


def practice(model: Model | None = None, seed: int = 0) -> str:
    """A printable sheet of shapes and counts to work out, with its key, as HTML. The seed can make up the network."""
    from builder.classroom.marking import random_network
    from builder.classroom.sheet import sheet_html

    return sheet_html(load(random_network(seed) if model is None else model), seed)


def explore(model: Trained = "zoo:small", *, port: int = 0, open_browser: bool = True) -> None:
    """Serves the live page for a config or a run, prints its address, and returns at Ctrl-C."""
    import zoo
    from builder.errors import require_extra

    require_extra("explore", "nicegui")
    path, run = zoo.to_explore(model if isinstance(model, str | Path) else model.folder)
    from builder.classroom.page.server import serve

    is_writable = run is None and (Path(str(model)).is_file() or path not in zoo.catalogue().values())
    serve(path, zoo.known_names(), run, is_writable=is_writable, port=port, open_browser=open_browser)


def compare(
    *models: Model | Iterable[Model],
    set: Settings = (),
    html: str | Path | None = None,
    with_images: bool = False,
    latency: bool | Sequence[str] = False,
) -> Comparison:
    """Networks, runs and folders of runs, side by side. `html` names a report to write.

    `latency` times their exports, and exports untrained networks for that. It may name the formats.
    """
    import zoo
    from builder.report import comparison

    listed: list[Any] = []
    for model in models:
        listed += model if isinstance(model, list | tuple | Iterator) else [model]
    result = comparison.compare(item for model in listed for item in zoo.contenders(model, set))
    if not result.entries:
        raise InputError("\n".join([*result.notes, "That leaves nothing to compare"]))
    if latency:
        from builder.inference.timing import formats_to_time, time_exports

        asked = [] if latency is True else [latency] if isinstance(latency, str) else latency
        is_all_exported = not asked and all(entry.exports for entry in result.entries)
        formats = [] if is_all_exported else formats_to_time(asked)
        with _working({}) as progress:
            time_exports(result, formats, progress)
    if html is not None:
        from builder.report.page import write_report

        with _working({"progress": False}, needs_keras=False):
            write_report(result, Path(html), with_images=with_images)
    return result


def run_sweep(
    file: str | Path,
    data: str | Path | None = None,
    *,
    out: str | Path = ".",
    ray: str | None = None,
    **options: Unpack[Options],
) -> Outcome | SearchOutcome:
    """Trains every variant and seed of a sweep file, and compares them. A failed trial is among `failures`.

    A file with a `search` section is searched.
    """
    import zoo
    from builder.sweep.variants import study_of

    _require_known(options, Options)
    space = zoo.space(file, options.get("set", ()), data=data)
    if space.sweep.search:
        return _searched(space, out, ray, options)
    study = study_of(space, str(file))
    with _working(options, needs_keras=False) as progress:
        from builder.sweep import running

        for note in study.notes:
            progress.note(note)
        return running.run_sweep(study, out, progress, ray=ray)


def search(
    model: Model,
    data: str | Path | None = None,
    *,
    budget: Mapping[str, Any] | None = None,
    trials: int | None = None,
    minutes: float | None = None,
    out: str | Path = ".",
    ray: str | None = None,
    **options: Unpack[Options],
) -> SearchOutcome:
    """The best network within a budget such as {"bytes": "100kB", "latency": "1ms"}. It is the result's `best`."""
    import zoo

    _require_known(options, Options)
    if data is not None and _source(data) is None:
        raise InputError("`search` takes a path or a data set's name as `data`, as its workers read it themselves")
    sections = {"budget": dict(budget or {}), "search": {"trials": trials, "minutes": minutes}}
    return _searched(zoo.search_space(model, sections, options.get("set", ()), data=data), out, ray, options)


def _searched(space: Space, out: str | Path, ray: str | None, options: Options) -> SearchOutcome:
    from builder.errors import require_extra

    require_extra("search", "optuna")
    with _working(options, needs_keras=False) as progress:
        from builder.searching.running import run_search

        return run_search(space, out, progress, ray=ray)


@contextmanager
def _working(options: Options, *, needs_keras: bool = True) -> Iterator[Progress]:
    from builder.report.display import progress_for
    from builder.startup import library_call

    progress = progress_for(options.get("progress", True))
    with library_call():
        if needs_keras:
            _start_keras(progress)
        yield progress


def _start_keras(progress: Progress) -> None:
    from builder.startup import import_keras

    import_keras(progress.verbose)


def _with_trained_teacher(plan: Plan, data: Data | None, options: TrainOptions, progress: Progress) -> Plan:
    """A teacher that is only a config is trained first, on the same data."""
    import dataclasses

    from builder.training.parents import settings_for_teacher

    config = plan.config
    if config.train.teacher is None or not Path(config.train.teacher).is_file():
        return plan
    progress.note(f"Teacher {Path(config.train.teacher).stem} is trained first")
    handed_on: Any = _parts(options) | {"out": options.get("out", "."), "progress": progress}
    teacher = train(config.train.teacher, data, set=settings_for_teacher(config), **handed_on)
    return dataclasses.replace(plan, config=config.with_train(teacher=str(teacher.folder.resolve())))


@contextmanager
def _with_own_data(run: Trained, options: DataOptions) -> Iterator[tuple[Run, Dataset, Progress]]:
    from builder.runs.imagenet import ImageNetModel
    from builder.runs.images import own_data

    opened = open(run, progress=options.get("progress", True))
    if isinstance(opened, ImageNetModel):
        opened.refuse("no training images here")
    opened.require_trained()
    with _working(options, needs_keras=False) as progress:
        data = _data_again(opened, options.get("data"), options, progress)
        yield opened, own_data(opened, data, options.get("set", ()), progress), progress


def _run_or_export(model: Trained, progress: Progress) -> Run | Path:
    from builder.export.formats import is_export

    return Path(model) if isinstance(model, str | Path) and is_export(Path(model)) else open(model, progress=progress)


def _data_again(
    run: Run, data: Data | None, options: Mapping[str, Any], progress: Progress
) -> str | Path | Dataset | None:
    """A run remembers data that was given in Python for as long as it is in memory itself."""
    from builder.data import dataset_for

    if data is None:
        return run.given_data
    names = run.record.data.label_names or ()
    return _source(data) or dataset_for(run.config, data, progress, earlier_names=names, **_parts(options))


def _source(data: Data | None) -> str | Path | None:
    return data if isinstance(data, str | Path) else None


def _parts(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in ("validation", "test", "names") if options.get(name) is not None}


def _require_known(options: Mapping[str, Any], known: Any) -> None:
    for name in options:
        if name not in known.__optional_keys__:
            listed = ", ".join(sorted(known.__optional_keys__))
            raise TypeError(f"there is no argument '{name}'; there are {listed}. Config values go in set={{...}}")


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "show":
            return import_module("builder.show")
        if name not in _HOMES:
            raise AttributeError(f"module 'builder' has no attribute '{name}'")
        return getattr(import_module(_HOMES[name]), name)
