"""Where a verified export goes. It appears whole or not at all, and replaces nothing."""

import os
from pathlib import Path

from builder.errors import InputError
from builder.export.card import Card
from builder.export.formats import file_name, open_export
from builder.export.savedmodel import read_card
from builder.runs.folder import RUNS, SAVED_MODELS, RunFolder
from builder.runs.model import TrainedModel
from builder.support.files import claim, copy, flush, numbers_in, scratch_folder


def place_for(model: TrainedModel, format: str, card: Card, out: Path | None) -> Path:
    """Where the export is, if it is there already, or else where it is to go."""
    name = f"{model.config.name}-{card.identity[:8]}"
    if format == "savedmodel" and isinstance(model, RunFolder):
        return _saved_model_place(model, card, out)
    if format == "savedmodel":  # under the plain name, it would pass for a version of the user's own model
        return Path(out or ".", SAVED_MODELS, name + "-features" * card.has_features, "1")
    if out is None and isinstance(model, RunFolder):
        folder = model.folder / "exports"
    else:
        folder = Path(out or ".", "exports", name)
    file = folder / file_name(format, card)
    if file.exists() and not _reads_plainly(file):  # it is of release 0.2.0, and an app may be using it
        return file.with_stem(f"{file.stem}-2")
    return file


def _reads_plainly(file: Path) -> bool:
    try:
        return open_export(file)[1].reads_plainly
    except InputError:
        return True  # verifying it will say what is wrong


def _saved_model_place(run: RunFolder, card: Card, out: Path | None) -> Path:
    """TensorFlow Serving serves a folder's highest number, so an older run must never take a newer one."""
    folder = serving_folder(run, out)
    if card.has_features:
        folder = folder.with_name(f"{folder.name}-features")
    apart = folder.with_name(f"{folder.name}-{card.identity[:8]}")
    if found := find_saved_model(folder, card) or find_saved_model(apart, card):
        return found
    own_folder, taken = run.folder.resolve(), numbers_in(folder)
    number = int(own_folder.name) if own_folder.name.isdecimal() else None
    if not taken or (number is not None and number not in taken):
        return folder / str(1 if number is None else number)
    is_being_finished = not run.is_finished and not run.record.exports
    is_latest = is_being_finished or number == taken[-1] == numbers_in(own_folder.parent)[-1]
    return folder / str(taken[-1] + 1) if is_latest else apart / "1"


def publish(draft: Path, place: Path) -> Path:
    place.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(place.parent) as scratch:
        copy(draft, arrived := scratch / draft.name)  # as the disks may differ
        flush(arrived)
        return arrived.rename(place) if arrived.is_file() else claim(arrived, place.parent, int(place.name))


def serving_folder(run: RunFolder, out: Path | None) -> Path:
    """Beside the run's `runs` folder, or, for a run that has been moved out of one, under the current folder."""
    if out is None:
        home = Path(os.path.abspath(run.folder)).parent.parent  # noqa: PTH100 (`runs` may be a link to elsewhere)
        out = home.parent if home.name == RUNS else Path()
    return out / SAVED_MODELS / run.config.name


def find_saved_model(folder: Path, card: Card) -> Path | None:
    for number in numbers_in(folder):
        try:
            found = read_card(folder / str(number))
            if (found.identity, found.has_features) == (card.identity, card.has_features):
                return folder / str(number)
        except (OSError, ValueError):
            continue  # somebody else's
    return None
