"""A trial is one variant with one seed. Its state is that of its run, so there is no other to keep in step."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

from builder.data import Dataset, load_dataset
from builder.data.images import Decoder
from builder.errors import CheckError, InputError
from builder.models import Run
from builder.plan import Plan, make_plan
from builder.runs.folder import HISTORY, RUNS, RunFolder
from builder.runs.images import split_facts
from builder.runs.migrations import migrated_config
from builder.spec import Config
from builder.support.files import numbers_in
from builder.support.progress import Progress
from builder.sweep.variants import Study
from builder.tasks.scores import merit
from builder.training.job import Job, prepare_job
from builder.training.schedules import run_length


@dataclass(eq=False)
class Trial:
    config: Config
    dataset: Dataset
    run: Run | None = None
    error: str | None = None
    parent: RunFolder | None = None
    origins: Sequence[RunFolder] = ()  # the runs that it starts from or learns from
    is_tested: bool = True  # a search's trials stop before the test images, as runs that `resume` would finish
    is_pruned: bool = False
    is_validated: bool = False  # it has done all its epochs
    history: list[dict[str, float]] = field(default_factory=list)
    lost_workers: int = 0

    @classmethod
    def of(cls, job: Job, seed: int | None = None) -> Self:
        config = job.config if seed is None else job.config.with_train(seed=seed)
        return cls(config, job.dataset, parent=job.parent, origins=job.origins)

    def __str__(self) -> str:
        return f"{self.config.name}, seed {self.config.train.seed}"

    def __repr__(self) -> str:
        return f"<Trial {self}: {self.status}>"

    @property
    def status(self) -> Literal["finished", "validated", "pruned", "failed", "waiting"]:
        if self.error:
            return "failed"
        if self.run and self.run.is_finished:
            return "finished"
        if self.is_pruned:
            return "pruned"
        return "validated" if self.is_validated and not self.is_tested else "waiting"

    @property
    def epochs(self) -> int:
        return run_length(self.config.train, len(self.dataset.train)).epochs + self.config.train.fit_head

    @property
    def score_name(self) -> str:
        """Of the validation score that decides, which comes first in the history."""
        names = (key.removeprefix("validation_") for key in self.history[0] if key.startswith("validation_"))
        return next(name for name in names if name != "loss")

    def merit(self, epochs: int | None = None) -> float:
        """The best validation score of the first epochs, turned so that more is better."""
        return max(merit(self.score_name, row[f"validation_{self.score_name}"]) for row in self.history[:epochs])

    @property
    def score(self) -> float:
        return merit(self.score_name, self.merit())

    def log_file(self, folder: Path) -> Path:
        (folder / "logs").mkdir(exist_ok=True)
        return folder / "logs" / f"{self.config.name},seed={self.config.train.seed}.log"

    def take_over(self, runs: Iterable[Run]) -> None:
        """Goes on from a run of exactly this config, on exactly these images: a finished one if there is any."""
        for run in filter(self._is_own, runs):
            if run.is_finished or self.run is None:
                self.run = run
            if run.is_finished:
                break
        self.history = self.run.history() if self.run and (self.run.folder / HISTORY).exists() else []
        if self.run and self.run.record.status == "failed":
            self.error = f"{self.run.folder} diverged, and would again"

    def renamed_run(self) -> Run | None:
        """Under this trial's name, though an earlier sweep may have trained it under another."""
        return self.run and replace(self.run, config=self.run.config.model_copy(update={"name": self.config.name}))

    def _is_own(self, run: Run) -> bool:
        return (
            run.record.seed == self.config.train.seed
            and recipe_of(run.config) == recipe_of(self.config)
            and _newer_keys(run.config) == _newer_keys(migrated_config(self.config, run.record))
            and self._has_same_start(run)
            and run.decoder.pixel_range == Decoder.of(self.config).settled().pixel_range
            and split_facts(self.dataset) == run.record.data.splits
        )

    def _has_same_start(self, run: Run) -> bool:
        if self.parent and run.record.parent:
            return run.record.parent.weights == self.parent.weights_checksum
        # Format 1 has no checksum of its parent, but a replaced parent is younger than the run.
        is_replaced = self.parent is not None and self.parent.record.started > run.record.started
        return run.config.train.start_from == self.config.train.start_from and not is_replaced

    def data(self) -> dict[str, Any]:
        run = self.run and str(self.run.folder)
        return {
            "name": self.config.name,
            "seed": self.config.train.seed,
            "status": self.status,
            "run": run,
            "error": self.error,
        }


def recipe_of(config: Config) -> str:
    """All that decides a run's weights, but for its data and its parent, which are compared by their content."""
    places: Any = {
        "name": True,
        "description": True,
        "data": {"source": True, "min_validation": True, "pixel_range": True, "augment": {"aliasing"}},
        "train": {"start_from", "calibrate", "keep_head"},
    }
    return config.model_dump_json(exclude=places)


def _newer_keys(config: Config) -> object:
    """Those that a run of format 1 could not have."""
    return config.data.augment.aliasing, config.train.calibrate, config.train.keep_head


def stored_runs(out: Path, name: str) -> Iterator[Run]:
    """Newest first. A damaged one is passed over, so that its trial gets a new one."""
    home = out / RUNS / name
    for number in reversed(numbers_in(home)):
        try:
            run = Run.open(home / str(number))
            if run.record.status == "trained":
                run.history(), run.test_results(), run.seen()
        except (InputError, OSError):
            continue
        yield run


class Preparer:
    """Makes jobs of configs, and reads the data once for each way of reading it."""

    def __init__(self, out: Path, progress: Progress, train: Callable[[Trial], None]) -> None:
        """`train` finishes a trial, which is that of a teacher."""
        self.out, self.progress, self.train = out, progress, train
        self.datasets: dict[str, Dataset] = {}

    def job(self, plan: Plan) -> Job:
        return prepare_job(plan, self._dataset, self._teacher)

    def _dataset(self, config: Config) -> Dataset:
        reading = f"{config.input} {config.task} {config.data.model_dump(exclude={'augment', 'normalize'})}"
        if reading not in self.datasets:
            self.datasets[reading] = load_dataset(config, self.progress)
        return self.datasets[reading]

    def _teacher(self, plan: Plan) -> Run:
        trial = Trial.of(self.job(plan))
        trial.take_over(stored_runs(self.out, plan.config.name))
        if trial.status == "waiting":
            self.progress.note(f"Teacher {plan.config.name} is trained first")
            self.train(trial)
        if trial.error or trial.run is None:
            raise CheckError(f"the teacher {plan.config.name} failed: {trial.error}")
        return trial.run


def prepare_trials(study: Study, preparer: Preparer) -> list[Trial]:
    """Seed by seed, so that a sweep that is stopped early has seen every variant."""
    jobs, out = [], preparer.out
    for variant in study.variants:
        if variant.dropped and not variant.may_fit:
            continue
        job = preparer.job(make_plan(variant.config()))
        variant.weigh(job.plan)  # again, now that the data has set the number of outputs
        if not variant.dropped:
            jobs.append(job)
    trials = [Trial.of(job, seed) for seed in study.seeds or [None] for job in jobs]
    # By recipe and not by name, as a new key in the grid renames every variant.
    models = {trial.config.name.partition(",")[0] for trial in trials}
    names = sorted(path.name for path in (out / RUNS).glob("*") if path.name.partition(",")[0] in models)
    runs: defaultdict[str, list[Run]] = defaultdict(list)
    for run in (run for name in names for run in stored_runs(out, name)):
        runs[recipe_of(run.config)].append(run)
    for trial in trials:
        trial.take_over(runs[recipe_of(trial.config)])
    return trials
