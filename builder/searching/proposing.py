"""The next network to train: Optuna proposes, and the hand calculation rejects what does not suit the budget."""

import random
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import optuna

from builder.errors import InputError
from builder.plan import Plan, plan_written
from builder.searching.costs import Costs, Scales, costs_text
from builder.searching.spaces import Architectures, SearchSpace, Values
from builder.spec import ConfigError
from builder.spec.budget import Search
from builder.spec.loading import Written
from builder.sweep.pruning import Judge
from builder.sweep.variants import obstacle

RANDOM_TRIALS = 8  # before Optuna has anything to learn from
DRAWS = 150  # for one proposal
MEASUREMENTS = 10  # for one proposal
WELL_USED = 0.7  # of the budget. A network that leaves more of it unused is seldom the best
SHORTLIST = 6  # of the draws that use the budget well
DRAWS_FOR_SMALLEST = 200


class Candidate(NamedTuple):
    values: Values
    written: Written
    plan: Plan
    costs: Costs


class _Draw(NamedTuple):
    values: Values
    plan: Plan
    use: float
    fullness: float


class Proposer:
    def __init__(self, space: SearchSpace, scales: Scales, search: Search, prunes: bool, trials_so_far: int) -> None:
        self.space, self.scales, self.is_random = space, scales, search.sampler == "random"
        seed = (search.seed + trials_so_far) % 2**32  # or a resumed search would propose the same again
        self.random = random.Random(seed)
        if self.is_random:
            sampler: Any = optuna.samplers.RandomSampler(seed)
        else:
            sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
        self.judge = Judge(prunes, sampler)
        self.tried: set[str] = set()
        self.recipes: Counter[str] = Counter()  # how many each network was tried with
        self.starts_like_model = trials_so_far == 0 and not self.is_random
        self.refusal = InputError("no candidate of this search can be trained")  # or the last one's own reason
        self.smallest = self._smallest()

    def candidate(self, values: Values, costs: Costs) -> Candidate:
        written, plan = self.space.candidate(values), self.space.plan(values)
        if isinstance(self.space, Architectures):
            written = self.space.with_equal_time(values, plan)
            plan = plan_written(written.changed({"head.outputs": self.space.outputs}, None), self.space.catalogue)
        return Candidate(values, written, plan, costs)

    def twin(self, values: Values) -> Any:
        """Optuna's trial for values that are settled."""
        self.judge.study.enqueue_trial(values)
        return self.judge.study.ask(self.space.distributions)

    def remember(self, plan: Plan) -> None:
        self.tried.add(_identity(plan))
        self.recipes[_network(plan)] += 1

    def next(self) -> Candidate | None:
        """None once the space seems to have nothing new within the budget."""
        for _ in range(MEASUREMENTS):
            found = self._like_model() or self._best_of_draws()
            if found is None:
                return None
            values, plan = found
            self.remember(plan)
            costs = self.scales.measure(plan)
            if self.scales.use(costs) <= 1:
                self.starts_like_model = False
                return self.candidate(values, costs)
        return None

    def _like_model(self) -> tuple[Values, Plan] | None:
        """The model, made thinner until it fits, is the one to beat."""
        if self.starts_like_model:
            for values in self.space.like_model():
                plan = self._new_plan(values)
                if plan and self.scales.use(self.scales.guessed(plan)) <= 1:
                    return values, plan
        return None

    def _best_of_draws(self) -> tuple[Values, Plan] | None:
        """Of the first few that use the budget well, the one that uses it best."""
        fitting: list[_Draw] = []
        too_large: list[_Draw] = []
        shortlist: list[_Draw] = []
        for values in self._draws(DRAWS):
            plan = self._new_plan(values)
            if plan is None:
                continue
            costs = self.scales.guessed(plan)
            draw = _Draw(values, plan, self.scales.use(costs), self.scales.fullness(costs))
            if draw.use > 1:
                too_large.append(draw)
                continue
            if self.is_random:
                return values, plan
            fitting.append(draw)
            if draw.use >= WELL_USED:
                shortlist.append(draw)
            if len(shortlist) == SHORTLIST:
                break
        if fitting:
            best = max(shortlist or fitting, key=lambda draw: draw.fullness)
            return best.values, best.plan
        for draw in sorted(too_large, key=lambda draw: draw.use):
            if shrunk := self._shrunk(draw.values):
                return shrunk
        return None

    def _draws(self, count: int) -> Iterator[Values]:
        for _ in range(count):
            asked = self.judge.study.ask(self.space.distributions)
            self.judge.study.tell(asked, state=optuna.trial.TrialState.FAIL)  # which the sampler does not learn from
            yield asked.params

    def _shrunk(self, values: Values) -> tuple[Values, Plan] | None:
        """Takes one value after another from the smallest candidate, until it fits."""
        names = [name for name, value in values.items() if not isinstance(value, float) or name == "input"]
        for name in self.random.sample(names, len(names)):
            values = values | {name: self.smallest[name]}
            plan = self._new_plan(values)
            if plan is None:
                continue
            if self.scales.use(self.scales.guessed(plan)) <= 1:
                return values, plan
        return None

    def _new_plan(self, values: Values) -> Plan | None:
        plan = self._plan(values)
        if plan is None or _identity(plan) in self.tried or self.recipes[_network(plan)] >= self.space.most_recipes:
            return None
        return plan

    def _plan(self, values: Values) -> Plan | None:
        try:
            plan = self.space.plan(values)
            return None if obstacle(plan) else plan
        except ConfigError as error:
            self.refusal = error
            return None

    def _smallest(self) -> Values:
        """Refuses a budget that not even this one meets."""
        sampled = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
        count = 0 if isinstance(self.space, Architectures) else DRAWS_FOR_SMALLEST
        drawn = [sampled.ask(self.space.distributions).params for _ in range(count)]
        plans = [(values, plan) for values in (*self.space.smallest(), *drawn) if (plan := self._plan(values))]
        if not plans:
            raise self.refusal
        values, plan = min(plans, key=lambda each: (self.scales.use(self.scales.guessed(each[1])), each[1].macs))
        costs = self.scales.guessed(plan)
        costs = (
            self.scales.measure(plan)
            if self.scales.use(costs) <= 1
            else self.scales.calculated(plan) | {"bytes": costs["bytes"]}
        )
        if self.scales.use({"latency": 0} | costs) > 1:
            raise InputError(
                f"nothing can meet the budget of {costs_text(self.scales.budget.limits)}; "
                f"the smallest candidate needs at least: {costs_text(costs)}"
            )
        return values


def _identity(plan: Plan) -> str:
    return plan.config.model_dump_json(exclude={"name"})


def _network(plan: Plan) -> str:
    return plan.config.model_dump_json(exclude={"name", "train"})
