"""Any number of tags for each image, from a sigmoid for each tag."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from builder.data.dataset import Array
from builder.spec import Config
from builder.spec.recipe import Train
from builder.tasks.base import CLEAR_MARGIN, SOLVER_ROUNDS, THRESHOLD, Objective, Ops, Task, Tensor, likeliest, towards
from builder.tasks.calibration import best_factor, calibration_error, doubt
from builder.tasks.rules import Choice, Rule
from builder.tasks.scores import Scores


class SigmoidLoss(Objective):
    def __init__(self, train: Train, targets: Array, ops: Ops) -> None:
        self.ops = ops
        self.smoothing = train.label_smoothing
        self.weights = None
        if train.class_weights == "balanced":  # the classes are each output's no and yes
            ones = targets.reshape(len(targets), -1).sum(0)
            counts = np.array([len(targets) - ones, ones])
            self.weights = (len(targets) / (2 * counts.clip(1))).astype(np.float32)

    def losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        ops = self.ops
        truth = ops.reshape(ops.cast(targets, "float32"), logits.shape)
        losses = ops.softplus(logits) - logits * (truth * (1 - self.smoothing) + self.smoothing / 2)
        if self.weights is not None:
            losses *= (1 - truth) * self.weights[0] + truth * self.weights[1]
        return ops.mean(losses, axis=-1)

    def outputs(self, logits: Array) -> Array:
        from scipy.special import expit

        return np.asarray(expit(logits))

    def fitted_layer(self, features: Array, targets: Array, penalty: float, has_bias: bool) -> tuple[Array, Array]:
        from sklearn.linear_model import LogisticRegression

        truth = targets.reshape(len(targets), -1).astype(int)
        kernel, bias = np.zeros((features.shape[1], truth.shape[1])), np.zeros(truth.shape[1])
        for tag, has_tag in enumerate(truth.T):
            if has_tag.min() == has_tag.max():
                bias[tag] = np.log(len(has_tag) + 1) * (2 * has_tag[0] - 1)
                continue
            weights = None if self.weights is None else self.weights[has_tag, tag]
            fit = LogisticRegression(C=1 / penalty, fit_intercept=has_bias, max_iter=SOLVER_ROUNDS)
            fit.fit(features, has_tag, weights)
            kernel[:, tag], bias[tag] = fit.coef_[0], np.ravel(fit.intercept_)[0]
        return kernel, bias

    def calibration(self, logits: Array, targets: Array) -> float:
        share = doubt(len(targets))
        wanted = targets.reshape(logits.shape) * (1 - share) + share / 2
        return best_factor(lambda factor: np.mean(np.logaddexp(0, factor * logits) - factor * logits * wanted))


class Multilabel(Task):
    def objective(self, config: Config, training_targets: Array, ops: Ops) -> Objective:
        return SigmoidLoss(config.train, training_targets, ops)

    def score(self, outputs: Array, targets: Array, classes: Sequence[str], predicted: Array | None = None) -> Scores:
        from sklearn import metrics  # takes a second, which predicting should not wait for

        predicted = self.plain_reading(outputs) if predicted is None else predicted
        per_tag = {}
        for tag, chances, found, truth in zip(classes, outputs.T, predicted.T, targets.T, strict=True):
            per_tag[tag] = {"images": float(truth.sum())}
            if truth.any():
                per_tag[tag]["f1"] = metrics.f1_score(truth, found, zero_division=0)
                per_tag[tag]["recall"] = found[truth > 0].mean()
                per_tag[tag]["average_precision"] = metrics.average_precision_score(truth, chances)
        scored = [row for row in per_tag.values() if row["images"]]
        overall = {name: sum(row[name] for row in scored) / max(len(scored), 1) for name in ("f1", "average_precision")}
        return Scores(overall=overall, per_class=per_tag)

    def errors(self, predicted: Array, targets: Array) -> Array:
        return np.asarray(np.mean(predicted != targets, axis=1))

    def prediction(
        self, outputs: Array, predicted: Array, refusal: str | None, classes: Sequence[str], top: int
    ) -> dict[str, Any]:
        tags = [classes[index] for index in np.argsort(-outputs, kind="stable") if predicted[index]]
        return {"tags": [refusal] if refusal else tags, "top": likeliest(outputs, classes, max(top, len(tags)))}

    def explained(self, outputs: Array, predicted: Array, classes: Sequence[str]) -> tuple[Array, str]:
        """The likeliest of the tags that are given, or else the one that came nearest."""
        direction, name = towards(int(np.argmax(outputs + predicted)), outputs, classes)
        return direction, name if predicted.any() else f"no tags ({name})"

    def sought(self, config: Config, classes: Sequence[str]) -> tuple[str, ...]:
        return super().sought(config, classes) or (tuple(classes) if config.decision.recall else ())

    def choice(self, outputs: Tensor, rule: Rule, classes: Sequence[str], ops: Ops) -> Choice:
        """An image's answer is as sure as that for its most doubtful tag."""
        thresholds = np.full(len(classes), np.nextafter(np.float32(THRESHOLD), np.float32(1)))
        thresholds[[classes.index(name) for name in rule.sought]] = rule.least_chances
        return Choice(outputs >= thresholds, ops.min(ops.maximum(outputs, 1 - outputs), axis=-1))

    def ruled(self, outputs: Tensor, rule: Rule, classes: Sequence[str], ops: Ops) -> Tensor:
        if not rule.sought:
            return outputs
        above = ops.maximum(outputs, THRESHOLD + CLEAR_MARGIN)
        below = ops.minimum(outputs, THRESHOLD - CLEAR_MARGIN)
        return ops.where(self.choice(outputs, rule, classes, ops).predicted, above, below)

    def plain_reading(self, columns: Array) -> Array:
        return columns > THRESHOLD

    def withheld(self, predicted: Array, is_withheld: Array) -> Array:
        return np.asarray(predicted & ~is_withheld[:, None])

    def sought_chances(self, outputs: Array, targets: Array, sought: Sequence[int]) -> list[Array]:
        return [outputs[targets[:, tag] > 0, tag] for tag in sought]

    def calibration_error(self, outputs: Array, targets: Array) -> float:
        return calibration_error(np.maximum(outputs, 1 - outputs), (outputs > THRESHOLD) == targets)

    def doubts(self, outputs: Array, targets: Array) -> Array:
        gaps = np.abs(outputs - targets).max(axis=1)
        return np.where(gaps > THRESHOLD, gaps, 0)

    def target_text(self, target: Array, classes: Sequence[str]) -> str:
        return ", ".join(classes[index] for index in np.flatnonzero(target).tolist()) or "no tags"

    def expected_loss(self, outputs: Array, theirs: Array, others: Array) -> float:
        def f1(predicted: Array) -> float:
            return float(2 * np.sum(outputs * predicted) / max(outputs.sum() + predicted.sum(), 1e-12))

        return abs(f1(theirs) - f1(others))


TASK = Multilabel()
