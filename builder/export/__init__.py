"""Writing and verifying each format. An export that has not been verified is never published."""

import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path

from builder.data import Dataset
from builder.data.splits import split_collection
from builder.errors import CheckError, InputError, MissingDataError
from builder.runs.folder import RunFolder
from builder.runs.images import as_the_run_had_it, dataset_of
from builder.runs.model import TrainedModel
from builder.runs.record import Export
from builder.spec import Config
from builder.spec.overrides import Settings, as_strings
from builder.support.progress import SILENT, Progress
from builder.support.wording import argument
from builder.training.pretrained import Pretrained


def has_tensorflow() -> bool:
    try:
        import_module("tensorflow")
    except ImportError:
        return False
    return True


def export(
    model: TrainedModel,
    format: str = "savedmodel",
    *,
    data: Path | str | Dataset | None = None,
    out: Path | None = None,
    max_loss: float | None = None,
    features: bool = False,
    settings: Settings = (),
    progress: Progress = SILENT,
) -> Export:
    """Writes, verifies and publishes. An export that is there already is verified again, not replaced.

    The path of a run's export is relative to the run's folder.
    """
    import keras  # here, so that using an export does not wait for it

    model.require_trained()
    is_int8, source = format == "litert-int8", None if isinstance(data, Dataset) else data
    if max_loss is not None and not is_int8:
        raise InputError(f"{argument('max_loss')} is for the format litert-int8; float exports have to match")
    if keras.backend.backend() != "tensorflow":
        if is_int8 and isinstance(data, Dataset):
            raise InputError("calibrating int8 on a Dataset needs a process with KERAS_BACKEND=tensorflow")
        options = {"--data": source, "--out": out, "--max-loss": max_loss}
        return _export_under_tensorflow(model, format, features, options, settings)
    from builder.export.writing import write_and_publish

    if isinstance(model, Pretrained):
        model, dataset = _with_data(model.on(source, settings), data, is_int8, progress)
        return write_and_publish(model, format, dataset, out, max_loss, features)
    assert isinstance(model, RunFolder)
    config, is_writable = model.config_with(source, settings), os.access(model.folder, os.W_OK)
    if not is_writable and out is None and format != "savedmodel":
        raise InputError(f"{model.folder}: is read-only; say where the export goes with {argument('out')}")
    dataset = _dataset(model, config, data, is_int8, progress)
    with model.held() if is_writable else nullcontext():
        result = write_and_publish(model, format, dataset, out, max_loss, features)
        _record(model, format, features, result)
        if is_writable:
            model.save()
    return result


def _with_data(
    model: Pretrained, data: Path | str | Dataset | None, is_needed: bool, progress: Progress
) -> tuple[Pretrained, Dataset | None]:
    if data is None and is_needed:
        raise InputError(f"{model.location}: int8 is calibrated on labelled images; name some with {argument('data')}")
    if data is None:
        return model, None
    dataset = data if isinstance(data, Dataset) else split_collection(model.read_data(progress), model.config.data)
    return model.named_for(dataset.train.collection), dataset


def _record(run: RunFolder, format: str, features: bool, result: Export) -> None:
    result.path = run.relative(Path(result.path))
    run.record.exports[f"{format} with features" if features else format] = result


def _dataset(
    run: RunFolder, config: Config, data: Path | str | Dataset | None, is_needed: bool, progress: Progress
) -> Dataset | None:
    if isinstance(data, Dataset):
        return as_the_run_had_it(run, data)
    try:
        return dataset_of(run, config, progress, download=is_needed or data is not None)
    except MissingDataError as error:
        if is_needed or data is not None:
            raise
        progress.note(f"Verifying on sample photographs, as the run's data is not here ({error})")
        return None


def _export_under_tensorflow(
    model: TrainedModel, format: str, features: bool, options: Mapping[str, object], settings: Settings
) -> Export:
    """A graph exported under JAX is tied to one platform, and a process cannot change its backend."""
    command = [sys.executable, "-m", "builder", "export", "--json", f"--format={format}"]
    command += [f"{option}={value}" for option, value in options.items() if value is not None]
    command += [f"--set={setting}" for setting in as_strings(settings)]
    if features:
        command.append("--features")
    command += ["--", model.location]
    # The export needs no GPU, and JAX is holding its memory.
    result = subprocess.run(
        command, capture_output=True, encoding="utf-8", env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    )
    if result.returncode:
        raise (InputError if result.returncode == InputError.exit_status else CheckError)(result.stderr.strip())
    exported = Export.model_validate_json(result.stdout)
    if isinstance(model, RunFolder):
        _record(model, format, features, exported)
    return exported
