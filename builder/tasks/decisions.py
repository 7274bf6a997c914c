"""A rule applied to a network's outputs: as arrays, or as the last operations of an exported graph."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from builder.data.dataset import Array
from builder.support.findings import Finding, some
from builder.tasks.base import THRESHOLD, Ops, Task, Tensor
from builder.tasks.rules import SURE, UNFAMILIAR, Rule

MOST_FALSE_ALARMS = 0.5


class Decisions(NamedTuple):
    """What a model answers, with a row for each image."""

    chosen: Array  # the number of a class, a yes or no for each tag, or the values
    confidence: Array | None
    verdicts: Array
    predicted: Array  # the same as `chosen`, but that a withheld answer is no class and has no tags

    @property
    def is_accepted(self) -> Array:
        return np.asarray(self.verdicts == SURE)


def decide(task: Task, rule: Rule, classes: Sequence[str], answers: Mapping[str, Array]) -> Decisions:
    """Where an export has applied the rule itself, its `ruled` columns are read as an app reads them."""
    chosen, confidence = task.choice(answers["outputs"], rule, classes, np)
    refused = rule.refused(confidence, answers.get("distance"))
    if "ruled" in answers:
        columns, refusal_columns = np.split(answers["ruled"], [len(classes)], axis=1)
        refused = dict(zip(rule.refusals, refusal_columns.T > THRESHOLD, strict=True))
        is_answered = ~np.any(refusal_columns > THRESHOLD, axis=1)
        chosen[is_answered] = task.plain_reading(columns)[is_answered]
    verdicts = np.full(len(chosen), SURE, object)
    for verdict, is_refused in refused.items():
        verdicts[is_refused] = verdict
    return Decisions(chosen, confidence, verdicts, task.withheld(chosen, verdicts != SURE))


def ruled_columns(task: Task, rule: Rule, classes: Sequence[str], answers: Mapping[str, Tensor], ops: Ops) -> Tensor:
    """A column for each class or tag, and then for each of the rule's refusals. Read plainly, they give the answer."""
    columns = task.ruled(answers["outputs"], rule, classes, ops)
    if not rule.withholds:
        return columns
    confidence = task.choice(answers["outputs"], rule, classes, ops).confidence
    refused = rule.refused(confidence, answers.get("distance"))
    refusal_columns = ops.stack([ops.cast(is_refused, "float32") for is_refused in refused.values()], axis=1)
    is_answered = 1 - ops.max(refusal_columns, axis=1, keepdims=True)
    return ops.concatenate([columns * is_answered, refusal_columns], axis=1)


def are_equal(first: Array, second: Array) -> Array:
    """For each image, whether the class is the same, or all of the tags are."""
    return np.asarray((first == second).reshape(len(first), -1).all(axis=1))


def rule_figures(rule: Rule, classes: Sequence[str], decisions: Decisions, targets: Array) -> dict[str, float]:
    """What the rule achieved on these images."""
    is_accepted = decisions.is_accepted
    figures = {"accepted": is_accepted.mean()}
    if decisions.confidence is not None and is_accepted.any():
        figures["accuracy"] = are_equal(decisions.predicted, targets)[is_accepted].mean()
    if rule.sought:
        sought = [classes.index(name) for name in rule.sought]
        is_wanted, is_reported = _has_sought(targets, sought), _has_sought(decisions.predicted, sought)
        if is_wanted.any():
            figures["recall"] = is_reported[is_wanted].mean()
        if not is_wanted.all():
            figures["false_alarms"] = is_reported[~is_wanted].mean()
    if rule.most_distance is not None:
        figures["familiar"] = np.mean(decisions.verdicts != UNFAMILIAR)
    return {name: float(value) for name, value in figures.items()}


def _has_sought(labels: Array, sought: Sequence[int]) -> Array:
    """Classes count together, and each tag by itself."""
    return np.isin(labels, sought) if labels.ndim == 1 else labels[:, sought] > 0


def rule_findings(rule: Rule, figures: Mapping[str, float]) -> tuple[Finding, ...]:
    false_alarms = figures.get("false_alarms", 0)
    if false_alarms <= MOST_FALSE_ALARMS:
        return ()
    message = (
        f"The rule wrongly reports {false_alarms:.1%} of the other images as {some(rule.sought)}, so it sorts out "
        "little; ask for a lower recall, or train a better model"
    )
    return (Finding(kind="decision", message=message),)
