"""A trial's way to its worker and back. It is the same for a process here and for a machine that shares no disk."""

import os
import queue
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import NamedTuple, TypeAlias

import yaml

from builder import workflow
from builder.data import Dataset
from builder.data.seen import Seen
from builder.errors import BuilderError, InputError
from builder.models import Run
from builder.plan import make_plan
from builder.runs.folder import CONFIG, HISTORY, REPORT, RUNS, SAVED_MODELS
from builder.runs.images import split_facts
from builder.runs.record import RECORD, Record, is_run
from builder.spec import Config
from builder.startup import start_keras
from builder.support.files import claim, flush, replacing, scratch_folder
from builder.support.progress import SILENT, Progress
from builder.sweep.trials import Trial

Files: TypeAlias = dict[str, bytes]  # by their paths inside a folder


class PausedError(Exception):
    """Ends a training after an epoch, and leaves its run to be resumed."""


class Order(NamedTuple):
    config: Config
    version: str
    backend: str
    run: Files  # to resume
    tests: bool


class Result(NamedTuple):
    run: Files
    saved_model: Files
    error: str | None
    is_final: bool = True  # or else it is the state after an epoch


def order_for(trial: Trial) -> Order:
    return Order(
        trial.config,
        metadata.version("cnn-builder"),
        os.environ.get("KERAS_BACKEND", "tensorflow"),
        _packed(trial.run.folder) if trial.run else {},
        trial.is_tested,
    )


def other_runs(config: Config) -> dict[str, Files]:
    """The runs that a trial starts from and learns from, each under its key in `train`."""
    folders = {"start_from": config.train.start_from, "teacher": config.train.teacher}
    return {key: _packed(Path(folder)) for key, folder in folders.items() if folder and is_run(folder)}


def work(
    order: Order,
    dataset: Dataset | None,
    others: dict[str, Files],
    goes_on: Callable[[Result], bool] = lambda _: True,
    progress: Progress = SILENT,
) -> Result:
    """Runs in the worker, and leaves nothing there. `goes_on` gets the run after each epoch.

    A worker that shares our disk is sent no `dataset` and no `others`, and reads them itself.
    """
    if (version := metadata.version("cnn-builder")) != order.version:
        raise InputError(f"a worker has cnn-builder {version}, and this machine {order.version}; install the same")
    os.environ["KERAS_BACKEND"] = order.backend
    start_keras(verbose=False)
    with tempfile.TemporaryDirectory(prefix="cnn-builder-") as scratch:
        out, error = Path(scratch), None
        folder = out / RUNS / order.config.name / "1"
        for key, files in others.items():
            _unpack(files, out / key)
        config = order.config.with_train(**{key: str(out / key) for key in others})

        def on_epoch(_: dict[str, float]) -> None:
            if not goes_on(Result(_packed(folder), {}, None, is_final=False)):
                raise PausedError

        try:
            with suppress(PausedError):
                if order.run:
                    _unpack(order.run | {CONFIG: _with_paths_of(config, order.run[CONFIG])}, folder)
                    source = dataset or (None if config.data.is_public else config.data.source)
                    workflow.resume(folder, progress, data=source, on_epoch=on_epoch, tests=order.tests)
                else:
                    workflow.train(
                        make_plan(config), out, progress, dataset=dataset, on_epoch=on_epoch, tests=order.tests
                    )
        except BuilderError as failure:
            error = str(failure)
            progress.note(error)
        return Result(_packed(folder), _packed(out / SAVED_MODELS / config.name / "1"), error)


def _with_paths_of(config: Config, stored_config: bytes) -> bytes:
    values = yaml.safe_load(stored_config)
    values["name"] = config.name
    values["train"] |= {"start_from": config.train.start_from, "teacher": config.train.teacher}
    return yaml.safe_dump(values, sort_keys=False).encode()


class RemoteWorker:
    """Trains in a thread, so that each call can return at the end of an epoch, and the next bring the answer."""

    def __init__(self) -> None:
        self.results: queue.Queue[Result | BaseException] = queue.Queue()
        self.answers: queue.Queue[bool] = queue.Queue()

    def begin(self, order: Order, dataset: Dataset, others: dict[str, Files]) -> Result:
        threading.Thread(target=self._work, args=(order, dataset, others), daemon=True).start()
        return self._next()

    def answer(self, goes_on: bool) -> Result:
        self.answers.put(goes_on)
        return self._next()

    def _work(self, order: Order, dataset: Dataset, others: dict[str, Files]) -> None:
        def goes_on(result: Result) -> bool:
            self.results.put(result)
            return self.answers.get()

        try:
            self.results.put(work(order, dataset, others, goes_on))
        except BaseException as failure:  # for the caller to raise
            self.results.put(failure)

    def _next(self) -> Result:
        result = self.results.get()
        if isinstance(result, BaseException):
            raise result
        return result


def bring_home(trial: Trial, result: Result, out: Path) -> None:
    """In the order of a training here, so that a crash on the way leaves a run that can be resumed."""
    trial.error, files = result.error, dict(result.run)
    if not files:
        return
    record = Record.model_validate_json(files.pop(RECORD))
    if not trial.run and record.data.splits != split_facts(trial.dataset):
        trial.error = "its data changed while the sweep was running"
        return
    report, export = files.pop(REPORT, None), record.exports.pop("savedmodel", None)
    del files[CONFIG]  # it names the worker's paths
    begun = record.model_copy(deep=True, update={"status": "training"})
    run = trial.run = trial.run or Run.create(out, trial.config, begun, Seen.of(trial.dataset))
    with run.held():
        if record.parent and trial.parent:
            record.parent.path = run.relative(trial.parent.folder)  # in place of the worker's
        for name, content in files.items():
            with replacing(run.folder / name) as draft:
                draft.write_bytes(content)
        if export and result.saved_model:
            home = out / SAVED_MODELS / trial.config.name
            with scratch_folder(home) as draft:
                _unpack(result.saved_model, draft)
                flush(draft)
                export.path = run.relative(claim(draft, home, int(run.folder.name)))
            record.exports["savedmodel"] = export
        run.record = record
        run.save()
        if report:
            with replacing(run.report_file) as draft:
                draft.write_bytes(report)
    if HISTORY in files:
        trial.history = run.history()


def _packed(folder: Path) -> Files:
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return {name: (folder / name).read_bytes() for name in names if not name.startswith(".")}


def _unpack(files: Files, folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
