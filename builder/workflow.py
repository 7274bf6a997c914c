"""Training a plan, and finishing a run. These show no progress unless they are given a display."""

from pathlib import Path

from builder.data import Dataset, load_dataset
from builder.models import Run
from builder.plan import Plan
from builder.spec import Config
from builder.spec.overrides import Settings
from builder.startup import import_keras
from builder.support.progress import SILENT, OnEpoch, Progress
from builder.training.job import DataReader, prepare_job


def train(
    plan: Plan,
    out: Path | str = ".",
    progress: Progress = SILENT,
    *,
    dataset: Dataset | DataReader | None = None,
    on_epoch: OnEpoch | None = None,
    tests: bool = True,
) -> Run:
    """Returns the finished run, which is under `out`. A `dataset` takes the place of the config's source.

    With `tests=False`, training stops after its last epoch, and leaves a run that `resume` finishes.
    """

    def read_data(config: Config) -> Dataset:
        return dataset(config) if callable(dataset) else dataset or load_dataset(config, progress)

    def train_teacher(teacher: Plan) -> Run:
        progress.note(f"Teacher {teacher.config.name} is trained first")
        return train(teacher, out, progress, dataset=dataset)

    job = prepare_job(plan, read_data, train_teacher)
    import_keras(progress.verbose)
    from builder import running

    return Run.of(running.train(job, Path(out), progress, on_epoch, tests), job.dataset)


def resume(
    folder: Path | str,
    progress: Progress = SILENT,
    *,
    data: Path | str | Dataset | None = None,
    settings: Settings = (),
    on_epoch: OnEpoch | None = None,
    tests: bool = True,
) -> Run:
    """Finishes an interrupted run. `data` says where its data is now, if that has moved."""
    return Run.open(folder).finish(data, settings, progress, on_epoch, tests=tests)
