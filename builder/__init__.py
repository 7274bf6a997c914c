"""Describe a convolutional network, then calculate, check, train and export it.

    import builder

    net = builder.load("small")
    run = builder.train(net, data="photos/")
    run.predict("new.jpg")[0].label

This file names the whole Python interface. Each name is imported at its first use, so `import builder` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from builder.errors import BuilderError, CheckError, InputError

if TYPE_CHECKING:
    from builder.api.comparing import compare
    from builder.api.designing import code, load, practice
    from builder.api.opening import open
    from builder.api.studies import run_sweep, search
    from builder.api.training import read_data, resume, train
    from builder.api.using import (
        audit,
        decide,
        evaluate,
        explore,
        export_model,
        features,
        keras_model,
        predict,
        predicting,
        similar,
    )
    from builder.inference.prediction import Prediction
    from builder.models import Run
    from builder.plan import Plan
    from builder.report.comparison import Comparison
    from builder.support.findings import Finding
    from builder.tasks.scores import Scores

__all__ = [
    "BuilderError", "CheckError", "Comparison", "Finding", "InputError", "Plan", "Prediction", "Run", "Scores",
    "audit", "code", "compare", "decide", "evaluate", "explore", "export_model", "features", "keras_model", "load",
    "open", "practice", "predict", "predicting", "read_data", "resume", "run_sweep", "search", "similar", "train",
]  # fmt: skip
_HOMES = {
    "builder.api.comparing": "compare",
    "builder.api.designing": "code load practice",
    "builder.api.opening": "open",
    "builder.api.studies": "run_sweep search",
    "builder.api.training": "read_data resume train",
    "builder.api.using": "audit decide evaluate explore export_model features keras_model predict predicting similar",
    "builder.inference.prediction": "Prediction",
    "builder.models": "Run",
    "builder.plan": "Plan",
    "builder.report.comparison": "Comparison",
    "builder.support.findings": "Finding",
    "builder.tasks.scores": "Scores",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "show":
            return import_module("builder.show")
        for home, names in _HOMES.items():
            if name in names.split():
                return getattr(import_module(home), name)
        raise AttributeError(f"module 'builder' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
