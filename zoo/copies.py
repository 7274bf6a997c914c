"""A run of one's own from a zoo model."""

from pathlib import Path

from builder.api.opening import open_run
from builder.models import Run
from builder.spec.overrides import ZOO_PREFIX


def own_run(name: str, out: Path | str = ".") -> Run:
    """A shipped run, copied under `out` so that exports can be added to it. An earlier copy is used again."""
    return open_run(ZOO_PREFIX + name.removeprefix(ZOO_PREFIX), progress=False).own_copy(Path(out))
