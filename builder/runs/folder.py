"""The run folder: creating one, opening one, and the names of its files."""

import csv
import io
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from builder.data.dataset import Array, Dataset, Rows
from builder.data.seen import Seen
from builder.errors import InputError
from builder.runs import integrity, migrations
from builder.runs.manifest import Manifest, manifest_of, rows_of
from builder.runs.migrations.first_checks import require_described_alike
from builder.runs.model import TrainedModel
from builder.runs.record import RECORD, Parent, Record, is_run, read_record
from builder.spec import Config, dump_config, load_config
from builder.spec.overrides import Settings, as_strings
from builder.spec.recipe import Lighting, Normalize
from builder.support.files import (
    claim,
    copy,
    flush,
    latest_run,
    locked,
    numbers_in,
    replacing,
    scratch_folder,
    sha256_of,
)
from builder.support.findings import Finding
from builder.support.shown import Shown
from builder.support.wording import command
from builder.tasks.rules import Rule

RUNS, SAVED_MODELS = "runs", "saved_models"
CONFIG, HISTORY, SEEN, MODEL = "config.yaml", "history.csv", "seen.bin", "model.keras"
TEST_RESULTS, REPORT, LOOKS, MANIFEST = "test.npz", "report.html", "seen.npz", "manifest.npz"
REFERENCES, OUT_OF_FOLD = "references.npz", "out-of-fold.npz"
SEEN_TYPE = "<u8"
# A finished run's weights and splits are fixed, so only these may be set again.
READING_SETTINGS = ("data.columns", "data.layout", "data.pattern", "data.classes", "data.group", "data.skip_unreadable")
RESUMING_SETTINGS = (*READING_SETTINGS, "train.device", "train.devices")


@dataclass
class RunFolder(Shown, TrainedModel):
    """A training and all that it left, in one folder."""

    folder: Path
    config: Config
    record: Record
    is_shipped: bool = False  # part of the installed package, so never written to

    def __repr__(self) -> str:
        place = f"zoo:{self.config.name}" if self.is_shipped else self.folder
        if self.record.test is None:
            return f"<Run {place}: {self.record.status}>"
        return f"<Run {place}: test {self.record.test.main[0]} {self.record.test.main[1]:.4g}>"

    @property
    def location(self) -> str:
        return str(self.folder)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.record.data.classes

    @property
    def normalize(self) -> Normalize:
        return self.record.data.normalize

    @property
    def lighting(self) -> Lighting | None:
        return self.record.data.lighting

    @property
    def rule(self) -> Rule:
        return self.record.rule

    @property
    def weights_identity(self) -> str:
        return sha256_of(self.model_file)

    @property
    def origins(self) -> list[Path]:
        """The runs that it starts from or learns from, as far as they are still there."""
        return [
            Path(each) for each in (self.config.train.start_from, self.config.train.teacher) if each and is_run(each)
        ]

    @property
    def has_published_test_set(self) -> bool:
        """Whether all of a public set's test images are a fair test of it."""
        has_left_some_out = any(finding.kind == "seen" for finding in self.findings)
        has_parent = Path(self.config.train.start_from or "").is_absolute()
        is_unchecked = has_parent and not migrations.has_checked_its_test_images(self.record)
        return self.config.data.is_public and not has_left_some_out and not is_unchecked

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
        parent: "RunFolder | None" = None,
        dataset: Dataset | None = None,
    ) -> Self:
        def fill(draft: Path) -> None:
            run = cls(draft, config, record)
            run.write_config(config)
            run.write_seen(seen)
            if dataset and not config.data.is_public:
                run._write_arrays(MANIFEST, manifest_of(dataset))
            record.checksums |= integrity.record_checksums(record)
            if parent:
                path = run.relative(parent.folder)
                record.parent = Parent(name=parent.config.name, path=path, weights=parent.weights_checksum)
            run.save()

        return cls(new_run_folder(out, config.name, fill), config, record)

    @classmethod
    def open(cls, folder: Path | str) -> Self:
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
            require_described_alike(run.model_file, run.config, record)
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

        asked = [setting.partition("=")[0].strip() for setting in as_strings(settings)]
        return carried_over(config, asked, self.classes)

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

    def manifest(self) -> Manifest:
        """It is empty for a public data set, and for a run of an earlier release."""
        return self._read_arrays(MANIFEST) if MANIFEST in self.record.checksums else {}

    def splits(self) -> dict[str, Rows]:
        """The rows of its data that each split had, where the run keeps them."""
        if migrations.SPLITS_FILE in self.record.checksums:
            return self._read_arrays(migrations.SPLITS_FILE)
        return rows_of(manifest) if (manifest := self.manifest()) else {}

    def write_references(self, references: Array) -> None:
        self._write_arrays(REFERENCES, {"references": references})

    def references(self) -> Array | None:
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

    def copy_to(self, draft: Path, config: Config, *, with_exports: bool) -> Self:
        """The same run under another config. The files lose their modes, as a package may be read-only."""
        for file in self.folder.iterdir():
            is_wanted = with_exports or (file.is_file() and file != self.report_file)
            if is_wanted and not file.name.startswith(".") and file != self.checkpoint_file:
                copy(file, draft / file.name)
        twin = type(self)(draft, config, self.record.model_copy(deep=True))
        if not with_exports:
            twin.record.exports = {}
        if twin.record.parent:
            twin.record.parent.path = twin.relative(self.resolved(twin.record.parent.path))
        twin.write_config(config)
        twin.save()
        return twin

    @contextmanager
    def held(self) -> Iterator[None]:
        if self.is_shipped:
            raise InputError(f"{self.config.name} is part of the package; use zoo.copies.own_run for a copy to change")
        with locked(self.folder, "run"):
            self.record = read_record(self.folder)
            migrations.migrate_record(self.record, self.folder / CONFIG)
            yield


def require_only(allowed: Sequence[str], settings: Settings) -> None:
    for setting in as_strings(settings):
        if not setting.strip().startswith(tuple(allowed)):
            raise InputError(f"{setting}: a stored model takes only {', '.join(allowed)}")


def _stored_config(
    folder: Path, record: Record, settings: Sequence[str] = (), data: Path | str | None = None
) -> Config:
    config = load_config(folder / CONFIG, settings, data=data)
    migrations.migrate_record(record, folder / CONFIG)
    config = migrations.migrated_config(config, record)
    if record.parent and is_run(beside := (folder / record.parent.path).resolve()):
        config = config.with_train(start_from=str(beside))
    return config


def new_run_folder(out: Path, name: str, fill: Callable[[Path], object]) -> Path:
    """The folder appears whole, under a number that no run or SavedModel of this name has."""
    home, exports = out / RUNS / name, out / SAVED_MODELS / name
    exports.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=exports if exports.exists() else exports.parent).close()  # fail now, not later
    with scratch_folder(home) as draft:
        fill(draft)
        flush(draft)
        return claim(draft, home, max(numbers_in(home) + numbers_in(exports), default=0) + 1)
