"""One class of several for each image."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from builder.data.dataset import Array, Dataset, Rows
from builder.errors import InputError
from builder.spec import Config
from builder.spec.recipe import Train
from builder.support.findings import some
from builder.tasks.base import (
    CLEAR_MARGIN,
    SOLVER_ROUNDS,
    Objective,
    Ops,
    Task,
    Tensor,
    likeliest,
    require_known,
    towards,
)
from builder.tasks.calibration import best_factor, calibration_error, doubt
from builder.tasks.intervals import independent_share
from builder.tasks.rules import Choice, Rule
from builder.tasks.scores import Interval, Scores, wilson

UNEVEN = 1.2  # the largest class over the smallest, from which balanced accuracy is worth showing
SOFTENING = 2.0
NO_CLASS = -1  # stands for an answer that is withheld
ABSENT_LOGIT = -10.0  # of a class that a fold has no image of


class SoftmaxLoss(Objective):
    def __init__(self, train: Train, targets: Array, ops: Ops) -> None:
        self.ops = ops
        self.smoothing = train.label_smoothing
        self.class_count = int(targets.max()) + 1
        self.weights = None
        if train.class_weights == "balanced":
            counts = np.bincount(targets)
            self.weights = (len(targets) / (len(counts) * counts.clip(1))).astype(np.float32)

    def losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        ops, classes = self.ops, logits.shape[-1]
        wanted = ops.one_hot(targets, classes) * (1 - self.smoothing) + self.smoothing / classes
        losses = -ops.sum(wanted * ops.log_softmax(logits), axis=-1)
        return losses if self.weights is None else losses * ops.take(self.weights, targets)

    def outputs(self, logits: Array) -> Array:
        from scipy.special import softmax

        return np.asarray(softmax(logits, axis=-1))

    def taught_losses(self, logits: Tensor, teacher_outputs: Tensor) -> Tensor:
        """Both are softened, so that the teacher's second and third choices count."""
        ops = self.ops
        wanted = ops.softmax(ops.log(teacher_outputs + 1e-12) / SOFTENING)
        return -(SOFTENING**2) * ops.sum(wanted * ops.log_softmax(logits / SOFTENING), axis=-1)

    def fitted_layer(self, features: Array, targets: Array, penalty: float, has_bias: bool) -> tuple[Array, Array]:
        from sklearn.linear_model import LogisticRegression

        kernel, bias = np.zeros((features.shape[1], self.class_count)), np.full(self.class_count, ABSENT_LOGIT)
        present = np.unique(targets)
        bias[present] = 0
        if len(present) > 1:
            weights = None if self.weights is None else self.weights[targets]
            fit = LogisticRegression(C=1 / penalty, fit_intercept=has_bias, max_iter=SOLVER_ROUNDS)
            fit.fit(features, targets, weights)
            fitted = present[-len(fit.coef_) :]  # of two classes, only the second has weights
            kernel[:, fitted], bias[fitted] = fit.coef_.T, fit.intercept_
        return kernel, bias

    def calibration(self, logits: Array, targets: Array) -> float:
        from scipy.special import log_softmax

        def loss_of(factor: float) -> float:
            losses = -log_softmax(factor * logits.astype(float), axis=1)
            own, share = losses[np.arange(len(targets)), targets], doubt(len(targets))
            return float((1 - share) * own.mean() + share * losses.mean())

        return best_factor(loss_of)


class Multiclass(Task):
    def require_suitable(self, config: Config, dataset: Dataset) -> None:
        if len(dataset.classes) < 2:
            raise InputError(f"{dataset.source}: has only the class '{dataset.classes[0]}'; two or more are needed")

    def sought(self, config: Config, classes: Sequence[str]) -> tuple[str, ...]:
        sought = super().sought(config, classes)
        if config.decision.recall and len(sought) in (0, len(classes)):
            choices = f"'{classes[0]}' or '{classes[1]}'" if len(classes) == 2 else f"some of {some(classes)}"
            raise config.error("decision.find", f"should name the classes to be found: {choices}")
        return sought

    def objective(self, config: Config, training_targets: Array, ops: Ops) -> Objective:
        return SoftmaxLoss(config.train, training_targets, ops)

    def chances(self, outputs: Tensor, ops: Ops = np) -> Tensor:
        """Of each class, along the last axis."""
        return outputs

    def chosen(self, outputs: Array) -> Array:
        return np.asarray(self.chances(outputs).argmax(axis=1))

    def score(self, outputs: Array, targets: Array, classes: Sequence[str], predicted: Array | None = None) -> Scores:
        from sklearn import metrics  # takes a second, which predicting should not wait for

        predicted = self.chosen(outputs) if predicted is None else predicted
        labels = np.arange(len(classes))
        precision, recall, f1, counts = metrics.precision_recall_fscore_support(
            targets, predicted, labels=labels, zero_division=0
        )
        present = counts > 0
        overall = {"accuracy": np.mean(predicted == targets)}
        if counts.max() > UNEVEN * counts[present].min():
            overall["balanced_accuracy"] = recall[present].mean()
        if len(classes) > 5:
            overall["top5_accuracy"] = metrics.top_k_accuracy_score(targets, outputs, k=5, labels=labels)
        per_class = {}
        for index, name in enumerate(classes):
            per_class[name] = {"images": counts[index]}
            if present[index]:
                per_class[name] |= {"precision": precision[index], "recall": recall[index], "f1": f1[index]}
        confusion = metrics.confusion_matrix(targets, predicted, labels=labels)
        if np.any(predicted == NO_CLASS):
            for row, answered in zip(per_class.values(), confusion.sum(axis=1), strict=True):
                row["withheld"] = row["images"] - answered
        return Scores(overall=overall, per_class=per_class, confusion=confusion.tolist())

    def intervals(self, scores: Scores, score_of: Callable[[Rows], Scores], groups: Rows) -> dict[str, Interval]:
        """Every score is a share, so each has only to say of how many images."""
        sizes = np.array([row["images"] for row in scores.per_class.values()])
        positive = list(scores.per_class).index(scores.positive) if scores.positive else -1
        present = sizes[sizes > 0]
        counts = {
            "balanced_accuracy": len(present) ** 2 / np.sum(1 / present),
            "precision": sum(row[positive] for row in scores.confusion),
            "recall": sizes[positive],
            "auc": present.min(),  # which bounds its variance
        }
        intervals = {}
        for name in dict.fromkeys([*scores.overall, "balanced_accuracy"]):
            count = counts.get(name, len(groups)) * independent_share(groups)
            intervals[name] = wilson(scores.value(name), float(count)) if count else (0.0, 1.0)
        return intervals

    def deciding(self, scores: Scores, train: Train) -> str:
        return "balanced_accuracy" if train.class_weights == "balanced" else "accuracy"

    def errors(self, predicted: Array, targets: Array) -> Array:
        return np.asarray(predicted != targets)

    def weighted_errors(self, results: dict[str, Array], score: str) -> Array:
        if score != "balanced_accuracy":
            return results["error"]
        targets = results["target"]
        sizes = np.bincount(targets)
        return np.asarray(results["error"] * len(targets) / (np.count_nonzero(sizes) * sizes[targets]))

    def prediction(
        self, outputs: Array, predicted: Array, refusal: str | None, classes: Sequence[str], top: int
    ) -> dict[str, Any]:
        chances = self.chances(outputs)
        return {
            "label": refusal or classes[int(predicted)],
            "probability": float(chances[predicted]),
            "top": likeliest(chances, classes, top),
        }

    def explained(self, outputs: Array, predicted: Array, classes: Sequence[str]) -> tuple[Array, str]:
        return towards(int(predicted), self.chances(outputs), classes)

    def target_text(self, target: Array, classes: Sequence[str]) -> str:
        return classes[int(target)]

    def reordered(self, targets: Array, names: Sequence[str], classes: Sequence[str]) -> Array:
        require_known([names[index] for index in np.unique(targets)], classes)
        numbers = {name: number for number, name in enumerate(classes)}
        return np.array([numbers.get(name, -1) for name in names])[targets]

    def choice(self, outputs: Tensor, rule: Rule, classes: Sequence[str], ops: Ops) -> Choice:
        chances = self._allowed_chances(outputs, rule, classes, ops)
        return Choice(ops.argmax(chances, axis=-1), ops.max(chances, axis=-1))

    def ruled(self, outputs: Tensor, rule: Rule, classes: Sequence[str], ops: Ops) -> Tensor:
        chances = self._allowed_chances(outputs, rule, classes, ops)
        if not rule.sought:
            return chances
        is_chosen = chances >= ops.max(chances, axis=-1, keepdims=True)
        return ops.maximum(chances, ops.where(is_chosen, CLEAR_MARGIN, 0.0))

    def _allowed_chances(self, outputs: Tensor, rule: Rule, classes: Sequence[str], ops: Ops) -> Tensor:
        """A class that the rule does not allow for an image gets -1."""
        chances = self.chances(outputs, ops)
        if not rule.sought:
            return chances
        is_sought = np.isin(classes, rule.sought).astype(np.float32)
        is_found = ops.sum(chances * is_sought, axis=-1, keepdims=True) >= rule.least_chances[0]
        is_allowed = ops.where(is_found, is_sought, 1 - is_sought) > 0
        return ops.where(is_allowed, chances, -1.0)

    def plain_reading(self, columns: Array) -> Array:
        return np.asarray(columns.argmax(axis=1))

    def withheld(self, predicted: Array, is_withheld: Array) -> Array:
        return np.where(is_withheld, NO_CLASS, predicted)

    def sought_chances(self, outputs: Array, targets: Array, sought: Sequence[int]) -> list[Array]:
        return [self.chances(outputs)[np.isin(targets, sought)][:, list(sought)].sum(axis=1)]

    def calibration_error(self, outputs: Array, targets: Array) -> float:
        return calibration_error(self.chances(outputs).max(axis=1), self.chosen(outputs) == targets)

    def doubts(self, outputs: Array, targets: Array) -> Array:
        own = self.chances(outputs)[np.arange(len(targets)), targets]
        return np.where(self.chosen(outputs) == targets, 0, 1 - own)

    def expected_loss(self, outputs: Array, theirs: Array, others: Array) -> float:
        chances, rows = self.chances(outputs), np.arange(len(outputs))
        return float(np.mean(np.abs(chances[rows, theirs] - chances[rows, others])))


TASK = Multiclass()
