"""Networks and runs side by side."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from builder.api.designing import HasConfig, Network, is_yaml, load, zoo_name
from builder.catalogue import catalogue, weights
from builder.errors import InputError
from builder.plan import Plan
from builder.report import comparison
from builder.report.comparison import Comparison
from builder.report.display import shown_call
from builder.spec.overrides import Settings
from builder.startup import import_keras
from builder.support.wording import argument

if TYPE_CHECKING:
    from builder.models import Run

RUN_PATTERNS = ("run.json", "[!.]*/run.json", "[!.]*/[!.]*/run.json", "runs/*/[!.]*/run.json")


def compare(
    *models: Network | Iterable[Network],
    set: Settings = (),
    html: str | Path | None = None,
    with_images: bool = False,
    latency: bool | Sequence[str] = False,
) -> Comparison:
    """Networks, runs and folders of runs, side by side. `html` names a report to write.

    `latency` times their exports, and exports untrained networks for that. It may name the formats.
    """
    listed: list[Any] = []
    for model in models:
        listed += model if isinstance(model, list | tuple | Iterator) else [model]
    result = comparison.compare(item for model in listed for item in _contenders(model, set))
    if not result.entries:
        raise InputError("\n".join([*result.notes, "That leaves nothing to compare"]))
    with shown_call(True) as shown:
        if latency:
            from builder.inference.timing import formats_to_time, time_exports

            asked = [] if latency is True else [latency] if isinstance(latency, str) else latency
            is_all_exported = not asked and all(entry.exports for entry in result.entries)
            formats = [] if is_all_exported else formats_to_time(asked)
            import_keras()
            time_exports(result, formats, shown)
        if html is not None:
            from builder.report.page import write_report

            write_report(result, Path(html), with_images=with_images)
    return result


def _contenders(model: Network, settings: Settings) -> "list[Plan] | list[Run]":
    """What one argument stands for: a plan, a run, or every run in a folder."""
    runs = _runs_of(model, may_be_shipped=not settings)
    if runs and settings:
        name = model if isinstance(model, str | Path) else repr(model)
        raise InputError(f"{name}: {argument('set')} changes configs, and cannot change a finished run")
    return runs or [load(model, settings)]


def _runs_of(model: Network, may_be_shipped: bool) -> "list[Run]":
    if isinstance(model, HasConfig) and not isinstance(model, Plan):
        from builder.models import Run

        return [model] if isinstance(model, Run) else []
    if not isinstance(model, str | Path) or is_yaml(model):
        return []
    path = Path(model)
    folders = {record.parent for pattern in RUN_PATTERNS for record in path.glob(pattern)}
    if not folders and path.is_dir() and zoo_name(path) not in catalogue():
        raise InputError(f"{model}: has no runs in it")
    is_shipped = may_be_shipped and zoo_name(path) in weights() and not path.is_file()
    if not folders and not is_shipped:
        return []
    from builder.api.opening import model_named
    from builder.models import Run

    in_order = sorted(folders, key=lambda folder: (folder.parent, len(folder.name), folder.name))
    return [run for run in map(model_named, in_order or [path]) if isinstance(run, Run)]
