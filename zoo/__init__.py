"""The catalogue of models, by name."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from builder.errors import InputError, suggest
from builder.plan import Plan, load_plan
from builder.report.summary import summary_data

if TYPE_CHECKING:
    import keras

    from builder.sweep.variants import Study

_HERE = Path(__file__).parent
# A wheel has the configs inside this package; a checkout has them beside it.
CONFIGS = _HERE / "configs" if (_HERE / "configs").is_dir() else _HERE.parent / "configs"


def catalogue() -> dict[str, Path]:
    """Every shipped config. Worked examples are named `examples/...`."""
    paths = [*sorted(CONFIGS.glob("*.yaml")), *sorted(CONFIGS.glob("examples/*.yaml"))]
    return {path.relative_to(CONFIGS).with_suffix("").as_posix(): path for path in paths}


def names() -> list[str]:
    return [name for name in catalogue() if "/" not in name]


def locate(model: str | Path) -> Path:
    """The file that a YAML path or a zoo name stands for. A file wins over a name."""
    path, known = Path(model), catalogue()
    if path.is_file():
        return path
    if str(model).lower() in known:
        return known[str(model).lower()]
    for nearby in (path / "config.yaml", Path(f"{model}.yaml")):  # a run's, or one that `new` wrote
        if nearby.is_file():
            return nearby
    raise InputError(f"{model}: no such file or zoo model; {suggest(path.stem, known)}")


def plan(model: str | Path, settings: Iterable[str] = (), *, data: str | Path | None = None) -> Plan:
    """The hand calculation of a zoo name or a YAML file, with `--set` strings applied."""
    return load_plan(locate(model), settings, data=data, catalogue=catalogue())


def summary(model: str | Path, settings: Iterable[str] = ()) -> dict[str, Any]:
    """What `summary --json` prints."""
    return summary_data(plan(model, settings))


def study(file: str | Path, settings: Iterable[str] = (), *, data: str | Path | None = None) -> "Study":
    """The variants of a sweep file, or of a shipped one such as `sweeps/kernel-or-depth`."""
    from builder.sweep.variants import load_study

    shipped = {f"sweeps/{path.stem}": path for path in CONFIGS.glob("sweeps/*.yaml")}
    path = Path(file) if Path(file).is_file() else shipped.get(str(file).lower(), Path(file))
    return load_study(path, settings, data=data, catalogue=catalogue())


def load(model: str | Path, settings: Iterable[str] = ()) -> "keras.Model":
    """An untrained Keras model, checked against the hand calculation."""
    from builder.model.check import check_model
    from builder.model.network import build_model

    planned = plan(model, settings)
    built = build_model(planned)
    check_model(planned, built, run=False).require()
    return built
