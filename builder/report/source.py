"""How a source is read: as data, as text, and as a label file."""

import csv
from collections import Counter
from dataclasses import dataclass
from typing import Any, TextIO

import numpy as np

from builder.data import Dataset
from builder.data.splits import groups_of_several
from builder.errors import InputError
from builder.report.text import labelled, printable, spreadsheet_text, table
from builder.runs.images import split_facts
from builder.spec import Config
from builder.support.shown import Shown
from builder.support.wording import argument, plural

MOST_CLASSES_SHOWN = 50
MOST_SIZES_SHOWN = 3


@dataclass(frozen=True)
class Reading(Shown):
    config: Config
    dataset: Dataset

    def __repr__(self) -> str:
        return repr(self.dataset).replace("Dataset", "Reading")

    def counts(self) -> dict[str, dict[str, int]]:
        """For each class, tag or value, the images in each split that have it."""
        counts: dict[str, dict[str, int]] = {name: {} for name in self.dataset.classes}
        for part, split in self.dataset.splits.items():
            targets = split.targets
            if targets.ndim == 1:
                column = np.bincount(targets, minlength=len(counts))
            else:
                column = (
                    targets.sum(axis=0) if self.config.task_kind.labels == "tags" else np.full(len(counts), len(split))
                )
            for name, count in zip(counts, column.tolist(), strict=True):
                counts[name][part] = count
        return counts

    def sizes(self) -> dict[str, int]:
        """How many of the originals have each height and width, the commonest first."""
        originals = self.dataset.train.collection.originals
        sizes = Counter(map(tuple, [] if originals is None else originals["size"].tolist()))
        return {f"{height}×{width}": count for (height, width), count in sizes.most_common()}

    def data(self) -> dict[str, Any]:
        """What `data --json` prints."""
        dataset, collection = self.dataset, self.dataset.train.collection
        groups: dict[str, list[str]] = {}
        for row, name in enumerate(collection.named_groups):
            if name:
                groups.setdefault(name, []).append(collection.name(row))
        copies = [] if self.config.data.is_public else groups_of_several(collection.copy_groups)
        return {
            "source": dataset.source,
            "layout": collection.layout or "a public data set",
            "classes": list(dataset.classes),
            "splits": {name: facts.model_dump() for name, facts in split_facts(dataset).items()},
            "normalize": dataset.normalization(self.config).model_dump(mode="json"),
            "pixel_range": dataset.pixel_range or self.config.data.pixel_range,
            "counts": self.counts(),
            "sizes": self.sizes(),
            "copies": [[collection.name(row) for row in rows] for rows in copies],
            "groups": groups,
            "findings": [finding.model_dump(mode="json") for finding in dataset.findings],
        }

    def lines(self) -> dict[str, str]:
        dataset, sizes = self.dataset, self.sizes()
        lines = {"Source": dataset.source, "Layout": dataset.train.collection.layout or "a public data set"}
        if sizes:
            shown = [f"{count:,} of {size}" for size, count in list(sizes.items())[:MOST_SIZES_SHOWN]]
            if len(sizes) > MOST_SIZES_SHOWN:
                shown.append(f"and {plural(len(sizes) - MOST_SIZES_SHOWN, 'other size')}")
            lines["Sizes"] = ", ".join(shown)
        if isinstance(dataset.pixel_range, tuple):
            lines["Pixels"] = "{:g} is black and {:g} is white".format(*dataset.pixel_range)
        return lines

    def class_table(self) -> tuple[list[str], list[list[str]]]:
        rows = [[name, *(f"{count:,}" for count in row.values())] for name, row in self.counts().items()]
        if len(rows) > MOST_CLASSES_SHOWN:
            rows[MOST_CLASSES_SHOWN:] = [[f"and {len(rows) - MOST_CLASSES_SHOWN:,} more", "", "", ""]]
        rows.append(["all images", *(f"{len(split):,}" for split in self.dataset.splits.values())])
        return ["", *self.dataset.splits], rows

    def text(self, width: int | None = None) -> str:
        findings = "\n".join(printable(str(finding)) for finding in self.dataset.findings)
        return "\n\n".join(filter(None, [labelled(self.lines()), table(*self.class_table(), width=width), findings]))

    def write_csv(self, out: TextIO) -> None:
        """A label file that gives these images, labels, splits and groups again."""
        dataset, collection = self.dataset, self.dataset.train.collection
        if not collection.listing:
            raise InputError(f"{dataset.source}: its images are not files, so {argument('csv')} has none to list")
        has_columns = self.config.task_kind.labels == "numbers" and len(dataset.classes) > 1
        writer = csv.writer(out, lineterminator="\n")
        labels = map(spreadsheet_text, dataset.classes) if has_columns else ["label"]
        groups = collection.named_groups
        writer.writerow(["file", *labels, "split", *["group"] * bool(groups)])
        parts = {row: part for part, split in dataset.splits.items() for row in split.rows.tolist()}
        for row in sorted(parts):
            file = spreadsheet_text(collection.listing.lasting_path(collection.files[row]))
            group = [spreadsheet_text(groups[row])] if groups else []
            writer.writerow([file, *self._cells(collection.targets[row]), parts[row], *group])

    def _cells(self, target: Any) -> list[str]:
        classes, kind = self.dataset.classes, self.config.task_kind.labels
        if kind == "numbers":
            return [np.format_float_positional(value, min_digits=4) for value in target]  # so that none reads as 1,234
        if kind == "class":
            return [spreadsheet_text(classes[target])]
        tags = ";".join(classes[index] for index in np.flatnonzero(target))
        is_one_with_spaces = " " in tags and ";" not in tags  # which would read as several
        return [spreadsheet_text(f"{tags};" if is_one_with_spaces else tags)]
