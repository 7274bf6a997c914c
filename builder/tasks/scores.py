"""How good a model's outputs are. A score that the data leaves undefined is left out."""

import math
import statistics
from typing import Any, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, field_serializer, field_validator, model_validator

from builder.support.findings import Finding
from builder.support.shown import Shown

Interval: TypeAlias = tuple[float, float]

NORMAL_95 = statistics.NormalDist().inv_cdf(0.975)
MOST_CLASSES_IN_FULL = 50  # of a confusion matrix; a larger one is stored without its zeros


class Scores(Shown, BaseModel):
    model_config = ConfigDict(defer_build=True)

    overall: dict[str, float]
    per_class: dict[str, dict[str, float]] = {}
    confusion: list[list[int]] = []  # a row for each true class, a column for each predicted one
    intervals: dict[str, Interval] = {}  # 95%, of each overall score, where the images were held out
    positive: str | None = None  # the class that a binary model's overall precision and recall are of
    calibration_error: float | None = None  # the mean gap between how sure the answers are and how often right
    # Where a decision rule is in force, all of the above is of its answers.
    plain: "Scores | None" = None  # the same images, without the rule
    decision: dict[str, float] = {}  # `accepted`, and the share that each of the rule's goals reached
    sought: tuple[str, ...] = ()  # the classes or tags that the decision's `recall` is of
    left_out: tuple[str, ...] = ()  # the images that were not scored, as the model has learned from them
    findings: tuple[Finding, ...] = ()

    @property
    def main(self) -> tuple[str, float]:
        return next(iter(self.overall.items()))

    def value(self, name: str) -> float:
        if name == "balanced_accuracy":  # `overall` lists it only where the classes are uneven
            return statistics.fmean(row["recall"] for row in self.per_class.values() if row["images"])
        return self.overall[name]

    def interval(self, name: str) -> Interval | None:
        if name == "accuracy" and name not in self.intervals:  # format 1 kept none
            return wilson(self.overall[name], sum(map(sum, self.confusion)))
        return self.intervals.get(name)

    def flat(self) -> dict[str, Any]:
        flat = self.overall | self.model_dump(exclude={"overall", "plain"}, exclude_defaults=True)
        return flat | {"plain": self.plain.flat()} if self.plain else flat

    def __repr__(self) -> str:
        return f"<Scores: {', '.join(f'{name} {value:.4g}' for name, value in self.overall.items())}>"

    @model_validator(mode="after")
    def _names_its_positive_class(self) -> Self:
        if self.positive is None and "precision" in self.overall and self.per_class:  # format 1 named none
            self.positive = list(self.per_class)[-1]
        return self

    @field_serializer("confusion", when_used="json")
    def _without_zeros(self, rows: list[list[int]]) -> list[Any]:
        if len(rows) <= MOST_CLASSES_IN_FULL:
            return rows
        return [{column: count for column, count in enumerate(row) if count} for row in rows]

    @field_validator("confusion", mode="before")
    @classmethod
    def _with_zeros(cls, rows: Any) -> Any:
        if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
            return rows
        return [[row.get(str(column), 0) for column in range(len(rows))] for row in rows]


def merit(name: str, value: float) -> float:
    """A score, turned so that more is better."""
    return -value if name == "rmse" else value


def wilson(share: float, count: float) -> Interval:
    """Wilson's 95% interval for a share of that many trials."""
    pull = NORMAL_95**2 / count
    centre = (share + pull / 2) / (1 + pull)
    margin = math.sqrt(pull * max(share * (1 - share), 0) + pull**2 / 4) / (1 + pull)
    return max(centre - margin, 0), min(centre + margin, 1)
