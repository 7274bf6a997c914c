"""Which of a run's ways to read its own source hold for another source."""

from collections.abc import Collection
from itertools import combinations
from pathlib import Path
from typing import Any

from builder.data.sources.archives import is_archive
from builder.data.sources.layouts import list_source
from builder.errors import InputError
from builder.spec import Config

DEFAULTS: dict[str, Any] = {"group": None, "layout": None, "columns": (), "pattern": ()}


def carried_over(config: Config, asked: Collection[str], classes: Collection[str]) -> Config:
    """The config, with as many of those values as its source can be read by. The keys in `asked` always stay."""
    path = Path(config.data.source)
    keys = [key for key in DEFAULTS if getattr(config.data, key) and f"data.{key}" not in asked]
    if path.is_file() and not is_archive(path):  # a label file that lacks the run's columns is an error
        keys = [key for key in keys if key != "columns"]
    if path.is_absolute() and path.exists():
        for count in range(len(keys)):
            for dropped in combinations(keys, count):
                if _is_readable(path, candidate := _without(config, dropped), classes):
                    return candidate
    return _without(config, keys)


def _without(config: Config, keys: Collection[str]) -> Config:
    return config.with_data(**{key: DEFAULTS[key] for key in keys})


def _is_readable(path: Path, config: Config, classes: Collection[str]) -> bool:
    """A pattern fits many paths by chance, so it also has to find the run's classes."""
    try:
        listing = list_source(path, config)
    except InputError:
        return False
    return not config.data.has_labels_in_pattern or any(name in classes for name in listing.classes)
