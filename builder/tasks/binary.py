"""One of two classes for each image, from one sigmoid: the probability of the second class."""

from collections.abc import Iterator, Sequence

import numpy as np

from builder.data.dataset import Array, Dataset
from builder.spec import Config
from builder.tasks.base import Objective, Ops, Tensor
from builder.tasks.multiclass import Multiclass
from builder.tasks.multilabel import SigmoidLoss
from builder.tasks.scores import Scores


class Binary(Multiclass):
    def problems(self, config: Config) -> Iterator[tuple[str, str]]:
        return (problem for problem in super().problems(config) if problem[0] != "data.positive")

    def require_suitable(self, config: Config, dataset: Dataset) -> None:
        if len(dataset.classes) != 2:
            message = f"binary needs two classes, and {dataset.source} has {len(dataset.classes)}"
            raise config.error("head.task", message)

    def output_count(self, classes: Sequence[str]) -> int:
        return len(classes) - 1

    def objective(self, config: Config, training_targets: Array, ops: Ops) -> Objective:
        return SigmoidLoss(config.train, training_targets, ops)

    def sought(self, config: Config, classes: Sequence[str]) -> tuple[str, ...]:
        if config.decision.recall and not config.decision.find and config.data.positive is not None:
            return (config.data.positive,)
        return super().sought(config, classes)

    def chances(self, outputs: Tensor, ops: Ops = np) -> Tensor:
        return ops.concatenate([1 - outputs, outputs], axis=-1)

    def score(self, outputs: Array, targets: Array, classes: Sequence[str], predicted: Array | None = None) -> Scores:
        from sklearn import metrics  # takes a second, which predicting should not wait for

        scores = super().score(outputs, targets, classes, predicted)
        self.focus_on(scores, [classes[1]])
        if len(np.unique(targets)) == 2:
            scores.overall["auc"] = float(metrics.roc_auc_score(targets, outputs[:, 0]))
        return scores

    def focus_on(self, scores: Scores, sought: Sequence[str]) -> None:
        (scores.positive,) = sought
        row = scores.per_class[scores.positive]
        scores.overall |= {name: row.get(name, 0.0) for name in ("precision", "recall")}

    def explained(self, outputs: Array, predicted: Array, classes: Sequence[str]) -> tuple[Array, str]:
        _, name = super().explained(outputs, predicted, classes)
        return np.array([1 if predicted else -1], np.float32), name


TASK = Binary()
