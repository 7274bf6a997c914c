"""Writing and verifying each format. An export that has not been verified is never published."""

import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import keras

from builder.data import Dataset, load_dataset
from builder.errors import CheckError, InputError
from builder.files import scratch_folder
from builder.record import Export
from builder.runs import SAVED_MODELS, Run

VERIFICATION_IMAGES = 256


def has_tensorflow() -> bool:
    try:
        import_module("tensorflow")
    except ImportError:
        return False
    return True


def export(run: Run, format: str = "savedmodel", *, dataset: Dataset | None = None) -> Export:
    run.require_trained()
    if keras.backend.backend() != "tensorflow":
        return _export_under_tensorflow(run, format)
    from builder.export import savedmodel
    from builder.export.verify import verify
    from builder.trained import keras_predictor, trained_model

    sample = (dataset or load_dataset(run.config)).validation.sample(VERIFICATION_IMAGES)
    with run.held(), keras.device("cpu:0"), scratch_folder(run.folder) as scratch:
        model = trained_model(run)
        draft = scratch / "model"
        savedmodel.write(model, run.config.task, run.record.data.classes, draft)
        result = verify(keras_predictor(run, model), savedmodel.load(draft), sample, draft)
        target = run.folder.resolve().parents[2] / SAVED_MODELS / run.config.name / run.folder.name
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.rename(target)
        result.path = os.path.relpath(target, run.folder.resolve())
        run.record.exports[format] = result
        run.save()
    return result


def _export_under_tensorflow(run: Run, format: str) -> Export:
    """A graph exported under JAX is tied to one platform, and a process cannot change its backend."""
    command = [sys.executable, "-m", "builder", "export", "--format", format, str(Path(run.folder).absolute())]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise (InputError if result.returncode == InputError.exit_status else CheckError)(result.stderr.strip())
    run.record = Run.open(run.folder).record
    return run.record.exports[format]
