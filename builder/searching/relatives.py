"""Candidates that differ from a known one in only a few choices."""

from collections.abc import Iterator, Mapping
from itertools import combinations

from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

from builder.searching.spaces import Values

MOST_CHANGES = 2


def all_relatives(values: Values, distributions: Mapping[str, BaseDistribution]) -> Iterator[Values]:
    """Those with one change come first. Choices from a continuous range stay as they are."""
    changes = []
    for name, distribution in distributions.items():
        for value in _listed(distribution):
            if value != values[name]:
                changes.append((name, value))
    for count in range(1, MOST_CHANGES + 1):
        for chosen in combinations(changes, count):
            yield values | dict(chosen)


def _listed(distribution: BaseDistribution) -> list[object]:
    if isinstance(distribution, CategoricalDistribution):
        return list(distribution.choices)
    if isinstance(distribution, IntDistribution):
        return list(range(distribution.low, distribution.high + 1))
    return []
