"""Every variant of a sweep, validated and calculated by hand, with no framework."""

import hashlib
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from builder.errors import CheckError
from builder.plan import Plan, make_plan
from builder.plan.literal import require_as_meant
from builder.plan.size import refuse_oversized
from builder.spec import Config, ConfigError
from builder.spec.config import LONGEST_NAME
from builder.spec.loading import Written
from builder.spec.overrides import Change, changed
from builder.spec.places import Table
from builder.spec.sweep import Space, value_text
from builder.training.readiness import require_trainable

LONGEST_VALUE = 24  # in a name
MOST_INVALID = 200  # a misspelt key spoils every variant, so looking further would only take time


@dataclass
class Variant:
    """Holds its changes and not its plan, as there may be 100,000."""

    title: str
    base: Table = field(repr=False)
    space: Space = field(repr=False)
    varied: list[Change] = field(repr=False)
    params: int | None = None
    macs: int | None = None
    dropped: str | None = None  # the reason
    may_fit: bool = False  # the budget, if the data has fewer outputs than were assumed

    @property
    def name(self) -> str:
        return _shortened(self.title, LONGEST_NAME)

    def config(self) -> Config:
        document = changed(changed(self.base, self.space.fixed + self.varied), self.space.overrides)
        return Written(document, self.name).config(self.space.catalogue)

    def weigh(self, plan: Plan) -> None:
        budget, last, head = self.space.sweep.budget, plan.last.account, plan.config.head
        self.params, self.macs = plan.params, plan.macs
        costs = [(self.params, last.params, budget.params, "parameters"), (self.macs, last.macs, budget.macs, "MACs")]
        if budget.memory:
            costs.append((plan.peak_activations * budget.value_bytes, 0, budget.memory, "bytes of memory"))
        over = [(cost, own, most, unit) for cost, own, most, unit in costs if most and cost > most]
        reasons = [f"{cost:,} {unit} are over the budget of {most:,.0f}" for cost, _, most, unit in over]
        self.dropped = "; ".join(reasons) or None
        self.may_fit = bool(
            over and head and not head.outputs and all(cost - own < most for cost, own, most, _ in over)
        )
        if not over:
            self.dropped = obstacle(plan)

    def data(self) -> dict[str, Any]:
        values = {".".join(path): value_text(value) for path, value in self.varied}
        return {"name": self.name, "values": values, "params": self.params, "macs": self.macs, "dropped": self.dropped}


@dataclass(frozen=True)
class Study:
    name: str
    description: str
    variants: list[Variant]
    seeds: tuple[int, ...]  # none: each variant's own
    notes: tuple[str, ...] = ()
    prunes: bool = False

    def __repr__(self) -> str:
        return f"<Study {self.name}: {len(self.kept):,} variants, {self.trial_count:,} trials>"

    @property
    def kept(self) -> list[Variant]:
        return [variant for variant in self.variants if not variant.dropped]

    @property
    def trial_count(self) -> int:
        return len(self.kept) * max(len(self.seeds), 1)

    def data(self) -> dict[str, Any]:
        """What `sweep --dry-run --json` prints."""
        return {
            "name": self.name,
            "seeds": list(self.seeds),
            "trial_count": self.trial_count,
            "notes": list(self.notes),
            "variants": [variant.data() for variant in self.variants],
        }


def study_of(space: Space, file: str) -> Study:
    """A wrong value is an error. A combination that does not fit, or costs too much, is dropped with the reason."""
    if space.sweep.search:
        raise ConfigError(f"{file}: search: chooses its variants as it goes, so there are none to list beforehand")
    sweep, variants = space.sweep, list(_variants(space))
    invalid: list[list[str]] = []
    firsts: dict[object, Variant] = {}
    for variant in variants:
        try:
            first = firsts.setdefault(_calculate(variant), variant)
            if first is not variant:
                raise _sameness(first, variant, file)
        except ConfigError as error:
            invalid.append(error.problems)
            if len(invalid) == MOST_INVALID:
                break
    if invalid:
        raise ConfigError(*itertools.chain(*invalid))
    return Study(sweep.name, sweep.description, variants, sweep.seeds, tuple(space.notes), bool(sweep.prune))


def _sameness(first: Variant, second: Variant, file: str) -> ConfigError:
    for ours, theirs in zip(first.varied, second.varied, strict=True):
        if (before := value_text(ours.value)) != value_text(theirs.value):
            message = f"gives the same config as {before[:60]}; is it overridden, or is this another spelling?"
            return ConfigError(theirs.value.place.problem(message))
    return ConfigError(f"{file}: models: {first.title} and {second.title} are the same config; keep one")


def _calculate(variant: Variant) -> object:
    """Returns what identifies the variant's config."""
    config = variant.config()
    try:
        plan = make_plan(config)
    except ConfigError as error:
        variant.dropped = error.problems[0]
    else:
        require_as_meant(plan)
        variant.weigh(plan)
    return hashlib.sha256(config.model_dump_json(exclude={"name"}).encode()).digest()


def obstacle(plan: Plan) -> str | None:
    """Why this one combination cannot be trained. What is wrong with a value itself is raised."""
    try:
        refuse_oversized(plan)
    except ConfigError as error:
        return error.problems[0]
    try:
        require_trainable(plan)
    except CheckError as wrong_expectation:
        return str(wrong_expectation).splitlines()[0]
    return None


def _variants(space: Space) -> Iterator[Variant]:
    labels = _labels([change.path for choices in space.choices for change in choices[0]])
    named = [[(_name_part(choice, labels), choice) for choice in choices] for choices in space.choices]
    for model, base in space.models:
        for combination in itertools.product(*named):
            title = ",".join([model, *(part for part, _ in combination)])
            yield Variant(title, base, space, [change for _, choice in combination for change in choice])


def _labels(paths: list[tuple[str, ...]]) -> dict[tuple[str, ...], str]:
    """For each key its last word, after as few of the others as tell it from the rest."""

    def label(path: tuple[str, ...]) -> str:
        *before, last = path
        rivals = [other for other in paths if other[-1] == last and other != path]
        telling = [step for step in before if any(step not in rival for rival in rivals)]
        if not telling and (last == "type" or last.isdecimal()):
            telling = before[-1:]
        return _slug(".".join([*telling, last]))

    return {path: label(path) for path in paths}


def _name_part(changes: Iterable[Change], labels: Mapping[tuple[str, ...], str]) -> str:
    return ",".join(f"{labels[path]}={_shortened(_slug(value_text(value)), LONGEST_VALUE)}" for path, value in changes)


def _slug(text: str) -> str:
    """Safe in a folder's name, and in a shell without quotes."""
    return re.sub(r"[^\w.+-]+", "_", text).strip("_.") or "none"


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 7]}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"
