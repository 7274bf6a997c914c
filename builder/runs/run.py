"""The run folder: creating one, opening one, and the names of its files."""

import csv
import io
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

import builder
from builder.data.dataset import Array, Dataset, Images
from builder.data.images import Decoder
from builder.data.seen import Seen
from builder.errors import InputError
from builder.plan import make_plan
from builder.runs import integrity
from builder.runs.predictor import Answers, Predictor
from builder.runs.record import RECORD, Export, Parent, Record, is_run, read_record
from builder.spec import Config, dump_config, load_config
from builder.spec.overrides import Settings, as_strings
from builder.support.files import claim, flush, latest_run, locked, numbers_in, replacing, scratch_folder
from builder.support.findings import Finding
from builder.support.hardware import cpu_batch_size
from builder.support.shown import Shown
from builder.support.wording import command
from builder.tasks import task_named
from builder.tasks.base import Task
from builder.tasks.scores import Scores

RUNS, SAVED_MODELS = "runs", "saved_models"
CONFIG, HISTORY, SEEN, MODEL = "config.yaml", "history.csv", "seen.bin", "model.keras"
TEST_RESULTS, REPORT, LOOKS, SPLITS = "test.npz", "report.html", "seen.npz", "splits.npz"
REFERENCES, OUT_OF_FOLD = "references.npz", "out-of-fold.npz"
SEEN_TYPE = "<u8"
# A finished run's weights and splits are fixed, so only these may be set again.
READING_SETTINGS = ("data.columns", "data.layout", "data.group", "data.skip_unreadable")
RESUMING_SETTINGS = (*READING_SETTINGS, "train.device", "train.devices")


@dataclass
class Run(Shown):
    """A training and all that it left, in one folder."""

    folder: Path
    config: Config
    record: Record
    is_shipped: bool = False  # part of the installed package, so never written to
    # Kept once loaded, for the next prediction: by the export that each runs, or under None for Keras.
    predictors: dict[Path | None, Predictor] = field(default_factory=dict, compare=False)
    given_data: Dataset | None = field(default=None, compare=False)  # if it came from Python, as no path leads to it

    def __repr__(self) -> str:
        place = f"zoo:{self.config.name}" if self.is_shipped else self.folder
        if self.record.test is None:
            return f"<Run {place}: {self.record.status}>"
        return f"<Run {place}: test {self.record.test.main[0]} {self.record.test.main[1]:.4g}>"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"predictors": {}}  # a loaded model cannot be pickled, and is loaded again when needed

    def evaluate(self, data: "builder.Data | None" = None, **options: "Unpack[builder.EvaluateOptions]") -> Scores:
        """Scores the test images, or those of other data that this run has not seen."""
        return builder.evaluate(self, data, **options)

    def predict(self, images: "builder.Inputs", top: int = 1) -> "builder.Predictions":
        """One prediction for each image. It takes paths, Pillow images and arrays, one or many."""
        return builder.predict(self, images, top)

    def export(self, format: str = "savedmodel", **options: "Unpack[builder.ExportOptions]") -> Export:
        """Writes and verifies a savedmodel, litert, litert-int8 or onnx."""
        return builder.export_model(self, format, **options)

    def features(self, images: "builder.Inputs") -> Array:
        """A row for each image: what the output layer reads."""
        return builder.features(self, images)

    def similar(
        self, image: "builder.Inputs", top: int = 5, **options: "Unpack[builder.DataOptions]"
    ) -> "builder.Found":
        """The training images that are nearest in the model's features."""
        return builder.similar(self, image, top, **options)

    def audit(self, **options: "Unpack[builder.DataOptions]") -> "builder.Found":
        """Training labels that are probably wrong, the likeliest first."""
        return builder.audit(self, **options)

    def decide(self, **options: "Unpack[builder.DecideOptions]") -> "Run":
        """A new run with these weights and a decision rule."""
        return builder.decide(self, **options)

    def resume(self, data: "builder.Data | None" = None, **options: "Unpack[builder.ResumeOptions]") -> "Run":
        """Finishes an interrupted run."""
        self.record = builder.resume(self, data, **options).record
        return self

    def keras_model(self) -> Any:
        """The best weights, in a Keras model that takes raw pixels."""
        return builder.keras_model(self)

    def predictor(self, answer: Callable[[Images], Answers]) -> Predictor:
        """For a function that gives this run's outputs."""
        batch_size = cpu_batch_size(make_plan(self.config).peak_activations)
        return Predictor(answer, self.task, self.classes, self.decoder, batch_size, self.record.rule)

    @property
    def task(self) -> Task:
        return task_named(self.config.task)

    @property
    def decoder(self) -> Decoder:
        """Fits a picture as training did."""
        return Decoder.of(self.config).settled()

    @property
    def classes(self) -> tuple[str, ...]:
        return self.record.data.classes

    @property
    def has_published_test_set(self) -> bool:
        """Whether all of a public set's test images are a fair test of it."""
        may_have_seen_some = any(finding.kind == "seen" for finding in self.findings) or (
            self.record.format == 1 and self.config.train.parent_run is not None
        )
        return self.config.data.is_public and not may_have_seen_some

    @property
    def has_only_plain_scores(self) -> bool:
        """Whether it has a rule that its stored scores leave out, as those of release 0.2.0 do."""
        test = self.record.test
        return bool(test and not test.decision and not self.record.rule.is_empty and self.task.gives_labels)

    @property
    def findings(self) -> list[Finding]:
        return self.record.findings

    @classmethod
    def create(
        cls,
        out: Path,
        config: Config,
        record: Record,
        seen: Seen,
        parent: "Run | None" = None,
        dataset: Dataset | None = None,
    ) -> "Run":
        def fill(draft: Path) -> None:
            run = cls(draft, config, record)
            run.write_config(config)
            run.write_seen(seen)
            if dataset and not config.data.is_public:
                run.write_splits(dataset)
            record.checksums |= integrity.record_checksums(record)
            if parent:
                path = run.relative(parent.folder)
                record.parent = Parent(name=parent.config.name, path=path, weights=parent.weights_checksum)
            run.save()

        return cls(new_run_folder(out, config.name, fill), config, record)

    @classmethod
    def open(cls, folder: Path | str) -> "Run":
        """Refuses a run whose files do not belong together. `runs/small` stands for its latest run."""
        folder = latest_run(Path(folder))
        if not is_run(folder):
            raise InputError(f"{folder}: not a run, as it has no {RECORD}; a run is a folder such as {RUNS}/small/1")
        record = read_record(folder)
        run = cls(folder, _stored_config(folder, record), record)
        integrity.require_unchanged(folder, record, integrity.config_checksums(folder / CONFIG))
        integrity.require_consistent(folder, run.config, record)
        integrity.require_unchanged(folder, record, integrity.record_checksums(record))
        if record.status == "trained" and run.model_file.name in record.checksums:
            integrity.require_unchanged(folder, record, {run.model_file.name: run.weights_checksum})
        elif record.status == "trained":
            integrity.require_described_alike(run.model_file, run.config, record)
        return run

    @property
    def weights_checksum(self) -> str:
        return integrity.weights_checksum(self.model_file)

    @property
    def model_file(self) -> Path:
        return self.folder / MODEL

    @property
    def report_file(self) -> Path:
        return self.folder / REPORT

    @property
    def checkpoint_file(self) -> Path:
        return self.folder / "checkpoint.npz"

    @property
    def saved_model(self) -> Path | None:
        export = self.record.exports.get("savedmodel")
        return self.resolved(export.path) if export else None

    @property
    def is_finished(self) -> bool:
        """The report is the last thing that a training writes."""
        return self.record.status == "trained" and self.report_file.exists()

    def relative(self, path: Path) -> str:
        """As the record names an export, so that the two can be moved together."""
        return Path(os.path.relpath(path, self.folder)).as_posix()

    def resolved(self, relative: str) -> Path:
        return Path(os.path.normpath(self.folder / relative))

    def config_with(
        self, data: Path | str | None, settings: Settings = (), allowed: Sequence[str] = READING_SETTINGS
    ) -> Config:
        """The run's config, pointed at other data if that is given."""
        require_only(allowed, settings)
        if data is None and not settings:
            return self.config
        config = _stored_config(self.folder, self.record, as_strings(settings), data)
        if config.data.source == self.config.data.source:
            return config
        from builder.data.sources.carrying_over import carried_over

        return carried_over(config, asked=[setting.partition("=")[0].strip() for setting in as_strings(settings)])

    def write_config(self, config: Config) -> None:
        self.config = config
        with replacing(self.folder / CONFIG) as path:
            path.write_text(dump_config(config), encoding="utf-8")
        self.record.checksums |= integrity.config_checksums(self.folder / CONFIG)

    def save(self) -> None:
        with replacing(self.folder / RECORD) as path:
            path.write_text(self.record.model_dump_json(indent=1), encoding="utf-8")

    def write_history(self, rows: list[dict[str, float]]) -> None:
        with replacing(self.folder / HISTORY) as path, path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[-1]))
            writer.writeheader()
            writer.writerows({key: f"{value:.7g}" for key, value in row.items()} for row in rows)

    def history(self) -> list[dict[str, float]]:
        path = self.folder / HISTORY
        try:
            with path.open(newline="") as file:
                rows = [{key: float(text) for key, text in row.items() if text != ""} for row in csv.DictReader(file)]
        except (ValueError, TypeError, csv.Error) as error:
            raise InputError(f"{path}: is damaged: {error}") from None
        needed = {"epoch", "loss", "validation_loss"}
        if self.record.validation:
            needed.add(f"validation_{self.record.validation.main[0]}")
        if not rows or not all(needed <= row.keys() for row in rows):
            raise InputError(f"{path}: is damaged: it lacks rows or columns")
        return rows

    def write_test_results(self, results: dict[str, Any]) -> None:
        self._write_arrays(TEST_RESULTS, results)

    def test_results(self) -> dict[str, NDArray[Any]]:
        """For each test image: `target`, `predicted`, `error`, its `group`, and for labels their `confidence`."""
        results = self._read_arrays(TEST_RESULTS)
        if len(results.get("error", ())) != self.record.data.splits["test"].images:
            raise InputError(f"{self.folder / TEST_RESULTS}: is damaged: it is not of the run's test images")
        return results

    def write_seen(self, seen: Seen) -> None:
        self._write(SEEN, seen.digests.astype(SEEN_TYPE).tobytes())
        if len(seen.looks):
            self._write_arrays(LOOKS, {"places": seen.places, "looks": seen.looks})

    def seen(self) -> Seen:
        """The images that training saw, which an evaluation must leave out."""
        content, splits = self._read(SEEN), self.record.data.splits
        expected = 8 * (splits["train"].images + splits["validation"].images)
        has_inherited = self.config.train.start_from or self.config.train.teacher
        is_whole = len(content) == expected or (has_inherited and content and len(content) % 8 == 0)
        if not is_whole:
            raise InputError(f"{self.folder / SEEN}: is damaged: it does not list the images that the run trained on")
        digests = np.frombuffer(content, SEEN_TYPE)
        return Seen(digests, **self._read_arrays(LOOKS)) if LOOKS in self.record.checksums else Seen(digests)

    def write_splits(self, dataset: Dataset) -> None:
        self._write_arrays(SPLITS, {name: split.rows for name, split in dataset.splits.items()})

    def splits(self) -> dict[str, NDArray[Any]]:
        """The rows of its data that each split had, where the run keeps them."""
        return self._read_arrays(SPLITS) if SPLITS in self.record.checksums else {}

    def write_references(self, references: Array) -> None:
        self._write_arrays(REFERENCES, {"references": references})

    def references(self) -> Array | None:
        """Typical features of the training images, where the rule measures distances."""
        return self._read_arrays(REFERENCES)["references"] if self.config.decision.familiar else None

    def write_out_of_fold(self, outputs: Array) -> None:
        self._write_arrays(OUT_OF_FOLD, {"outputs": outputs})

    def out_of_fold(self) -> Array | None:
        """Held-out outputs for the training and then the validation images, where the head was fitted on both."""
        return self._read_arrays(OUT_OF_FOLD)["outputs"] if OUT_OF_FOLD in self.record.checksums else None

    def _write(self, name: str, content: bytes) -> None:
        with replacing(self.folder / name) as path:
            path.write_bytes(content)
        self.record.checksums[name] = integrity.checksum(content)

    def _read(self, name: str) -> bytes:
        try:
            content = (self.folder / name).read_bytes()
        except FileNotFoundError:
            raise InputError(f"{self.folder / name}: is missing from the run") from None
        integrity.require_unchanged(self.folder, self.record, {name: integrity.checksum(content)})
        return content

    def _write_arrays(self, name: str, arrays: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        np.savez_compressed(buffer, **arrays)
        self._write(name, buffer.getvalue())

    def _read_arrays(self, name: str) -> dict[str, NDArray[Any]]:
        content = self._read(name)
        try:
            with np.load(io.BytesIO(content), allow_pickle=False) as file:
                return dict(file)
        except integrity.ARCHIVE_ERRORS as error:
            raise InputError(f"{self.folder / name}: is damaged: {error}") from None

    def require_trained(self) -> None:
        if self.record.status == "failed":
            raise InputError(f"{self.folder}: this run failed, and has no model")
        if self.record.status == "training":
            raise InputError(
                f"{self.folder}: this run has not finished; continue it with: {command('resume', self.folder)}"
            )

    @contextmanager
    def held(self) -> Iterator[None]:
        if self.is_shipped:
            raise InputError(f"{self.config.name} is part of the package; use zoo.copies.own_run for a copy to change")
        with locked(self.folder, "run"):
            self.record = read_record(self.folder)
            yield


def require_only(allowed: Sequence[str], settings: Settings) -> None:
    for setting in as_strings(settings):
        if not setting.strip().startswith(tuple(allowed)):
            raise InputError(f"{setting}: a stored model takes only {', '.join(allowed)}")


def _stored_config(
    folder: Path, record: Record, settings: Sequence[str] = (), data: Path | str | None = None
) -> Config:
    config = load_config(folder / CONFIG, settings, data=data)
    if record.format == 1:
        config = config.with_data(rules=1).with_augment(aliasing=0).with_train(calibrate=False, keep_head=False)
    is_unnamed = config.decision.recall and not config.decision.find and config.data.positive is None
    if is_unnamed and config.task_kind.labels == "class":  # release 0.2.0 sought a binary model's second class
        decision = config.decision.model_copy(update={"find": record.data.classes[1:]})
        config = config.model_copy(update={"decision": decision})
    if record.parent and is_run(beside := (folder / record.parent.path).resolve()):
        config = config.with_train(start_from=str(beside))
    return config


def new_run_folder(out: Path, name: str, fill: Callable[[Path], None]) -> Path:
    """The folder appears whole, under a number that no run or SavedModel of this name has."""
    home, exports = out / RUNS / name, out / SAVED_MODELS / name
    exports.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=exports if exports.exists() else exports.parent).close()  # fail now, not later
    with scratch_folder(home) as draft:
        fill(draft)
        flush(draft)
        return claim(draft, home, max(numbers_in(home) + numbers_in(exports), default=0) + 1)
