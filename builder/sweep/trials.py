"""A trial is one variant with one seed. Its state is that of its run, so there is no other to keep in step."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from builder.data import Dataset, load_dataset
from builder.errors import InputError
from builder.files import numbers_in
from builder.progress import Progress
from builder.runs import RUNS, Run
from builder.spec import Config
from builder.sweep.variants import Study
from builder.training.readiness import plan_for_data


@dataclass(eq=False)
class Trial:
    config: Config
    dataset: Dataset
    run: Run | None = None
    error: str | None = None

    def __str__(self) -> str:
        return f"{self.config.name}, seed {self.config.train.seed}"

    @property
    def status(self) -> Literal["finished", "failed", "waiting"]:
        return "failed" if self.error else "finished" if self.run and self.run.is_finished else "waiting"

    def find_run(self, out: Path) -> None:
        """The most advanced run of exactly this config, on exactly these images."""
        home, runs = out / RUNS / self.config.name, []
        for number in numbers_in(home):
            try:
                runs.append(Run.open(home / str(number)))
            except InputError:
                continue  # damaged, so this trial gets a new one
        own = [run for run in runs if self._is_own(run)]
        self.run = max(own, key=lambda run: (run.is_finished, run.record.status != "failed"), default=None)

    def _is_own(self, run: Run) -> bool:
        return (
            run.record.seed == self.config.train.seed
            and run.config.model_dump() == self.config.model_dump()
            and all(
                run.record.data.splits[name].fingerprint == split.fingerprint
                for name, split in self.dataset.splits.items()
            )
        )

    def data(self) -> dict[str, Any]:
        run = self.run and str(self.run.folder)
        return {
            "name": self.config.name,
            "seed": self.config.train.seed,
            "status": self.status,
            "run": run,
            "error": self.error,
        }


def prepare_trials(study: Study, out: Path, progress: Progress) -> list[Trial]:
    """Seed by seed, so that a sweep that is stopped early has seen every variant."""
    datasets: dict[str, Dataset] = {}
    ready = []
    for variant in study.kept:
        config = variant.config()
        reading = f"{config.input} {config.task} {config.data.model_dump(exclude={'augment', 'normalize'})}"
        if reading not in datasets:
            datasets[reading] = load_dataset(config, progress)
        plan = plan_for_data(config, datasets[reading])
        variant.weigh(plan, study.budget)  # again, now that the data has set the number of outputs
        if not variant.dropped:
            ready.append((plan.config, datasets[reading]))
    trials = [
        Trial(config if seed is None else config.with_train(seed=seed), dataset)
        for seed in study.seeds or [None]
        for config, dataset in ready
    ]
    for trial in trials:
        trial.find_run(out)
        if trial.run and trial.run.record.status == "failed":
            trial.error = f"{trial.run.folder} diverged, and would again"
    return trials
