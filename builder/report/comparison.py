"""Models and runs side by side: what is grouped, what is ranked, and what is kept apart."""

import json
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from builder.plan import Plan, make_plan
from builder.plan.graph import field_figure
from builder.plan.outline import depth, stages
from builder.support.findings import some
from builder.support.shown import Shown
from builder.tasks.scores import merit

if TYPE_CHECKING:
    from builder.report.significance import PairedTest
    from builder.runs.folder import RunFolder
    from builder.runs.record import Timing

UNLISTED_SETTINGS = {
    "name",
    "description",
    "layers",
    "allow",
    "expect",
    "head.expect",
    "train.seed",
    "data.min_validation",
    "data.pixel_range",
}


class Spread(NamedTuple):
    mean: float
    deviation: float | None  # the sample's standard deviation; None for one seed

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None)


@dataclass(eq=False)
class Entry:
    """A model, with its runs if it has any: one for each seed."""

    name: str
    plan: Plan
    runs: list["RunFolder"] = field(default_factory=list)
    score_name: str = ""  # what it is ranked by, which is the same for all entries on its data
    # By format. A run's stored latency was measured under another load, so only those timed together count.
    latencies: dict[str, "Timing"] = field(default_factory=dict)
    untrained_bytes: dict[str, int] = field(default_factory=dict)  # of the formats that were exported only to be timed
    milliseconds_by_layer: dict[str, float] = field(default_factory=dict)

    def score(self, split: str) -> Spread | None:
        scores = [getattr(run.record, split) for run in self.runs]
        return Spread.of([found.value(self.score_name) for found in scores]) if scores and all(scores) else None

    @property
    def test_interval(self) -> tuple[float, float] | None:
        """For the choice of test images, averaged over the seeds."""
        intervals = [run.record.test and run.record.test.interval(self.score_name) for run in self.runs]
        if not all(intervals):
            return None
        lows, highs = zip(*filter(None, intervals), strict=True)
        return statistics.fmean(lows), statistics.fmean(highs)

    @property
    def has_only_plain_scores(self) -> bool:
        return any(run.has_only_plain_scores for run in self.runs)

    @property
    def merit(self) -> float:
        validation = self.score("validation")
        assert validation
        return merit(self.score_name, validation.mean)

    @property
    def hardware(self) -> str | None:
        """None unless every run was trained on the same, from start to end."""
        names = {device.name for run in self.runs for device in (run.record.device, *run.record.earlier_devices)}
        return names.pop() if len(names) == 1 else None

    @property
    def seconds(self) -> float | None:
        return statistics.fmean(run.record.train_seconds or 0 for run in self.runs) if self.hardware else None

    @property
    def exported_runs(self) -> dict[str, "RunFolder"]:
        """For each format, the first run that has it."""
        return {format: run for run in reversed(self.runs) for format in run.record.exports}

    @property
    def exports(self) -> dict[str, dict[str, Any]]:
        sizes = {format: run.record.exports[format].bytes for format, run in self.exported_runs.items()}
        found: dict[str, dict[str, Any]] = {}
        for format, size in (sizes | self.untrained_bytes).items():
            found[format] = {"bytes": size}
            if timing := self.latencies.get(format):
                found[format] |= {"latency_ms": timing.median, "latency_range_ms": [timing.low, timing.high]}
        return found

    @cached_property
    def figures(self) -> dict[str, int]:
        plan = self.plan
        return {
            "params": plan.params,
            "macs": plan.macs,
            "receptive_field": max(plan.receptive_field),
            "depth": depth(plan),
            "weight_bytes": plan.weight_bytes,
            "activation_bytes": plan.activation_bytes,
        }

    @cached_property
    def settings(self) -> dict[str, Any]:
        values = self.plan.config.model_dump(mode="json", exclude={"layers"})
        values["train"]["learning_rate"] = self.plan.config.train.peak_rate
        for key in ("epochs", "batch_size"):
            if self.runs and isinstance(values["train"][key], dict):  # a rule, so show what it came to on this data
                values["train"][key] = getattr(self.runs[0].record, key)
        return dict(_flattened(values))


@dataclass
class Contest:
    """Entries that were trained and tested on the same data, best validation score first."""

    entries: list[Entry]

    @property
    def title(self) -> str:
        data = max((entry.runs[0].record.data for entry in self.entries), key=lambda facts: bool(facts.title))
        source = (
            data.title or data.source.replace("\\", "/").rpartition("/")[2]
        )  # a shared report should not show a home folder
        title = f"{source}, {data.splits['test'].images:,} test images ({data.splits['test'].fingerprint[:6]})"
        return f"{title}, without the rule" if all(entry.has_only_plain_scores for entry in self.entries) else title

    @cached_property
    def tests(self) -> list["PairedTest"]:
        """The leader against each other entry; or two seeds against each other, if that is all there is."""
        from builder.report.significance import paired_test

        leader, *others = self.entries
        if not others and len(leader.runs) == 2:
            first, second = leader.runs
            names = f"seed {first.record.seed}", f"seed {second.record.seed}"
            return [paired_test(names, [first], [second], leader.score_name, 1)]
        return [
            paired_test((leader.name, other.name), leader.runs, other.runs, leader.score_name, len(others))
            for other in others
        ]


@dataclass
class Comparison(Shown):
    entries: list[Entry]
    notes: list[str]
    timed_on: str | None = None  # the processor, once latencies are measured

    def __repr__(self) -> str:
        return f"<Comparison of {some([entry.name for entry in self.entries])}>"

    @cached_property
    def contests(self) -> list[Contest]:
        groups: dict[object, list[Entry]] = {}
        trained = [entry for entry in self.entries if entry.runs]
        same_data = _in_either_order([entry.runs[0] for entry in trained])
        for entry in trained:
            data = _data_of(entry.runs[0])
            groups.setdefault((same_data.get(data, data), entry.has_only_plain_scores), []).append(entry)
        for group in groups.values():
            name = _shared_score([run for entry in group for run in entry.runs])
            for entry in group:
                entry.score_name = name
        return [Contest(sorted(group, key=lambda entry: -entry.merit)) for group in groups.values()]

    @cached_property
    def differences(self) -> dict[str, list[Any]]:
        """The settings in which the trained entries differ, with each one's value."""
        trained = [entry for entry in self.entries if entry.runs]
        keys = dict.fromkeys(key for entry in trained for key in entry.settings)
        columns = {key: [entry.settings.get(key) for entry in trained] for key in keys}
        return {key: values for key, values in columns.items() if any(value != values[0] for value in values)}

    def data(self) -> dict[str, Any]:
        """What `compare --json` prints."""
        places = {
            entry: {"data": contest.title, "rank": rank}
            for contest in self.contests
            for rank, entry in enumerate(contest.entries, start=1)
        }
        first = self.entries[0].figures
        models = []
        for entry in self.entries:
            change = {key: value / first[key] - 1 if first[key] else None for key, value in entry.figures.items()}
            model: dict[str, Any] = {"name": entry.name, **entry.figures, "change": change}
            model["receptive_field"] = field_figure(entry.figures["receptive_field"])
            if model["receptive_field"] is None or field_figure(first["receptive_field"]) is None:
                change["receptive_field"] = None
            if entry.runs:
                model |= places[entry] | {"runs": [str(run.folder) for run in entry.runs], "score": entry.score_name}
                for split in ("validation", "test", "test_augmented"):
                    model[split] = (spread := entry.score(split)) and spread._asdict()
                model["test_interval"] = entry.test_interval
                model |= {"train_seconds": entry.seconds, "hardware": entry.hardware, "exports": entry.exports}
                model["settings"] = {key: entry.settings.get(key) for key in self.differences}
            if entry.latencies:
                model["exports"] = entry.exports
            models.append(model | {"stages": [stage._asdict() for stage in stages(entry.plan)]})
        tests = [test._asdict() for contest in self.contests for test in contest.tests]
        return {"models": models, "tests": tests, "notes": self.notes, "timed_on": self.timed_on}


def compare(items: Iterable["Plan | RunFolder"]) -> Comparison:
    entries: dict[object, Entry] = {}
    notes = []
    for item in items:
        if isinstance(item, Plan):
            entries[len(entries)] = Entry(item.config.name, item)
            continue
        if item.record.status != "trained":
            notes.append(
                f"{item.folder} is left out, as it {'failed' if item.record.status == 'failed' else 'is unfinished'}."
            )
            continue
        recipe = item.config.model_dump(exclude={"description": True, "train": {"seed"}, "data": {"source"}})
        key = json.dumps(
            [
                recipe,
                item.record.parent and item.record.parent.weights,
                _data_of(item),
                item.record.kernels,
                item.has_only_plain_scores,
            ]
        )
        if key not in entries:
            entries[key] = Entry(item.config.name, make_plan(item.config))
        runs = entries[key].runs
        if twin := next((run for run in runs if run.record.seed == item.record.seed), None):
            # Counting it would make the seeds look closer together than they are.
            notes.append(f"{item.folder} is left out, as it repeats the config and seed of {twin.folder}.")
        else:
            runs.append(item)
    comparison = Comparison(_named_apart(list(entries.values())), notes)
    notes += _findings(comparison.entries)
    if plain := [entry.name for entry in comparison.entries if entry.has_only_plain_scores]:
        notes.append(
            f"The stored scores of {some(plain)} are without the decision rule, so they are ranked apart. "
            "`evaluate` gives the scores with it."
        )
    if len({contest.entries[0].has_only_plain_scores for contest in comparison.contests}) < len(comparison.contests):
        notes.append("Runs on different data are not ranked against each other.")
    if len({entry.hardware for entry in comparison.entries if entry.runs}) > 1:
        notes.append("Times from different hardware are not comparable.")
    return comparison


def _findings(entries: list[Entry]) -> list[str]:
    """Each is said once, with the entries that it holds for unless that is all of them."""
    trained = [entry for entry in entries if entry.runs]
    names_by_message: dict[str, list[str]] = {}
    for entry in trained:
        for finding in entry.runs[0].record.findings:
            names_by_message.setdefault(finding.message, []).append(entry.name)
    return [
        f"{message}." if len(names) == len(trained) else f"{some(names)}: {message}."
        for message, names in names_by_message.items()
    ]


def _shared_score(runs: list["RunFolder"]) -> str:
    """The score that chose the runs' epochs. If one of them weighs its classes alike, all are ranked that way."""
    names = set()
    for run in runs:
        assert run.record.validation and run.record.test
        names |= {run.task.deciding(scores, run.config.train) for scores in (run.record.validation, run.record.test)}
    if "balanced_accuracy" in names:
        return "balanced_accuracy"
    return "rmse" if "rmse" in names else names.pop()


def _data_of(run: "RunFolder") -> tuple[str, ...]:
    return run.config.task, run.record.data.fingerprint, run.record.data.splits["test"].fingerprint


def _in_either_order(runs: list["RunFolder"]) -> dict[tuple[str, ...], tuple[str, ...]]:
    """One name for the same data, whichever of its two classes `data.positive` has put last."""
    names: dict[tuple[str, ...], tuple[str, ...]] = {}
    for run in runs:
        if run.record.data.swapped:
            both = _data_of(run), (run.config.task, *run.record.data.swapped)
            names |= dict.fromkeys(both, min(both))
    return names


def _named_apart(entries: list[Entry]) -> list[Entry]:
    shared = Counter(entry.name for entry in entries)
    for entry in entries:
        if shared[entry.name] > 1 and entry.runs:
            entry.name += " (zoo)" if entry.runs[0].is_shipped else f"/{entry.runs[0].folder.resolve().name}"
    seen: Counter[str] = Counter()
    for entry in entries:
        seen[entry.name] += 1
        if seen[entry.name] > 1:
            entry.name += f" ({seen[entry.name]})"
    return entries


def _flattened(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if prefix + key in UNLISTED_SETTINGS:
            continue
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value is not None:
            yield prefix + key, value
