"""A decision rule: when to answer, when to say "unsure", and when a picture is of none of the classes."""

from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict

SURE, UNSURE, UNFAMILIAR = "sure", "unsure", "none of my classes"
NEVER = 2.0  # a confidence that no answer has


class Rule(BaseModel):
    model_config = ConfigDict(defer_build=True)

    least_confidence: float | None = None  # below it, an answer is unsure
    # The classes or tags that must be found. Classes count together, and each tag has a threshold of its own.
    sought: tuple[str, ...] = ()
    least_chances: tuple[float, ...] = ()
    most_distance: float | None = None  # from the training images' features; beyond it, a picture is unfamiliar

    @property
    def is_empty(self) -> bool:
        return not self.sought and not self.withholds

    @property
    def withholds(self) -> bool:
        return bool(self.refusals)

    @property
    def refusals(self) -> tuple[str, ...]:
        """The verdicts that this rule can give in place of an answer."""
        thresholds = {UNSURE: self.least_confidence, UNFAMILIAR: self.most_distance}
        return tuple(verdict for verdict, threshold in thresholds.items() if threshold is not None)

    def refused(self, confidence: Any, distance: Any) -> dict[str, Any]:
        """For each of the `refusals`, which images get it. It takes arrays, or the tensors of a graph."""
        refused = {}
        if self.least_confidence is not None:
            refused[UNSURE] = confidence < self.least_confidence
        if self.most_distance is not None:
            refused[UNFAMILIAR] = distance[:, 0] > self.most_distance
        if len(refused) == 2:
            refused[UNSURE] &= ~refused[UNFAMILIAR]
        return refused


class Choice(NamedTuple):
    """What a model picks for each image, before a rule may withhold it."""

    predicted: Any  # the number of a class, a yes or no for each tag, or the values
    confidence: Any  # None for values
