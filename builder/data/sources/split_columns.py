"""The user's own splits in a label file: a column of names, of flags such as is_valid, or of folds."""

import re

from builder.data.sources.columns import LABEL_HEADINGS, NO_LABEL, are_marks, marks_of, spoken
from builder.data.sources.names import part_meanings, parts_named, says_to_predict
from builder.data.sources.sheets import Sheet
from builder.errors import InputError
from builder.spec import Config

SPLIT_HEADINGS = {"split", "set", "subset", "partition"}
ONLY_SPLITS_HEADING = re.compile(r"(.* )?(splits?|partition)( name| id| type)?")
FOLD_HEADING = re.compile(r"(.* )?(k|cv)?folds?( id| no| num| number| index| idx)?|cv")
FLAG_HEADING = re.compile(r"(?:(is|in|for|use for) ?)?(\w+|held out|hold out)(?: set| data| image| img| split| flag)?")
UNLABELLED = "unlabelled"


class SplitColumns:
    def __init__(self, sheet: Sheet, config: Config) -> None:
        self.sheet = sheet
        self.named: list[int] = []
        self.flags: dict[int, str] = {}
        self.folds: list[int] = []
        reserved = [name.lower() for name in (*config.data.columns, config.data.group or "none")]
        # Beside `label`, Edge Impulse's `category` is the split.
        headed = [heading.lower() for heading in sheet.header if heading.lower() in LABEL_HEADINGS]
        reserved += ["label"] if "label" in headed else headed
        for index, heading in enumerate(sheet.header):
            if index != sheet.image_column and heading.lower() not in reserved:
                self._sort(index)
        self._drop_classes_called_train(config)

    @property
    def all(self) -> list[int]:
        return [*self.named, *self.flags, *self.folds]

    def parts(self) -> list[str] | None:
        """Of each row; None where the file does not say."""
        readings = [self._named_parts(column) for column in self.named]
        if self.flags:
            readings.append(self._flagged_parts())
        if any(reading != readings[0] for reading in readings):
            headings = " and ".join(self.sheet.header[column] for column in (*self.named, *self.flags))
            raise InputError(f"{self.sheet.path}: the columns {headings} give different splits; keep one")
        return readings[0] if readings else None

    def row_folds(self) -> list[str] | None:
        """Of each row, and "" for a row in none."""
        if len(self.folds) > 1:
            headings = " and ".join(self.sheet.header[column] for column in self.folds)
            raise InputError(f"{self.sheet.path}: the columns {headings} all give folds; keep one")
        if not self.folds:
            return None
        cells = [cell.removesuffix(".0") for cell in self.sheet.column(self.folds[0])]
        return ["" if cell.lower() in (*NO_LABEL, "-1") else cell for cell in cells]

    def _sort(self, column: int) -> None:
        heading = spoken(self.sheet.header[column])
        values = set(self.sheet.column(column)) - {""}
        if not values:
            return
        parts = parts_named(values)
        are_names = all(value in parts or says_to_predict(value) for value in values) and len(values) < 10
        is_numbered = heading in SPLIT_HEADINGS and all(map(str.isdigit, values))
        is_headed = is_numbered or ONLY_SPLITS_HEADING.fullmatch(heading)
        flag = FLAG_HEADING.fullmatch(heading)
        if (are_names and ("train" in parts.values() or heading in LABEL_HEADINGS)) or (
            parts and (is_headed or heading in SPLIT_HEADINGS)
        ):
            self.named.append(column)
        elif FOLD_HEADING.fullmatch(heading) or (is_headed and len(values) > 2):
            self.folds.append(column)
        elif flag and part_meanings(flag[2]) and are_marks(self.sheet, column):
            self.flags[column] = part_meanings(flag[2])[0]
        elif is_headed:
            self.named.append(column)  # so its values are refused, and not ignored

    def _drop_classes_called_train(self, config: Config) -> None:
        """Among columns of marks such as bus and car, a bare `train` is one more."""
        sheet = self.sheet
        bare = [column for column in self.flags if spoken(sheet.header[column]) == "train"]
        if len(self.flags) > 1 or not bare or config.data.columns:
            return
        if any(heading.lower() in LABEL_HEADINGS for heading in sheet.header):
            return
        if any(are_marks(sheet, column) for column in range(len(sheet.header)) if column not in bare):
            self.flags = {}

    def _named_parts(self, column: int) -> list[str]:
        cells = self.sheet.column(column)
        parts = parts_named(cells)
        for row, cell in zip(self.sheet.rows, cells, strict=True):
            if cell not in parts:
                if not says_to_predict(cell):
                    raise self.sheet.error(row, column, f"'{cell}' should be train, validation or test")
                parts[cell] = UNLABELLED
        return [parts[cell] for cell in cells]

    def _flagged_parts(self) -> list[str]:
        unflagged = next((part for part in ("train", "test", "validation") if part not in self.flags.values()), None)
        parts = []
        marks = {column: marks_of(self.sheet, column) for column in self.flags}
        for index, row in enumerate(self.sheet.rows):
            marked = [part for column, part in self.flags.items() if marks[column][index]]
            part = marked[0] if marked else unflagged
            if part is None or len(set(marked)) > 1:
                raise self.sheet.error(row, next(iter(self.flags)), "the row should be marked for exactly one split")
            parts.append(part)
        return parts
