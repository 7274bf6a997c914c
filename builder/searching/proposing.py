"""The next network to train: Optuna proposes, and the hand calculation rejects what does not suit the budget."""

import random
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import optuna

from builder.errors import InputError
from builder.plan import Plan, plan_written
from builder.searching.costs import CostModel, Costs, costs_text
from builder.searching.equal_time import equal_time_settings
from builder.searching.relatives import all_relatives
from builder.searching.spaces import Architectures, SearchSpace, Values
from builder.spec import ConfigError
from builder.spec.budget import Search
from builder.spec.loading import Written
from builder.sweep.pruning import Pruner
from builder.sweep.variants import obstacle

OPENING_TRIALS = 8  # all train to their end, and give Optuna something to learn from and to prune by
DRAWS = 150  # for one proposal
MEASUREMENTS = 10  # for one proposal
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
    def __init__(
        self, space: SearchSpace, cost_model: CostModel, search: Search, prunes: bool, trials_so_far: int
    ) -> None:
        self.space, self.cost_model, self.is_random = space, cost_model, search.sampler == "random"
        seed = (search.seed + trials_so_far) % 2**32  # or a resumed search would propose the same again
        self.random = random.Random(seed)
        if self.is_random:
            sampler: Any = optuna.samplers.RandomSampler(seed)
        else:
            sampler = optuna.samplers.TPESampler(n_startup_trials=OPENING_TRIALS, seed=seed)
        self.pruner = Pruner(prunes, sampler, trials_before_pruning=OPENING_TRIALS)
        self.tried: set[str] = set()
        self.turn = trials_so_far
        self.refusal = InputError("no candidate of this search can be trained")  # or the last one's own reason
        self.smallest = self._smallest()

    def candidate(self, values: Values, costs: Costs) -> Candidate:
        written, plan = self.space.candidate(values), self.space.plan(values)
        if isinstance(self.space, Architectures):
            settings = equal_time_settings(self.space.base, plan, self.space.training_images)
            written = written.changed(settings, None)
            plan = plan_written(written.changed({"head.outputs": self.space.outputs}, None), self.space.catalogue)
        return Candidate(values, written, plan, costs)

    def twin(self, values: Values) -> Any:
        """Optuna's trial for values that are settled."""
        self.pruner.study.enqueue_trial(values)
        return self.pruner.study.ask(self.space.distributions)

    def remember(self, plan: Plan) -> None:
        self.tried.add(_identity(plan))

    def next(self) -> Candidate | None:
        """None once the space seems to have nothing new within the budget."""
        for _ in range(MEASUREMENTS):
            found = self._opening() or self._from_optuna()
            if found is None:
                return None
            values, plan = found
            self.remember(plan)
            costs = self.cost_model.measure(plan)
            if self.cost_model.use(costs) <= 1:
                self.turn += 1
                return self.candidate(values, costs)
        return None

    def _opening(self) -> tuple[Values, Plan] | None:
        """Most networks of a space are poor, so a short search does best near one that is known to be good."""
        if self.is_random or self.turn >= OPENING_TRIALS:
            return None
        if self.turn == 0:  # the model, made thinner until it fits, is the one to beat
            return self._first_fitting(self.space.like_model())
        return self._first_fitting(self._relatives_of_model)

    def _first_fitting(self, offered: Iterable[Values]) -> tuple[Values, Plan] | None:
        for values in offered:
            draw = self._weighed(values)
            if draw and draw.use <= 1:
                return values, draw.plan
        return None

    @cached_property
    def _relatives_of_model(self) -> list[Values]:
        """Those that fit, with those first that use the budget best."""
        own = next(self.space.like_model(), None)
        if own is None:
            return []
        fitting: list[_Draw] = []
        for values in all_relatives(own, self.space.distributions):
            draw = self._weighed(values)
            if draw and draw.use <= 1:
                fitting.append(draw)
        self.random.shuffle(fitting)  # without a budget, all use it equally well
        fitting.sort(key=lambda draw: draw.fullness, reverse=True)
        by_size: dict[tuple[int, int], Values] = {}
        for draw in fitting:  # of two with the same size, the second would teach little
            by_size.setdefault((draw.plan.params, draw.plan.macs), draw.values)
        return list(by_size.values())

    def _from_optuna(self) -> tuple[Values, Plan] | None:
        """The first proposal that fits. Under a budget so tight that none does, the nearest is made smaller."""
        too_large: list[_Draw] = []
        for draw in filter(None, map(self._weighed, self._draws(DRAWS))):
            if draw.use <= 1:
                return draw.values, draw.plan
            too_large.append(draw)
        for draw in sorted(too_large, key=lambda draw: draw.use):
            if shrunk := self._shrunk(draw.values):
                return shrunk
        return None

    def _draws(self, count: int) -> Iterator[Values]:
        for _ in range(count):
            asked = self.pruner.study.ask(self.space.distributions)
            self.pruner.study.tell(asked, state=optuna.trial.TrialState.FAIL)  # which the sampler does not learn from
            yield asked.params

    def _shrunk(self, values: Values) -> tuple[Values, Plan] | None:
        """Takes one value after another from the smallest candidate, until it fits."""
        names = [name for name, value in values.items() if not isinstance(value, float) or name == "input"]
        for name in self.random.sample(names, len(names)):
            values = values | {name: self.smallest[name]}
            if found := self._first_fitting([values]):
                return found
        return None

    def _weighed(self, values: Values) -> _Draw | None:
        """None if it cannot be trained, or has been."""
        plan = self._plan(values)
        if plan is None or _identity(plan) in self.tried:
            return None
        costs = self.cost_model.guessed(plan)
        return _Draw(values, plan, self.cost_model.use(costs), self.cost_model.fullness(costs))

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
        values, plan = min(
            plans, key=lambda each: (self.cost_model.use(self.cost_model.guessed(each[1])), each[1].macs)
        )
        costs = self.cost_model.guessed(plan)
        costs = (
            self.cost_model.measure(plan)
            if self.cost_model.use(costs) <= 1
            else self.cost_model.calculated(plan) | {"bytes": costs["bytes"]}
        )
        if self.cost_model.use({"latency": 0} | costs) > 1:
            raise InputError(
                f"nothing can meet the budget of {costs_text(self.cost_model.budget.limits)}; "
                f"the smallest candidate needs at least: {costs_text(costs)}"
            )
        return values


def _identity(plan: Plan) -> str:
    return plan.config.model_dump_json(exclude={"name"})
