"""python -m zoo.retrain NAME...: trains zoo models by their configs, and replaces their weights, records and tables."""

import argparse
import io
import shutil
import zipfile
from pathlib import Path

import h5py
import numpy as np

import zoo
from builder.data import load_dataset
from builder.data.keeps_labels import with_known_augmentation
from builder.errors import BuilderError, InputError, suggest
from builder.export import export
from builder.inference.opening import LIGHT_FORMATS
from builder.models import Run
from builder.report.display import Display
from builder.runs.folder import HISTORY
from builder.runs.record import is_run
from builder.spec import Config
from builder.startup import native_logs, start_keras
from builder.support.files import scratch_folder
from builder.support.progress import SILENT, Progress
from builder.training.schedules import run_length
from zoo.manual import PAGES, with_current_tables

# TensorFlow Datasets calls the copy cifar10 too, so only its fingerprint tells it from the original.
DATA_TITLES = {"85aa0d00963fc39a": "JPEG copy of CIFAR-10"}
WITH_EXPORTS = ("small",)  # the README's first prediction then needs no Keras; the others would take too much room


def differences(run: Run, name: str) -> list[str]:
    """The parts of a zoo model's config that the run was not trained by."""

    def recipe(config: Config) -> dict[str, object]:
        """Without what makes no difference to the weights on this run's own data."""
        values = config.model_dump(
            exclude={
                "description": True,
                "expect": True,
                "head": {"outputs"},
                "data": {"min_validation": True, "pixel_range": True, "augment": {"aliasing"}},
                "train": {"epochs", "batch_size", "calibrate", "keep_head"},
            }
        )
        values["train"]["length"] = run_length(config.train, run.record.data.splits["train"].images)
        return values

    ours, theirs = recipe(with_known_augmentation(zoo.plan(zoo.catalogue()[name]).config)), recipe(run.config)
    return [part for part in ours if ours[part] != theirs[part]]


def ship(run: Run, target: Path, progress: Progress = SILENT) -> Run:
    """A copy of the run with float16 kernels, and with the scores of those."""
    from builder.assessment import assess
    from builder.runs.images import require_same_data
    from builder.trained import trained_model

    run.require_trained()
    dataset = load_dataset(run.config, progress)
    require_same_data(run, dataset)
    with scratch_folder(target.parent) as draft:
        copy = Run(draft, run.config, run.record.model_copy(deep=True, update={"exports": {}, "kernels": "float16"}))
        copy.record.data.title = DATA_TITLES.get(dataset.fingerprint)
        copy.write_config(run.config)
        copy.write_seen(run.seen())
        shutil.copy(run.folder / HISTORY, draft)
        _halve(run.model_file, copy.model_file)
        copy.record.checksums[copy.model_file.name] = copy.weights_checksum
        assess(copy, trained_model(copy), dataset, progress)
        copy.save()
        shutil.rmtree(target, ignore_errors=True)
        shipped = Run.open(draft.rename(target))
    if run.config.name in WITH_EXPORTS:
        for format in LIGHT_FORMATS:
            export(shipped, format, data=dataset)
    return shipped


def _halve(source: Path, target: Path) -> None:
    """Biases and norms stay float32: they are small, and a variance can be past float16's range."""
    halved = io.BytesIO()
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as new:
        with h5py.File(io.BytesIO(old.read("model.weights.h5"))) as before, h5py.File(halved, "w") as after:

            def copy(name: str, item: h5py.Group | h5py.Dataset) -> None:
                if isinstance(item, h5py.Group):
                    after.require_group(name).attrs.update(item.attrs)
                else:
                    after[name] = item[()].astype(np.float16 if item.ndim > 1 else item.dtype)

            before.visititems(copy)
        for name in old.namelist():
            new.writestr(name, halved.getvalue() if name == "model.weights.h5" else old.read(name))


def retrain(models: list[str]) -> None:
    """Replace the weights and records of zoo models, and bring the manual's tables up to date."""
    checkout = Path(zoo.__file__).parents[1]
    if not (checkout / PAGES[-1]).exists():
        raise InputError("this changes the project's own files, so it needs a checkout")
    for model in models:
        run = Run.open(model) if is_run(model) else None
        name = run.config.name if run else model
        if name not in zoo.names():
            raise InputError(f"{name}: is not in the zoo; {suggest(name, zoo.names())}")
        if run and (parts := differences(run, name)):
            raise InputError(f"{model}: differs from the config of {name} in {', '.join(parts)}")
        start_keras(verbose=False)
        from builder.workflow import train

        with native_logs(verbose=False):
            run = run or train(zoo.plan(zoo.catalogue()[name]), progress=Display())
            print(f"Wrote {ship(run, zoo.WEIGHTS / name, Display()).folder}")
    for page in (checkout / name for name in PAGES):
        page.write_text(with_current_tables(page.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=retrain.__doc__)
    parser.add_argument("models", nargs="*", metavar="NAME", help="zoo names, or finished runs")
    try:
        retrain(parser.parse_args().models)
    except BuilderError as error:
        parser.exit(error.exit_status, f"{error}\n")
