"""A search from start to end: explore, train the finalists again, and only then test the winner."""

import hashlib
import json
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

from builder.errors import CheckError, InputError, Interrupted
from builder.export import export
from builder.export.formats import require_writable
from builder.plan import make_plan
from builder.report.comparison import compare
from builder.searching.costs import CostModel, cost_text, costs_text
from builder.searching.outcome import SEARCH_RECORD, Attempt, Best, SearchOutcome, tidy_config
from builder.searching.proposing import Candidate, Proposer
from builder.searching.spaces import Architectures, GivenValues
from builder.spec.budget import MEASURED
from builder.spec.config import LONGEST_NAME
from builder.spec.sweep import Space
from builder.startup import import_keras
from builder.support.files import locked
from builder.support.progress import SILENT, Progress
from builder.sweep.pool import Pool
from builder.sweep.running import SWEEPS, preparer_for, require_cluster, result_line, workers
from builder.sweep.trials import Preparer, Trial, stored_runs

SEEDS = 3
FINISHING_SECONDS = 15  # for each of the winner's seeds: its test, its export and its report


def run_search(
    space: Space, out: Path | str = ".", progress: Progress = SILENT, *, ray: str | None = None
) -> SearchOutcome:
    require_cluster(ray)
    search = _Search(space, preparer_for(Path(out), ray, progress))
    outcome = search.outcome
    outcome.folder.mkdir(parents=True, exist_ok=True)
    with locked(outcome.folder, "search"):
        try:
            with workers(Path(out), outcome.folder, ray, progress) as pool:
                search.explore(pool)
                winner = search.final(pool)
            search.deliver(winner)
        except KeyboardInterrupt:
            raise Interrupted("Interrupted; the same command goes on from here") from None
        finally:
            search.save()
    _require_within_budget(outcome)
    return outcome


class _Search:
    def __init__(self, space: Space, preparer: Preparer) -> None:
        sweep, out, progress = space.sweep, preparer.out, preparer.progress
        assert sweep.search
        self.settings, self.out, self.progress, self.started = sweep.search, out, progress, time.monotonic()
        candidates = GivenValues(space) if space.searched else Architectures(space)
        budget, first_seed = sweep.budget, candidates.base.config.train.seed
        self.seeds = sweep.seeds or tuple((first_seed + number) % 2**32 for number in range(SEEDS))
        is_shipped_light = "format" in budget.model_fields_set or not budget.limits.keys().isdisjoint(MEASURED)
        self.format = budget.format if is_shipped_light else "savedmodel"
        require_writable(self.format)
        self.preparer, job = preparer, preparer.job(candidates.base)
        plan, dataset = job.plan, job.dataset
        candidates.outputs = plan.last.output[0]
        candidates.training_images = len(dataset.train)

        # The same question is the same search, so that it goes on where it stopped, or further than it went.
        prunes = sweep.prune is not False
        facts = [
            plan.config,
            budget,
            self.settings.model_dump(include={"sampler", "seed", "values"}),
            prunes,
            self.seeds[0],
        ]
        question = json.dumps([*facts, dataset.fingerprint], default=lambda section: section.model_dump(mode="json"))
        name = f"{sweep.name[: LONGEST_NAME - 20]}-{hashlib.sha256(question.encode()).hexdigest()[:6]}"
        self.outcome = SearchOutcome(name, out / SWEEPS / name, candidates, budget)
        stored = self._stored()
        self.seconds_before = stored.get("seconds", 0)
        firsts = {trial["candidate"]: trial for trial in reversed(stored.get("trials", []))}
        self.proposer = Proposer(candidates, CostModel(budget, dataset.classes), self.settings, prunes, len(firsts))
        for number in sorted(firsts):
            self._recall(firsts[number])

    def save(self) -> None:
        self.outcome.seconds = self.seconds_before + time.monotonic() - self.started
        self.outcome.save()

    def explore(self, pool: Pool) -> None:
        pruner = self.proposer.pruner
        self.progress.note(
            f"Search {self.outcome.name}: within {costs_text(self.outcome.budget.limits) or 'no budget'}"
        )
        for trial in pool.run(self._proposals(), pruner.goes_on):
            pruner.record_end(trial)
            self._tell(trial)

    def final(self, pool: Pool) -> Attempt:
        """The finalists train again with other seeds, so that luck does not win."""
        complete = [attempt for attempt in self.outcome.attempts if attempt.is_complete]
        finalists = sorted(complete, key=lambda attempt: -attempt.first.merit())[: self.settings.finalists]
        for attempt in finalists:
            attempt.trials += [
                self._trial(attempt.candidate, attempt.first.config.name, seed) for seed in self.seeds[1:]
            ]
        self._train(pool, [trial for attempt in finalists for trial in attempt.trials])
        winner = max(
            (attempt for attempt in finalists if attempt.is_complete), key=lambda each: each.merit, default=None
        )
        if winner is None:
            errors = [trial.error for trial in self.outcome.trials if trial.error]
            raise CheckError(f"no candidate was trained to its end. {errors[0] if errors else 'None fits the budget'}")
        for trial in winner.trials:
            trial.is_tested = True
        self._train(pool, winner.trials)
        for trial in winner.trials:
            if trial.error:
                raise CheckError(f"{trial}: {trial.error}")
        return winner

    def deliver(self, winner: Attempt) -> None:
        outcome, run = self.outcome, winner.first.run
        assert run
        import_keras()
        exported = export(run, self.format, data=winner.first.dataset, progress=self.progress)
        exported = exported.model_copy(update={"path": str(run.resolved(exported.path))})
        config = outcome.folder / f"{winner.first.config.name}.yaml"
        if not config.exists():  # the user may have edited it
            document = outcome.space.standing_alone(winner.candidate.written)
            if self.seeds[0] != outcome.space.base.config.train.seed:
                document["train"] = document.get("train", {}) | {"seed": str(self.seeds[0])}
            limits = costs_text(outcome.budget.limits) or "no budget"
            config.write_text(tidy_config(document, f"The winner of a search, within {limits}."), encoding="utf-8")
        outcome.best = Best(winner, run, config, exported)
        outcome.comparison = compare(trial.run for trial in winner.trials if trial.run)
        outcome.weigh_choices(self.proposer.pruner.study)
        outcome.write_report()

    def _proposals(self) -> Iterator[Trial]:
        attempts = self.outcome.attempts
        yield from [attempt.first for attempt in attempts if attempt.first.status == "waiting"]
        while len(attempts) < (self.settings.trials or float("inf")) and self._has_time():
            candidate = self.proposer.next()
            if candidate is None:
                self.progress.note("There seem to be no more candidates within the budget")
                return
            trial = self._add(candidate)
            self.save()
            yield trial

    def _has_time(self) -> bool:
        """For one more trial, and then for the final."""
        complete = [attempt.first for attempt in self.outcome.attempts if attempt.is_complete]
        if not (self.settings.minutes and complete):
            return True
        self.save()
        trial_seconds = (
            fmean(sum(row["seconds"] for row in trial.history) for trial in complete) + FINISHING_SECONDS / 3
        )
        trials = 1 + min(self.settings.finalists, len(complete) + 1) * (len(self.seeds) - 1)
        needed = trials * trial_seconds + FINISHING_SECONDS * (len(self.seeds) + 1)
        return self.outcome.seconds + needed <= 60 * self.settings.minutes

    def _add(self, candidate: Candidate) -> Trial:
        trial = self._trial(candidate, f"{self.outcome.name}-{len(self.outcome.attempts) + 1}", self.seeds[0])
        self.outcome.attempts.append(Attempt(candidate, [trial]))
        self.proposer.pruner.twins[trial] = self.proposer.twin(candidate.values)
        return trial

    def _trial(self, candidate: Candidate, name: str, seed: int) -> Trial:
        named = candidate.plan.config.model_copy(update={"name": name})
        trial = Trial.of(self.preparer.job(make_plan(named)), seed)
        trial.is_tested = False
        trial.take_over(stored_runs(self.out, name))
        trial.is_validated = len(trial.history) >= trial.epochs
        return trial

    def _recall(self, stored: dict[str, Any]) -> None:
        candidate = self.proposer.candidate(stored["values"], stored["costs"])
        self.proposer.remember(self.outcome.space.plan(candidate.values))
        if "latency" in candidate.costs:
            self.proposer.cost_model.measured.append((candidate.plan, candidate.costs))
        trial = self._add(candidate)
        if trial.history:
            trial.is_pruned = stored["status"] == "pruned"
            trial.is_validated |= stored["status"] == "validated"
        if trial.status != "waiting":
            self.proposer.pruner.record_end(trial)

    def _stored(self) -> dict[str, Any]:
        path = self.outcome.folder / SEARCH_RECORD
        with suppress(FileNotFoundError):
            try:
                return dict(json.loads(path.read_bytes()))
            except (ValueError, TypeError) as error:
                raise InputError(f"{path}: is damaged: {error}; remove it to search anew") from None
        return {}

    def _train(self, pool: Pool, trials: list[Trial]) -> None:
        for trial in pool.run(iter([trial for trial in trials if trial.status == "waiting"])):
            self._tell(trial)

    def _tell(self, trial: Trial) -> None:
        self.save()
        costs = next(attempt.candidate.costs for attempt in self.outcome.attempts if trial in attempt.trials)
        shown = {name: costs[name] for name in ("params", "macs", *self.outcome.budget.limits)}
        verb = "Tested" if trial.is_tested else "Trial "
        self.progress.note(f"{verb} {trial} ({costs_text(shown)}): {result_line(trial)}")


def _require_within_budget(outcome: SearchOutcome) -> None:
    assert outcome.best
    found = {"bytes": outcome.best.export.bytes, "latency": outcome.best.export.latency_ms}
    for name, most in outcome.budget.limits.items():
        if found.get(name, 0) > most:
            raise CheckError(
                f"the winner's export now measures {cost_text(name, found[name])}, over the budget of "
                f"{cost_text(name, most)}. If the machine was busy, run this again; the results are in {outcome.folder}"
            )
