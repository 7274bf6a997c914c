"""Where a verified export goes. It appears whole or not at all, and replaces nothing."""

import errno
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from builder.export.card import Card
from builder.export.formats import FORMATS
from builder.export.savedmodel import read_card
from builder.files import claim, flush, numbers_in, scratch_folder
from builder.runs import RUNS, SAVED_MODELS, Run


def destination(run: Run, format: str, card: Card, out: Path | None) -> tuple[Path | None, Callable[[Path], Path]]:
    """Any export of these very weights that is there already, and a function that publishes a draft."""
    if format == "savedmodel":
        folder = serving_folder(run, out)
        return find_saved_model(folder, card), lambda draft: publish_saved_model(draft, folder, run)
    target = run.folder / "exports" / FORMATS[format].file
    return target if target.exists() else None, lambda draft: publish_file(draft, target)


def serving_folder(run: Run, out: Path | None) -> Path:
    """Beside the run's `runs` folder, or, for a run that has been moved out of one, under the current folder."""
    if out is None:
        home = Path(os.path.abspath(run.folder)).parent.parent  # noqa: PTH100 (`runs` may be a link to elsewhere)
        out = home.parent if home.name == RUNS else Path()
    return out / SAVED_MODELS / run.config.name


def find_saved_model(folder: Path, card: Card) -> Path | None:
    for number in numbers_in(folder):
        try:
            if read_card(folder / str(number)).weights == card.weights:
                return folder / str(number)
        except (OSError, ValueError):
            continue  # somebody else's
    return None


def publish_saved_model(draft: Path, folder: Path, run: Run) -> Path:
    """Under the run's own number where that is free."""
    folder.mkdir(parents=True, exist_ok=True)
    flush(draft)
    name = run.folder.resolve().name
    number = int(name) if name.isdecimal() else max(numbers_in(folder), default=0) + 1
    try:
        return claim(draft, folder, number)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
    with scratch_folder(folder) as scratch:  # on another disk, a copy there comes first
        shutil.copytree(draft, scratch / "copy")
        flush(scratch / "copy")
        return claim(scratch / "copy", folder, number)


def publish_file(draft: Path, target: Path) -> Path:
    target.parent.mkdir(exist_ok=True)
    flush(draft)
    return draft.rename(target)
