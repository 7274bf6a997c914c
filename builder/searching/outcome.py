"""What a search has found: as data, as text, as a tidy config, and as a report."""

import json
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import optuna
import yaml

from builder.models import Run
from builder.report.comparison import Comparison
from builder.report.figures import embedded_figure
from builder.report.figures.charts import pareto_front, search_figure
from builder.report.page import write_report
from builder.report.results import export_line, rule_line, score_text, score_title
from builder.report.tables import Cell, Grid
from builder.report.text import labelled
from builder.runs.folder import REPORT
from builder.runs.record import Export
from builder.searching.costs import TITLES, cost_text, costs_text
from builder.searching.proposing import Candidate
from builder.searching.spaces import SearchSpace
from builder.spec.budget import Budget
from builder.support.files import replacing
from builder.support.process import one_at_a_time
from builder.support.shown import Shown
from builder.sweep.trials import Trial

SEARCH_RECORD = "search.json"
LEAST_TRIALS_FOR_IMPORTANCE = 4
SECTION_ORDER = ("name", "description", "input", "allow", "blocks", "layers", "head", "data", "train")


@dataclass(eq=False)
class Attempt:
    """A candidate and its trials: the first, and for a finalist one for each further seed."""

    candidate: Candidate
    trials: list[Trial]

    @property
    def first(self) -> Trial:
        return self.trials[0]

    @property
    def is_complete(self) -> bool:
        return all(trial.status in ("validated", "finished") for trial in self.trials)

    @property
    def merit(self) -> float:
        return fmean(trial.merit() for trial in self.trials)

    @property
    def score(self) -> float:
        return fmean(trial.score for trial in self.trials)


@dataclass
class Best:
    attempt: Attempt
    run: Run
    config: Path
    export: Export

    @property
    def test_score(self) -> float:
        """The mean over its seeds."""
        tests = [trial.run.record.test for trial in self.attempt.trials if trial.run]
        return fmean(test.value(self.attempt.first.score_name) for test in tests if test)


@dataclass
class SearchOutcome(Shown):
    name: str
    folder: Path
    space: SearchSpace
    budget: Budget
    attempts: list[Attempt] = field(default_factory=list)
    seconds: float = 0  # over all the times that it was started
    best: Best | None = None
    comparison: Comparison | None = None  # of the winner's seeds
    importance: dict[str, float] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Search {self.name}: {len(self.attempts):,} candidates>"

    @property
    def trials(self) -> list[Trial]:
        return [trial for attempt in self.attempts for trial in attempt.trials]

    @property
    def report_file(self) -> Path:
        return self.folder / REPORT

    def data(self) -> dict[str, Any]:
        """What `search --json` prints, and search.json holds."""
        trials = []
        for number, attempt in enumerate(self.attempts, start=1):
            candidate = attempt.candidate
            facts = {"candidate": number, "values": candidate.values, "costs": candidate.costs}
            for trial in attempt.trials:
                trials.append(trial.data() | facts | {"validation": trial.score if trial.history else None})
        best = self.best and {
            "run": str(self.best.run.folder),
            "config": str(self.best.config),
            "export": self.best.export.model_dump(),
            "costs": self.best.attempt.candidate.costs,
            "score": self.best.attempt.first.score_name,
            "validation": self.best.attempt.score,
            "test": self.best.test_score,
        }
        return {
            "name": self.name,
            "budget": self.budget.limits,
            "seconds": self.seconds,
            "best": best,
            "report": self.best and str(self.report_file),
            "importance": self.importance,
            "trials": trials,
        }

    def save(self) -> None:
        with replacing(self.folder / SEARCH_RECORD) as draft:
            draft.write_text(json.dumps(self.data(), indent=1), encoding="utf-8")

    def lines(self) -> dict[str, str]:
        pruned = sum(attempt.first.status == "pruned" for attempt in self.attempts)
        lines = {
            "Searched": f"{len(self.attempts):,} candidates in {self.seconds / 60:.1f} minutes; {pruned:,} were pruned"
        }
        if self.best is None:
            return lines
        attempt, name = self.best.attempt, self.best.attempt.first.score_name
        over = (
            f"{score_title(name)}, the mean of {len(attempt.trials)} seeds" if attempt.trials[1:] else score_title(name)
        )
        record, ruled = self.best.run.record, {}
        if record.rule_on_test:
            ruled["Decision"] = rule_line(record.rule_on_test, record.rule.sought)
            findings = [found.message for found in record.findings if found.kind == "decision"]
            ruled |= {f"Finding {number}": message for number, message in enumerate(findings, start=1)}
        return lines | {
            "Winner": costs_text({key: attempt.candidate.costs[key] for key in ("params", "macs", "memory")}),
            "Validation": f"{score_text(name, attempt.score)} {over}{', without the rule' if ruled else ''}",
            "Test": f"{score_text(name, self.best.test_score)} {over}{', with the rule' if ruled else ''}",
            **ruled,
            "Config": str(self.best.config),
            "Run": str(self.best.run.folder),
            "Export": self.best.export.path,
            "Verified": export_line(self.best.export),
            "Report": str(self.report_file),
        }

    def text(self) -> str:
        return labelled(self.lines())

    def weigh_choices(self, study: Any) -> None:
        complete = [attempt for attempt in self.attempts if attempt.is_complete]
        if len(complete) >= LEAST_TRIALS_FOR_IMPORTANCE and len({attempt.first.merit() for attempt in complete}) > 1:
            with one_at_a_time(), warnings.catch_warnings(action="ignore"):
                self.importance = {
                    name: float(share) for name, share in optuna.importance.get_param_importances(study).items()
                }

    def write_report(self) -> None:
        assert self.comparison and self.best
        complete = [attempt for attempt in self.attempts if attempt.is_complete]
        name, winner = complete[0].first.score_name, self.best.attempt
        costs = list(dict.fromkeys(["params", "macs", *self.budget.limits]))
        points = {TITLES[cost]: [attempt.candidate.costs[cost] for attempt in complete] for cost in costs}
        limits = {TITLES[cost]: most for cost, most in self.budget.limits.items()}
        figure = search_figure(points, [attempt.score for attempt in complete], name, limits, complete.index(winner))
        fronts = [
            pareto_front(list(zip(values, [each.merit for each in complete], strict=True)))
            for values in points.values()
        ]
        on_front = {complete[index] for front in fronts for index in front}
        tables = [self._candidates(costs, on_front), *([self._choices(winner)] if self.importance else [])]
        section = {"picture": embedded_figure(figure), "tables": tables, "config": self.best.config.read_text("utf-8")}
        write_report(self.comparison, self.report_file, search=section)

    def _candidates(self, costs: list[str], on_front: set[Attempt]) -> Grid:
        rows = []
        for attempt in self.attempts:
            trial = attempt.first
            status: str = "finalist" if attempt.trials[1:] else trial.status
            status = "winner" if self.best and attempt is self.best.attempt else status
            scored = [each for each in attempt.trials if each.history]
            score = fmean(each.score for each in scored) if scored else None
            rows.append(
                [
                    Cell(trial.config.name, trial.config.name),
                    Cell(status, status),
                    Cell("yes" if attempt in on_front else "", attempt in on_front),
                    Cell("", 0) if score is None else Cell(score_text(trial.score_name, score), score),
                    Cell(f"{len(trial.history)} of {trial.epochs}", len(trial.history)),
                    *(
                        Cell(cost_text(cost, attempt.candidate.costs[cost]), attempt.candidate.costs[cost])
                        for cost in costs
                    ),
                ]
            )
        headings = ["Candidate", "Status", "Pareto front", "Validation", "Epochs", *(TITLES[cost] for cost in costs)]
        return Grid("Every candidate", headings, rows, 3, ("A finalist's score is the mean over its seeds.",))

    def _choices(self, winner: Attempt) -> Grid:
        values = self.space.shown(winner.candidate.values)
        rows = []
        for name, share in self.importance.items():
            value = values.get(name, "")
            rows.append(
                [
                    Cell(name, name),
                    Cell(f"{value:.3g}" if isinstance(value, float) else str(value)),
                    Cell(f"{share:.0%}", share),
                ]
            )
        remark = "Optuna's estimate, from the candidates that were not pruned. With few of them, it is rough."
        return Grid("Which choices mattered", ["Choice", "The winner's", "Importance"], rows, 2, (remark,))


class _PlainDumper(yaml.SafeDumper):
    """Every value is text until its key's type says what it means, so none needs quotes to stay text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


_PlainDumper.add_representer(type(None), lambda dumper, _: dumper.represent_str("null"))


def tidy_config(document: dict[str, Any], comment: str) -> str:
    """With only the keys that were written, and each layer on a line of its own."""
    keys = sorted(document, key=lambda key: SECTION_ORDER.index(key) if key in SECTION_ORDER else len(SECTION_ORDER))
    ordered = {key: document[key] for key in keys}
    return f"# {comment}\n" + yaml.dump(
        ordered, None, _PlainDumper, default_flow_style=None, sort_keys=False, allow_unicode=True, width=110
    )
