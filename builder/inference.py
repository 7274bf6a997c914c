"""Using a trained model: scoring it on labelled images, and labelling new ones."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from builder.data import load_dataset
from builder.progress import SILENT, Progress
from builder.record import Scores
from builder.runs import Run
from builder.scores import score
from builder.trained import keras_predictor


def evaluate(run: Run, data: Path | str | None = None, progress: Progress = SILENT) -> Scores:
    predictor = keras_predictor(run)
    split = load_dataset(run.config_with(data), progress).test
    return score(predictor.outputs(split, progress), split.targets, predictor.classes)


def predict(run: Run, paths: Iterable[Path | str]) -> Iterator[dict[str, Any]]:
    predictor = keras_predictor(run)
    for path in map(Path, paths):
        for file in sorted(path.rglob("*.*")) if path.is_dir() else [path]:
            (outputs,) = predictor.call(predictor.decoder.from_file(file)[None])
            yield {
                "path": str(file),
                "label": predictor.classes[np.argmax(outputs)],
                "probability": float(outputs.max()),
            }
