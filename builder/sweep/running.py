"""Trains what a sweep still lacks, and compares all that it has."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from builder.errors import InputError, Interrupted, require_extra
from builder.report.comparison import Comparison, compare
from builder.report.page import write_report
from builder.report.results import score_text, score_title
from builder.runs.folder import REPORT
from builder.support.files import locked, replacing
from builder.support.progress import SILENT, Progress
from builder.support.shown import Shown
from builder.sweep.local import LocalPool
from builder.sweep.pool import Pool
from builder.sweep.trials import Preparer, Trial, prepare_trials
from builder.sweep.variants import Study

SWEEPS, SWEEP_RECORD = "sweeps", "sweep.json"
TEACHERS = "teachers"  # the folder for their logs
MOST_DROPPED_SHOWN = 10


@dataclass
class Outcome(Shown):
    study: Study
    folder: Path
    trials: list[Trial]
    comparison: Comparison | None = None  # of the finished trials, if there are any

    def __repr__(self) -> str:
        return f"<Outcome of {self.study.name}: {len(self.trials):,} trials, {len(self.failures):,} failed>"

    @property
    def failures(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.status == "failed"]

    @property
    def report_file(self) -> Path:
        return self.folder / REPORT

    def data(self) -> dict[str, Any]:
        """What `sweep --json` prints, and sweep.json holds."""
        return self.study.data() | {
            "trials": [trial.data() for trial in self.trials],
            "report": self.comparison and str(self.report_file),
            "comparison": self.comparison and self.comparison.data(),
        }

    def save(self) -> None:
        with replacing(self.folder / SWEEP_RECORD) as draft:
            draft.write_text(json.dumps(self.data(), indent=1), encoding="utf-8")


def run_sweep(study: Study, out: Path | str = ".", progress: Progress = SILENT, *, ray: str | None = None) -> Outcome:
    """A trial that fails is among the outcome's `failures`, and raises nothing."""
    out = Path(out)
    require_cluster(ray)
    if study.prunes:
        require_extra("search", "optuna")
    outcome = Outcome(study, out / SWEEPS / study.name, prepare_trials(study, preparer_for(out, ray, progress)))
    if not outcome.trials:
        first = study.variants[0]
        raise InputError(f"every variant is dropped, so nothing is left to train. {first.title}: {first.dropped}")
    outcome.folder.mkdir(parents=True, exist_ok=True)
    with locked(outcome.folder, "sweep"):
        try:
            _train(outcome, out, ray, progress)
        except KeyboardInterrupt:
            raise Interrupted("Interrupted; the same command goes on from here") from None
        finally:
            outcome.save()
        runs = [run for trial in outcome.trials if trial.status == "finished" and (run := trial.renamed_run())]
        outcome.report_file.unlink(missing_ok=True)
        if runs:
            outcome.comparison = compare(runs)
            # Or a variant that diverged on two seeds of three could win without a word.
            outcome.comparison.notes += [f"{trial} failed, and is left out." for trial in outcome.failures]
            pruned = [str(trial) for trial in outcome.trials if trial.status == "pruned"]
            if pruned:
                outcome.comparison.notes.append(f"Stopped early as weak, and left out: {'; '.join(pruned)}.")
            write_report(outcome.comparison, outcome.report_file)
            outcome.save()
    return outcome


def preparer_for(out: Path, ray: str | None, progress: Progress) -> Preparer:
    def train(teacher: Trial) -> None:
        folder = out / SWEEPS / TEACHERS
        folder.mkdir(parents=True, exist_ok=True)
        with workers(out, folder, ray, progress) as pool:
            list(pool.run(iter([teacher])))

    return Preparer(out, progress, train)


def require_cluster(ray: str | None) -> None:
    if ray is not None:
        require_extra("ray", "ray")
        from builder.sweep.cluster import require_reachable

        require_reachable(ray)


@contextmanager
def workers(out: Path, folder: Path, ray: str | None, progress: Progress) -> Iterator[Pool]:
    if ray is None:
        pool: Pool = LocalPool(out, folder)
    else:
        from builder.sweep.cluster import RayPool

        pool = RayPool(out, folder, ray, progress)
    with closing(pool):
        yield pool


def _train(outcome: Outcome, out: Path, ray: str | None, progress: Progress) -> None:
    trials, pruner = outcome.trials, None
    if outcome.study.prunes:
        from builder.sweep.pruning import Pruner

        pruner = Pruner(prunes=True)
        _recall_pruned(outcome)
        for trial in trials:
            if trial.status in ("finished", "pruned"):
                pruner.record_end(trial)
    waiting = [trial for trial in trials if trial.status == "waiting"]
    for line in _overview(outcome, waiting):
        progress.note(line)
    if not waiting:
        return
    done = len(trials) - len(waiting)
    with workers(out, outcome.folder, ray, progress) as pool, progress.task("Trials", len(trials), done) as advance:
        ending = pool.run(iter(waiting), pruner.goes_on) if pruner else pool.run(iter(waiting))
        for number, trial in enumerate(ending, start=done + 1):
            if pruner:
                pruner.record_end(trial)
            outcome.save()
            progress.note(f"Trial {number:>{len(str(len(trials)))}}/{len(trials)}  {trial}: {result_line(trial)}")
            advance(1)


def _recall_pruned(outcome: Outcome) -> None:
    """A pruned run looks like an interrupted one, so only the sweep's last record tells them apart."""
    pruned = set()
    with suppress(OSError, ValueError, KeyError):
        stored = json.loads((outcome.folder / SWEEP_RECORD).read_bytes())["trials"]
        pruned = {Path(trial["run"]).parts[-2:] for trial in stored if trial["status"] == "pruned"}
    for trial in outcome.trials:
        trial.is_pruned = trial.run is not None and trial.run.folder.parts[-2:] in pruned


def _overview(outcome: Outcome, waiting: list[Trial]) -> Iterator[str]:
    study = outcome.study
    dropped = [variant for variant in study.variants if variant.dropped]
    for variant in dropped[:MOST_DROPPED_SHOWN]:
        yield f"Dropped {variant.title}: {variant.dropped}"
    if len(dropped) > MOST_DROPPED_SHOWN:
        yield f"Dropped {len(dropped) - MOST_DROPPED_SHOWN:,} more; a dry run lists them"
    counts = {
        "to start": sum(not trial.run for trial in waiting),
        "to resume": sum(bool(trial.run) for trial in waiting),
        "already finished": sum(trial.status == "finished" for trial in outcome.trials),
        "pruned before": sum(trial.status == "pruned" for trial in outcome.trials),
        "diverged before": len(outcome.failures),
    }
    yield f"Trials of {study.name}: " + ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)


def result_line(trial: Trial) -> str:
    if trial.error:
        return f"failed: {trial.error}"
    name, seconds = trial.score_name, sum(row["seconds"] for row in trial.history)
    stop = f", pruned after epoch {len(trial.history)} of {trial.epochs}" if trial.is_pruned else ""
    plain = " without the rule" if trial.config.decision.is_asked else ""
    return f"validation {score_title(name)} {score_text(name, trial.score)}{plain} in {seconds:.1f} s{stop}"
