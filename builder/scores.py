"""How good a model's outputs are."""

from collections.abc import Sequence

import numpy as np
from sklearn import metrics

from builder.data.dataset import Array
from builder.record import Scores


def score(outputs: Array, targets: Array, classes: Sequence[str]) -> Scores:
    predicted, labels = outputs.argmax(axis=1), np.arange(len(classes))
    precision, recall, f1, counts = metrics.precision_recall_fscore_support(
        targets, predicted, labels=labels, zero_division=0
    )
    overall = {"accuracy": np.mean(predicted == targets)}
    if len(classes) > 5:
        overall["top5_accuracy"] = metrics.top_k_accuracy_score(targets, outputs, k=5, labels=labels)
    per_class = {
        name: {"images": counts[index], "precision": precision[index], "recall": recall[index], "f1": f1[index]}
        for index, name in enumerate(classes)
    }
    confusion = metrics.confusion_matrix(targets, predicted, labels=labels).tolist()
    return Scores(overall=overall, per_class=per_class, confusion=confusion)
