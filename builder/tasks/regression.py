"""One number or several for each image."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from builder.data.dataset import Array, Dataset
from builder.errors import InputError
from builder.spec import Config
from builder.spec.recipe import FLIP_EFFECTS, Train
from builder.support.findings import some
from builder.tasks.base import Objective, Ops, Task, Tensor
from builder.tasks.rules import Choice, Rule
from builder.tasks.scores import Scores

OUTPUT_RANGES = {"none": (-math.inf, math.inf), "relu": (0, math.inf), "tanh": (-1, 1)}
SUSPECT_ERROR = 4.5  # times the median error, which is three deviations of a normal one
NOT_FOR_REGRESSION = {"label_smoothing": 0, "class_weights": "none", "test_time_augmentation": False}


class ScaledLoss(Objective):
    """Trains on targets of unit spread, so that one recipe suits prices and probabilities alike."""

    def __init__(self, config: Config, targets: Array, ops: Ops) -> None:
        assert config.head
        self.ops = ops
        self.head = config.head
        effects = [FLIP_EFFECTS[effect] for effect in config.data.augment.flip_targets or ["keep"]]
        self.flip_factor, self.flip_offset = np.array(effects, np.float32).T
        targets = np.concatenate([targets, targets * self.flip_factor + self.flip_offset], dtype=np.float64)
        self.mean, spread = targets.mean(0), targets.std(0)
        # Only what can be folded into the output layer afterwards: relu has no shift, and tanh neither.
        can_shift = self.head.last_activation == "none" and self.head.bias
        self.shift = (self.mean * can_shift).astype(np.float32)
        self.scale = np.where((spread > 0) & (self.head.last_activation != "tanh"), spread, 1).astype(np.float32)

    def activation(self, logits: Tensor, ops: Ops) -> Tensor:
        if self.head.last_activation == "relu":
            return ops.maximum(logits, 0.0)
        return ops.tanh(logits) if self.head.last_activation == "tanh" else logits

    def losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        ops = self.ops
        wanted = (targets - self.shift) / self.scale
        values = self.activation(logits, ops)
        if self.head.last_activation == "relu":  # one that is stuck at zero under a positive target must still learn
            values = ops.where(wanted > 0, logits, values)
        error = ops.abs(values - wanted)
        huber = ops.where(error < 1, 0.5 * error * error, error - 0.5)
        return ops.mean(huber if self.head.loss == "huber" else error * error, axis=-1)

    def outputs(self, logits: Array) -> Array:
        return np.asarray(self.activation(logits, np) * self.scale + self.shift)

    def fitted_layer(self, features: Array, targets: Array, penalty: float, has_bias: bool) -> tuple[Array, Array]:
        from sklearn.linear_model import Ridge

        wanted = (targets - self.shift) / self.scale
        if self.head.last_activation == "tanh":
            wanted = np.arctanh(wanted.clip(-0.999, 0.999))
        fit = Ridge(penalty, fit_intercept=has_bias).fit(features, wanted)
        return np.atleast_2d(fit.coef_).T, np.atleast_1d(fit.intercept_)

    def flipped(self, targets: Tensor, flips: Tensor) -> Tensor:
        return self.ops.where(flips[:, None] > 0, targets * self.flip_factor + self.flip_offset, targets)

    def start(self, output_layer: Any) -> None:
        if self.head.last_activation == "relu" and self.head.bias:
            output_layer.bias.assign(self.mean / self.scale / self.head.logit_scale)

    def adopt(self, output_layer: Any) -> None:
        output_layer.kernel.assign(output_layer.kernel.numpy() / self.scale)
        if self.head.bias:
            output_layer.bias.assign((output_layer.bias.numpy() - self.shift / self.head.logit_scale) / self.scale)

    def finish(self, output_layer: Any) -> None:
        """Folds the scale into the layer, so that the saved model speaks in the targets' own units."""
        output_layer.kernel.assign(output_layer.kernel.numpy() * self.scale)
        if self.head.bias:
            output_layer.bias.assign(output_layer.bias.numpy() * self.scale + self.shift / self.head.logit_scale)


class Regression(Task):
    output_name = "values"
    gives_labels = False

    def problems(self, config: Config) -> Iterator[tuple[str, str]]:
        augment = config.data.augment
        if augment.flip != "none" and not augment.flip_targets:
            yield (
                "data.augment.flip",
                "a flip may change a regression target, as it does a steering angle; set data.augment.flip_targets "
                "to keep, negate or complement, or the flip to none",
            )
        for key in ("accuracy", "recall"):
            if getattr(config.decision, key):
                yield f"decision.{key}", "is for classes and tags; regression takes only familiar"
        for key, off in NOT_FOR_REGRESSION.items():
            if getattr(config.train, key) != off:
                yield f"train.{key}", f"is not for regression; set it to {str(off).lower()}"
        for key, message in super().problems(config):
            if key != "data.augment.flip_targets" or augment.flip == "none":
                yield key, message

    def require_suitable(self, config: Config, dataset: Dataset) -> None:
        """The output's activation has to reach every target, flipped or not."""
        assert config.head
        effects, names = config.data.augment.flip_targets or ("keep",), dataset.classes
        if len(effects) not in (1, len(names)):
            raise config.error("data.augment.flip_targets", f"takes one word, or one for each of: {', '.join(names)}")
        activation = config.head.last_activation
        low, high = OUTPUT_RANGES[activation]
        for index, values in enumerate(dataset.train.collection.targets.T):
            factor, offset = FLIP_EFFECTS[effects[index % len(effects)]]
            ends = [values.min(), values.max()]
            for value in (*ends, *(factor * end + offset for end in ends)):
                if not low <= value <= high:
                    flipped = "" if value in values else " when flipped"
                    message = (
                        f"{names[index]} is {value:g} for an image{flipped}, and {activation} gives "
                        f"only {low:g} to {high:g}; use linear"
                    )
                    raise config.error("head.output_activation", message)

    def objective(self, config: Config, training_targets: Array, ops: Ops) -> Objective:
        return ScaledLoss(config, training_targets, ops)

    def score(self, outputs: Array, targets: Array, classes: Sequence[str], predicted: Array | None = None) -> Scores:
        outputs, targets = outputs.astype(float), targets.astype(float)
        each = {name: _errors(found, truth) for name, found, truth in zip(classes, outputs.T, targets.T, strict=True)}
        return Scores(overall=_errors(outputs, targets), per_class=each)

    def deciding(self, scores: Scores, train: Train) -> str:
        """Several values may be in different units, which RMSE would mix."""
        return "r2" if len(scores.per_class) > 1 and "r2" in scores.overall else "rmse"

    def errors(self, predicted: Array, targets: Array) -> Array:
        return np.asarray(np.mean((predicted - targets) ** 2, 1, dtype=float))

    def weighted_errors(self, results: dict[str, Array], score: str) -> Array:
        if score != "r2":
            return results["error"]
        targets = results["target"]
        return np.asarray(np.mean((results["predicted"] - targets) ** 2 / targets.var(0, dtype=float), axis=1))

    def choice(self, outputs: Tensor, rule: Rule, classes: Sequence[str], ops: Ops) -> Choice:
        return Choice(outputs, None)

    def prediction(
        self, outputs: Array, predicted: Array, refusal: str | None, classes: Sequence[str], top: int
    ) -> dict[str, Any]:
        return {"values": dict(zip(classes, outputs.tolist(), strict=True))}

    def doubts(self, outputs: Array, targets: Array) -> Array:
        errors = np.abs(outputs - targets)
        times_usual = (errors / np.median(errors, axis=0).clip(1e-12)).max(axis=1)
        return np.asarray(1 - SUSPECT_ERROR / np.maximum(times_usual, SUSPECT_ERROR))

    def target_text(self, target: Array, classes: Sequence[str]) -> str:
        return ", ".join(f"{value:.4g}" for value in target)

    def explained(self, outputs: Array, predicted: Array, classes: Sequence[str]) -> tuple[Array, str]:
        return np.eye(1, len(outputs), dtype=np.float32)[0], f"{classes[0]}: {outputs[0]:.4g}"

    def reordered(self, targets: Array, names: Sequence[str], classes: Sequence[str]) -> Array:
        if len(names) == len(classes) == 1:
            return targets
        if set(classes) <= set(names):  # a table may have more columns than the model predicts
            return targets[:, [names.index(name) for name in classes]]
        ordered = super().reordered(targets, names, classes)
        missing = [name for name in classes if name not in names]
        if missing:
            raise InputError(f"the data has no column for {some(missing)}")
        return ordered

    def expected_loss(self, outputs: Array, theirs: Array, others: Array) -> float:
        """Of R²."""
        return float(np.mean(np.mean((theirs - others) ** 2, axis=0) / outputs.var(axis=0).clip(1e-12)))

    def output_size(self, outputs: Array) -> Array:
        return np.asarray(np.abs(outputs).max(axis=0))


def _errors(found: Array, truth: Array) -> dict[str, float]:
    from sklearn import metrics  # takes a second, which predicting should not wait for

    figures = {"rmse": float(np.sqrt(np.mean((found - truth) ** 2))), "mae": float(np.mean(np.abs(found - truth)))}
    if np.ptp(truth, axis=0).all():
        figures["r2"] = metrics.r2_score(truth, found)
    return figures


TASK = Regression()
