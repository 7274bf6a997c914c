"""What a model says of one image."""

from collections.abc import Iterable
from typing import Any, Self

from builder.errors import InputError
from builder.support.shown import Shown

MOST_SHOWN = 3


class Prediction(dict[str, Any]):
    """Its keys can be read as attributes too. Which it has depends on the task."""

    path: str  # where the image was a file
    label: str
    probability: float
    top: list[dict[str, Any]]  # the likeliest classes, each with its label and probability
    tags: list[str]
    verdict: str  # where a decision rule can withhold an answer
    warning: str  # where the picture is so unlike the training pictures that its answer cannot be trusted

    def __getattribute__(self, name: str) -> Any:
        # Before dict's own attributes, as one of the keys is `values`.
        return self[name] if name in self else super().__getattribute__(name)

    @property
    def problem(self) -> str:
        """Of one that has an `error`."""
        return f"{self.get('path', 'the bytes of a picture')}: {self['error']}"

    def __repr__(self) -> str:
        if "label" in self:
            return f"<{self.label}: {self.get('warning') or format(self.probability, '.1%')}>"
        return f"<{self.get('tags', self.get('values', self.get('error')))}>"


class Predictions(Shown, list[Prediction]):
    def __repr__(self) -> str:
        more = f", and {len(self) - MOST_SHOWN:,} more" if len(self) > MOST_SHOWN else ""
        return f"[{', '.join(map(repr, self[:MOST_SHOWN]))}{more}]"

    @classmethod
    def of_readable(cls, results: Iterable[Prediction]) -> Self:
        """It refuses them all if a file could not be read."""
        predictions = cls(results)
        if unreadable := [result.problem for result in predictions if "error" in result]:
            raise InputError("\n".join(unreadable))
        return predictions
