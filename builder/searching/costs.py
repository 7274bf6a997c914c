"""What a candidate costs: by hand where formulas can say, and else by exporting it untrained."""

from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory

from builder.export.formats import open_export
from builder.export.latency import timings
from builder.plan import Plan
from builder.searching.equal_time import training_cost
from builder.spec.budget import MEASURED, Budget
from builder.startup import import_keras
from builder.support.files import bytes_text

Costs = dict[str, float]

# A measurement has to be this far within its limit, as the trained export is measured anew.
MARGINS = {"bytes": 1.01, "latency": 1.15}
TITLES = {"params": "parameters", "macs": "MACs", "memory": "memory", "bytes": "export", "latency": "latency"}


def cost_text(name: str, value: float) -> str:
    if name == "latency":
        return f"{value:.3g} ms"
    return bytes_text(round(value)) if name in ("memory", "bytes") else f"{value:,.0f}"


def costs_text(costs: Costs) -> str:
    return ", ".join(f"{TITLES[name]} {cost_text(name, value)}" for name, value in costs.items())


class CostModel:
    """Measuring takes seconds, so what has been measured also serves to guess at the next candidate."""

    def __init__(self, budget: Budget, classes: Sequence[str]) -> None:
        self.budget, self.classes = budget, classes
        self.must_measure = not budget.limits.keys().isdisjoint(MEASURED)
        self.measured: list[tuple[Plan, Costs]] = []

    def calculated(self, plan: Plan) -> Costs:
        return {"params": plan.params, "macs": plan.macs, "memory": plan.peak_activations * self.budget.value_bytes}

    def guessed(self, plan: Plan) -> Costs:
        for other, known in self.measured:
            if other.config.network == plan.config.network:
                return known
        costs = self.calculated(plan) | {"bytes": self._kernel_bytes(plan), "latency": 0}
        if self.measured:
            beside = [
                (known["bytes"] - self._kernel_bytes(other)) / len(other.layers) for other, known in self.measured
            ]
            costs["bytes"] += median(beside) * len(plan.layers)
            # Much of a small network's time is the call itself, so only the nearest in size say anything.
            work = training_cost(plan)
            nearest = sorted(
                self.measured, key=lambda pair: max(work / training_cost(pair[0]), training_cost(pair[0]) / work)
            )
            costs["latency"] = median(known["latency"] * work / training_cost(other) for other, known in nearest[:3])
        return costs

    def measure(self, plan: Plan) -> Costs:
        costs = self.calculated(plan)
        if self.must_measure:
            import_keras()
            from builder.export.untrained import write_untrained

            with TemporaryDirectory() as scratch:
                path = write_untrained(plan, self.budget.format, Path(scratch), self.classes)
                costs |= {"bytes": path.stat().st_size, "latency": timings([open_export(path)[0]])[0].median}
            self.measured.append((plan, costs))
        return costs

    def use(self, costs: Costs) -> float:
        """The share of the tightest limit that is used."""
        return max(self._shares(costs), default=1)

    def fullness(self, costs: Costs) -> float:
        """How well all the limits together are used."""
        return geometric_mean([share for share in self._shares(costs) if share] or [1])

    def _shares(self, costs: Costs) -> list[float]:
        return [costs[name] * MARGINS.get(name, 1) / most for name, most in self.budget.limits.items()]

    def _kernel_bytes(self, plan: Plan) -> int:
        return self.budget.value_bytes * sum(node.account.params for node in plan.layers if node.account.macs)
