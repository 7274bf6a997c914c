"""Finding the run that an export was made of."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from builder.errors import InputError
from builder.export.card import Card
from builder.runs.folder import MODEL, RUNS, RunFolder
from builder.runs.record import RECORD, is_run, read_record
from builder.support.files import sha256_of

FOLDERS_ABOVE = 3  # from saved_models/<name>/<n> to the folder that has runs/


def run_behind(export: Path, card: Card) -> RunFolder | None:
    """It is known by its weights. Runs that share those have learned from the same images."""
    for folder in _runs_near(export.resolve()):
        with suppress(InputError, OSError):
            if read_record(folder).data.classes == card.classes and sha256_of(folder / MODEL) == card.weights:
                return RunFolder.open(folder)
    return None


def _runs_near(export: Path) -> Iterator[Path]:
    above = export.parents[:FOLDERS_ABOVE]
    yield from filter(is_run, above)
    for home in dict.fromkeys([*above, Path.cwd()]):
        yield from (record.parent for record in sorted((home / RUNS).glob(f"*/[!.]*/{RECORD}")))
