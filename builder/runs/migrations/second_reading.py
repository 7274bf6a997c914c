"""Release 0.2.0 took the first reading that fitted, where today's may stop or take another. Its runs list no files."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from builder.data.sources.layouts import LAYOUTS, list_source
from builder.data.sources.listing import Listing
from builder.errors import InputError
from builder.runs.record import Record
from builder.spec import Config

MOST_COLUMNS = 8  # of a label file with no header, where that release preferred the column of words


def listings(config: Config, record: Record) -> Iterator[Listing]:
    """Each that the run may have had. Its fingerprint says which."""
    source, data = Path(config.data.source), config.data
    if data.is_public or not source.exists() or data.pattern or data.classes:
        return
    choices = [config.with_data(layout=layout.name) for layout in LAYOUTS if data.layout in (None, layout.name)]
    if not data.columns:
        choices += [config.with_data(columns=(f"column {number + 1}",)) for number in range(MOST_COLUMNS)]
    count = sum(split.images for split in record.data.splits.values())
    for choice in choices:
        with suppress(InputError):
            listing = list_source(source, choice)
            if set(listing.classes) >= set(record.data.classes) and len(listing.files) >= count:
                yield listing
