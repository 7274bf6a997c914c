"""The catalogue of models, and the trained weights of some, by name."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from builder.api.designing import Network, planned
from builder.catalogue import CONFIGS, WEIGHTS, catalogue, names, weights
from builder.errors import InputError
from builder.plan import Plan
from builder.report.summary import summary_data
from builder.spec.overrides import Settings

if TYPE_CHECKING:
    import keras

    from builder.models import PretrainedModel, Run
    from builder.sweep.variants import Study

__all__ = ["CONFIGS", "WEIGHTS", "catalogue", "load", "names", "plan", "run", "study", "summary", "weights"]


def plan(
    model: Network,
    settings: Settings = (),
    *,
    data: str | Path | None = None,
    start_from: "str | Path | Run | None" = None,
) -> Plan:
    """The hand calculation of a zoo name, a file, YAML text or a dict, with the settings applied."""
    start = start_from if isinstance(start_from, str | Path | None) else start_from.location
    return planned(model, settings, data, start)


def summary(model: str | Path, settings: Settings = ()) -> dict[str, Any]:
    """What `summary --json` prints."""
    return summary_data(plan(model, settings))


def study(file: str | Path, settings: Settings = (), *, data: str | Path | None = None) -> "Study":
    """The variants of a sweep file, or of a shipped one such as `sweeps/kernel-or-depth`."""
    from builder.api import studies

    return studies.study(file, settings, data=data)


def run(model: str | Path) -> "Run | PretrainedModel":
    """A run folder, or the trained model of a zoo name."""
    from builder.api.opening import model_named

    return model_named(model)


def load(model: str | Path, settings: Settings = (), *, trained: bool = False) -> "keras.Model":
    """A Keras model. An untrained one is checked against the hand calculation; a trained one takes raw pixels."""
    if trained:
        if list(settings):
            raise InputError("settings change a config, and cannot change trained weights")
        from builder.trained import trained_model

        return trained_model(run(model))
    from builder.model.check import check_model
    from builder.model.network import build_model

    planned = plan(model, settings)
    built = build_model(planned)
    check_model(planned, built, run=False).require()
    return built
