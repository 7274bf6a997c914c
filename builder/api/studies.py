"""Sweeps and searches."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from builder.api.designing import Network, written_form
from builder.catalogue import CONFIGS, known_names
from builder.errors import InputError, require_extra
from builder.plan import plan_written
from builder.report.display import shown_call
from builder.spec.document import as_json, read_document
from builder.spec.overrides import Settings
from builder.spec.places import Place
from builder.spec.sweep import Space, load_space, space_of
from builder.support.progress import Progress
from builder.sweep.variants import Study, study_of

if TYPE_CHECKING:  # a dry run waits for neither
    from builder.searching.outcome import SearchOutcome
    from builder.sweep.running import Outcome


def run_sweep(
    file: str | Path,
    data: str | Path | None = None,
    *,
    out: str | Path = ".",
    ray: str | None = None,
    set: Settings = (),
    progress: Progress | bool = True,
) -> "Outcome | SearchOutcome":
    """Trains every variant and seed of a sweep file, and compares them. A failed trial is among `failures`.

    A file with a `search` section is searched.
    """
    found = space(file, set, data=data)
    if found.sweep.search:
        return _searched(found, out, ray, progress)
    variants = study_of(found, str(file))
    with shown_call(progress) as shown:
        from builder.sweep import running

        for note in variants.notes:
            shown.note(note)
        return running.run_sweep(variants, out, shown, ray=ray)


def search(
    model: Network,
    data: str | Path | None = None,
    *,
    budget: Mapping[str, Any] | None = None,
    trials: int | None = None,
    minutes: float | None = None,
    out: str | Path = ".",
    ray: str | None = None,
    set: Settings = (),
    progress: Progress | bool = True,
) -> "SearchOutcome":
    """The best network within a budget such as {"bytes": "100kB", "latency": "1ms"}. It is the result's `best`."""
    if not isinstance(data, str | Path | None):
        raise InputError("`search` takes a path or a data set's name as `data`, as its workers read it themselves")
    sections = {"budget": dict(budget or {}), "search": {"trials": trials, "minutes": minutes}}
    return _searched(search_space(model, sections, set, data=data), out, ray, progress)


def study(file: str | Path, settings: Settings = (), *, data: str | Path | None = None) -> Study:
    """The variants of a sweep file, or of a shipped one such as `sweeps/kernel-or-depth`."""
    return study_of(space(file, settings, data=data), str(file))


def space(file: str | Path, settings: Settings = (), *, data: str | Path | None = None) -> Space:
    """What a sweep file says, before any variant is made of it."""
    shipped = {f"sweeps/{path.stem}": path for path in CONFIGS.glob("sweeps/*.yaml")}
    path = Path(file) if Path(file).is_file() else shipped.get(str(file).lower(), Path(file))
    return load_space(path, settings, data, known_names())


def search_space(
    model: Network, sections: Mapping[str, Any], settings: Settings = (), *, data: str | Path | None = None
) -> Space:
    """As if from a sweep file with this model and these sections."""
    written = written_form(model)
    name = plan_written(written.changed(settings, data, known_names()), known_names()).config.name
    document = read_document(as_json({"models": name, **sections}).encode(), Place("", Path()), [])
    return space_of(document, name, settings, data, known_names(), [], written)


def _searched(found: Space, out: str | Path, ray: str | None, progress: Progress | bool) -> "SearchOutcome":
    require_extra("search", "optuna")
    with shown_call(progress) as shown:
        from builder.searching.running import run_search

        return run_search(found, out, shown, ray=ray)
