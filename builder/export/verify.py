"""Compares a reloaded export with the model that it came from."""

import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from builder.data.dataset import Array, Images, Split
from builder.errors import CheckError
from builder.predictor import Predictor
from builder.record import Export

TOLERANCE = 1e-4
LATENCY_CALLS = 21


def verify(trained: Predictor, exported: Callable[[Images], Array], sample: Split, path: Path) -> Export:
    expected, found = trained.outputs(sample), replace(trained, call=exported).outputs(sample)
    difference = float(np.abs(found - expected).max())
    if not difference <= TOLERANCE:  # so that NaN fails too
        raise CheckError(
            f"the export differs from the trained model by {difference:.2g}, over {TOLERANCE:g}; it was not published"
        )
    return Export(
        path=str(path),
        bytes=sum(file.stat().st_size for file in path.rglob("*") if file.is_file()),
        images=len(sample),
        max_difference=difference,
        agreement=float(np.mean(found.argmax(1) == expected.argmax(1))),
        latency_ms=_latency_ms(exported, sample.images(slice(1))),
    )


def _latency_ms(call: Callable[[Images], Array], image: Images) -> float:
    seconds = []
    for _ in range(LATENCY_CALLS):
        started = time.perf_counter()
        call(image)
        seconds.append(time.perf_counter() - started)
    return 1000 * statistics.median(seconds)
