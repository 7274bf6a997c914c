"""Writing and verifying each format. An export that has not been verified is never published."""

import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from builder.data import Dataset
from builder.errors import CheckError, InputError, MissingDataError
from builder.export.card import Card
from builder.export.formats import file_name, implementation, open_export
from builder.plan import make_plan
from builder.runs.images import as_the_run_had_it, dataset_of, split_facts
from builder.runs.record import Export
from builder.runs.run import Run
from builder.spec import Config
from builder.spec.overrides import Settings, as_strings
from builder.startup import without_logging_setup
from builder.support.files import naming
from builder.support.progress import SILENT, Progress
from builder.support.wording import argument

VERIFICATION_IMAGES, LEAST_IMAGES = 256, 16
VERIFICATION_MACS = 5 * 10**10  # a heavy model is verified on fewer images
CALIBRATION_IMAGES = 500
RESIZED_IMAGES = 1_000  # for int8, which is quick


def has_tensorflow() -> bool:
    try:
        import_module("tensorflow")
    except ImportError:
        return False
    return True


def export(
    run: Run,
    format: str = "savedmodel",
    *,
    data: Path | str | Dataset | None = None,
    out: Path | None = None,
    max_loss: float | None = None,
    features: bool = False,
    settings: Settings = (),
    progress: Progress = SILENT,
) -> Export:
    """Writes, verifies and publishes. An export that is there already is verified again, not replaced."""
    # Imported here, so that using an export waits for none of them.
    import keras

    from builder.export.verify import require_same_from_files, sample_photographs, scores_by_resizing, verify
    from builder.trained import keras_predictor, trained_model, with_features

    run.require_trained()
    is_int8 = format == "litert-int8"
    if max_loss is not None and not is_int8:
        raise InputError(f"{argument('max_loss')} is for the format litert-int8; float exports have to match")
    config = run.config_with(None if isinstance(data, Dataset) else data, settings)
    is_writable = os.access(run.folder, os.W_OK)
    if not is_writable and out is None and format != "savedmodel":
        raise InputError(f"{run.folder}: is read-only; say where the export goes with {argument('out')}")
    if keras.backend.backend() != "tensorflow":
        if is_int8 and isinstance(data, Dataset):
            raise InputError("calibrating int8 on a Dataset needs a process with KERAS_BACKEND=tensorflow")
        options = {"--data": None if isinstance(data, Dataset) else data, "--out": out, "--max-loss": max_loss}
        return _export_under_tensorflow(run, format, features, options, settings)
    from builder.export.equalising import equalise
    from builder.export.int8_check import INT8_POINTS, verify_int8
    from builder.export.publishing import place_for, publish
    from builder.export.serving import Served

    writer, dataset = implementation(format), _dataset(run, config, data, is_int8, progress)
    with run.held() if is_writable else nullcontext(), keras.device("cpu:0"), TemporaryDirectory() as scratch:
        model, card = trained_model(run), Card.of(run, features, has_answer_columns=format != "savedmodel")
        place = place_for(run, format, card, out)
        path = place if place.exists() else Path(scratch, file_name(format, card))
        if not path.exists():
            calibration = {"calibration": dataset.train.sample(CALIBRATION_IMAGES)} if is_int8 and dataset else {}
            written = model
            if calibration:
                written = trained_model(run)
                equalise(make_plan(run.config), written, calibration["calibration"])
            with naming(path), without_logging_setup():
                writer.write(Served(with_features(run, written), card, run.references()), path, **calibration)

        try:
            reloaded, _ = open_export(path)
        except InputError as error:
            raise CheckError(f"the export does not load in its own runtime: {error}") from None
        trained = keras_predictor(run, model)
        affordable = max(LEAST_IMAGES, VERIFICATION_MACS // max(1, make_plan(run.config).macs))
        count = min(VERIFICATION_IMAGES, affordable)
        images = (dataset.validation if dataset else sample_photographs(card.decoder)).sample(count)
        if is_int8 and dataset:
            result = verify_int8(trained, reloaded, dataset, path, INT8_POINTS if max_loss is None else max_loss)
            result.float_operations = writer.float_operations(path)
        else:
            result = verify(trained, reloaded, images, path)
        require_same_from_files(reloaded, images)
        if dataset and split_facts(dataset) == run.record.data.splits:  # other data may have images that it has seen
            result.resized = scores_by_resizing(reloaded, dataset.test.sample(RESIZED_IMAGES if is_int8 else count))

        result.path = run.relative(path if path == place else publish(path, place))
        run.record.exports[_key(format, features)] = result
        if is_writable:
            run.save()
    return result


def _key(format: str, features: bool) -> str:
    return f"{format} with features" if features else format


def _dataset(
    run: Run, config: Config, data: Path | str | Dataset | None, is_needed: bool, progress: Progress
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
    run: Run, format: str, features: bool, options: Mapping[str, object], settings: Settings
) -> Export:
    """A graph exported under JAX is tied to one platform, and a process cannot change its backend."""
    command = [sys.executable, "-m", "builder", "export", "--json", f"--format={format}", str(run.folder.absolute())]
    command += [f"{option}={value}" for option, value in options.items() if value is not None]
    command += [f"--set={setting}" for setting in as_strings(settings)]
    if features:
        command.append("--features")
    # The export needs no GPU, and JAX is holding its memory.
    result = subprocess.run(
        command, capture_output=True, encoding="utf-8", env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    )
    if result.returncode:
        raise (InputError if result.returncode == InputError.exit_status else CheckError)(result.stderr.strip())
    exported = Export.model_validate_json(result.stdout)
    exported.path = run.relative(Path(exported.path))
    run.record.exports[_key(format, features)] = exported
    return exported
