"""The output layer fitted to fixed features, with its penalty chosen by cross-validation."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from builder.data.dataset import Array, Rows, Split
from builder.spec.recipe import Train
from builder.support.interrupts import stop_if_interrupted
from builder.support.process import one_at_a_time
from builder.tasks.base import Objective, Task
from builder.tasks.scores import merit

PENALTIES = (3_000, 300, 30, 3)
GENTLE_PENALTY = 0.8  # for each image; it leaves a head that is unsure, and that does not rely on any one feature
SCARCE = 10_000  # images. With more, a validation set is large enough to choose on, and small enough to spare
SPREAD_FLOOR = 0.5  # of the usual spread. A feature that is hardly ever on must not get a huge weight


@dataclass
class HeadFit:
    features: Array
    split: Split  # whose images they are
    task: Task
    objective: Objective
    train: Train
    folds: list[Rows]  # positions that are held out in turn
    has_bias: bool = True  # if not, `layer` gives zeros for it

    def layer(self, positions: Rows, penalty: float | None = None) -> tuple[Array, Array]:
        """The kernel and the bias for the features as they are, fitted to these images."""
        stop_if_interrupted()
        features = self.features[positions]
        mean, variance = features.mean(axis=0) * self.has_bias, features.var(axis=0)
        spread = np.sqrt(variance + SPREAD_FLOOR**2 * variance.mean() + 1e-12)
        targets = self.split.targets[positions]
        penalty = penalty or self._best[0]
        # Its products are small, and more threads would mostly wait for each other.
        with (
            one_at_a_time(),
            threadpool_limits(1),
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        ):
            kernel, bias = self.objective.fitted_layer((features - mean) / spread, targets, penalty, self.has_bias)
        kernel = kernel / spread[:, None]
        return kernel.astype(np.float32), (bias * self.has_bias - mean @ kernel).astype(np.float32)

    def logits(self, features: Array) -> Array:
        """From the layer that is fitted to all the images."""
        kernel, bias = self.whole_layer
        return np.asarray(features @ kernel + bias)

    @cached_property
    def whole_layer(self) -> tuple[Array, Array]:
        return self.layer(np.arange(len(self.split)))

    @cached_property
    def out_of_fold(self) -> Array:
        """Each image's logits, from a layer that has not seen it. It needs folds that hold out every image."""
        penalty, known_logits = self._best
        others = [self._held_out_logits(fold, penalty) for fold in self.folds[len(known_logits) :]]
        return np.concatenate([*known_logits, *others])[np.argsort(np.concatenate(self.folds))]

    @cached_property
    def _best(self) -> tuple[float, list[Array]]:
        """The penalty, and the logits of the folds that it was chosen on."""
        folds = self.folds if len(self.split) <= SCARCE else self.folds[:1]
        logits = {penalty: [self._held_out_logits(fold, penalty) for fold in folds] for penalty in PENALTIES}
        best = max(PENALTIES, key=lambda penalty: self._merit(logits[penalty], folds))  # of equals, the strongest
        return best, logits[best]

    def _held_out_logits(self, fold: Rows, penalty: float) -> Array:
        kernel, bias = self.layer(np.delete(np.arange(len(self.split)), fold), penalty)
        return np.asarray(self.features[fold] @ kernel + bias)

    def _merit(self, logits: list[Array], folds: list[Rows]) -> float:
        outputs = self.objective.outputs(np.concatenate(logits))
        scores = self.task.score(outputs, self.split.targets[np.concatenate(folds)], self.split.collection.classes)
        name = self.task.deciding(scores, self.train)
        return merit(name, scores.value(name))
