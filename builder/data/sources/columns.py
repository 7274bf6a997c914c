"""Which columns of a label file hold the labels, and which the groups."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import PurePosixPath

from builder.data.sources.classes import cuts_numbers
from builder.data.sources.groups import asked_group
from builder.data.sources.listing import PICTURE_NAME, class_name
from builder.data.sources.names import GROUP_WORDS, words
from builder.data.sources.sheets import Sheet
from builder.errors import InputError, suggest
from builder.spec import Config

LABEL_HEADINGS = {"label", "labels", "class", "category", "target", "tags"}
OTHER_LABEL_HEADING = re.compile(
    r"(label|class|category) ?(name|id|index|idx)?s?|classes|categories|choices?|tag|ground truth|diagnosis|dx"
)
NUMBERING_HEADING = re.compile(r"|#|no\.?|index|row|(.*[ _])?id|unnamed: 0")
REMARK_HEADING = re.compile(
    r"(.* )?(remarks?|notes?|comments?|description|caption|url|path|file ?name|date|timestamp|uid|licen[cs]e)"
    r"|annotator|author|photographer|reviewer|(created|updated) (at|by)|lead time|agreement"
)
BOX_HEADING = re.compile(r"[xy] ?(min|max)|bbox.*")
SIZE_HEADING = re.compile(rf"(image |img )?(width|height)|{BOX_HEADING.pattern}|bytes|file size")
ID_WORD = "(id|uid|no|nr|num|number|name|code|key|file)"
MEASUREMENT = re.compile(r"[+−-]?\d*[.,]\d+([eE][+-]?\d+)?")
NO_LABEL = {"", "n/a", "#n/a", "na", "nan", "null", "?", "#ref!", "#value!", "#name?"}
MARKS = dict.fromkeys(("1", "1.0", "true", "yes", "y", "x"), 1) | dict.fromkeys(("0", "0.0", "false", "no", "n", ""), 0)
SIGNS = dict.fromkeys(("1", "+1", "1.0"), 1) | dict.fromkeys(("-1", "-1.0"), 0)


def spoken(heading: str) -> str:
    """The same for PatientID and patient_id."""
    return " ".join(words(heading))


def mark_values(sheet: Sheet, column: int) -> dict[str, int]:
    """Beside 0 or a gap, -1 means "unsure", which is no mark."""
    return SIGNS if all(row.cells[column] in SIGNS for row in sheet.rows) else MARKS


def are_marks(sheet: Sheet, column: int) -> bool:
    values = mark_values(sheet, column)
    return all(row.cells[column].lower() in values for row in sheet.rows)


def marks_of(sheet: Sheet, column: int) -> list[int]:
    values = mark_values(sheet, column)
    return [values[cell.lower()] for cell in sheet.column(column)]


def label_columns(sheet: Sheet, taken: list[int], config: Config) -> list[int]:
    """`taken` are the columns of splits and folds. The result is empty where no column can hold labels."""
    headings = [heading.lower() for heading in sheet.header]
    others = [index for index in range(len(headings)) if index not in (sheet.image_column, *taken)]
    if config.data.columns:
        for name in config.data.columns:
            if name.lower() not in headings:
                known = suggest(name, [sheet.header[index] for index in others])
                raise config.error("data.columns", f"{sheet.path} has no column '{name}'; {known}")
        columns = [headings.index(name.lower()) for name in config.data.columns]
    else:
        headed = [index for index in others if headings[index] in LABEL_HEADINGS]
        columns = _likely_labels(sheet, headed, others, config)
    names = [sheet.header[column] for column in columns]
    if len(set(names)) < len(names):
        raise InputError(f"{sheet.path}: two label columns have the same heading: {', '.join(names)}")
    return columns


def _likely_labels(sheet: Sheet, headed: list[int], others: list[int], config: Config) -> list[int]:
    kind = "numbers" if cuts_numbers(config) else config.task_kind.labels
    asked = (asked_group(config) or "").lower()
    others = [index for index in others if index != sheet.group_column] or others
    others = [index for index in others if not asked or sheet.header[index].lower() != asked]
    headings = [spoken(heading) for heading in sheet.header]
    if not headed and kind != "numbers":
        headed = [index for index in others if OTHER_LABEL_HEADING.fullmatch(headings[index])]
    columns = headed or [index for index in others if not _is_remark(sheet, index) and not _names_groups(sheet, index)]

    def prefer(test: Callable[[int], object]) -> None:
        columns[:] = list(filter(test, columns)) or columns

    prefer(lambda index: not NUMBERING_HEADING.fullmatch(sheet.header[index].lower()) or index in headed)
    if kind == "numbers":
        prefer(lambda index: any(re.match(r"[+−-]?[.,]?\d", cell) for cell in sheet.column(index)))
        return columns
    box = () if sheet.has_header else _box_columns(sheet)
    prefer(lambda index: not SIZE_HEADING.fullmatch(headings[index]) and index not in box)
    if kind == "class" and len(columns) > 1 and not all(are_marks(sheet, index) for index in columns):
        prefer(lambda index: _can_be_classes(sheet, index) if sheet.has_header else _can_be_labels(sheet, index))
        prefer(lambda index: list(map(class_name, sheet.column(index))) == folder_names(sheet))
        if _say_the_same(sheet, columns):  # a name beside its number
            prefer(lambda index: any(map(str.isalpha, "".join(sheet.column(index)))))
    return columns


def _box_columns(sheet: Sheet) -> Sequence[int]:
    """The last four, if they are a box's corners as in Tiny ImageNet: left, top, right and bottom."""
    columns = range(len(sheet.header))[-4:]
    if len(sheet.header) < 6 or not all(cell.isdecimal() for row in sheet.rows for cell in row.cells[-4:]):
        return ()
    corners = (map(int, row.cells[-4:]) for row in sheet.rows)
    return columns if all(left <= right and top <= bottom for left, top, right, bottom in corners) else ()


def _is_remark(sheet: Sheet, column: int) -> bool:
    is_picture = PICTURE_NAME.search(sheet.rows[0].cells[column])
    return bool(is_picture or REMARK_HEADING.fullmatch(spoken(sheet.header[column])))


def _can_be_classes(sheet: Sheet, column: int) -> bool:
    """Not where most cells are empty, all are alike, nearly all differ, or some are measurements."""
    cells = [cell for cell in sheet.column(column) if cell]
    values = set(cells)
    if are_marks(sheet, column) and cells:
        return True
    are_measured = any(MEASUREMENT.fullmatch(value) and not re.search("[.,]0+$", value) for value in values)
    return 2 * len(cells) > len(sheet.rows) and 1 < len(values) <= max(3, 0.9 * len(cells)) and not are_measured


def _can_be_labels(sheet: Sheet, column: int) -> bool:
    """With no heading to go by, only a constant and the rows' own numbers are ruled out."""
    cells = sheet.column(column)
    counts_up = all(map(str.isdecimal, cells)) and all(int(later) == int(cell) + 1 for cell, later in pairwise(cells))
    return len(set(cells)) > 1 and not counts_up


def _say_the_same(sheet: Sheet, columns: list[int]) -> bool:
    together = set(zip(*map(sheet.column, columns), strict=True))
    return all(len(set(sheet.column(column))) == len(together) for column in columns)


def folder_names(sheet: Sheet) -> list[str]:
    cells = sheet.column(sheet.image_column)
    return [class_name(PurePosixPath(cell.replace("\\", "/")).parent.name) for cell in cells]


def _group_rank(heading: str) -> int | None:
    for rank, word in enumerate(GROUP_WORDS):
        if re.fullmatch(rf"{word} ?{ID_WORD}?|id {word}", spoken(heading)):
            return rank
    return None


def _names_groups(sheet: Sheet, column: int) -> bool:
    """A bare `lesion` or `subject` may be the class, unless its values are codes."""
    heading = sheet.header[column]
    if spoken(heading) in ("lesion", "subject"):
        return not are_marks(sheet, column) and any(map(str.isdigit, "".join(sheet.column(column))))
    return _group_rank(heading) is not None and not (spoken(heading) in GROUP_WORDS and are_marks(sheet, column))


def group_columns(sheet: Sheet, labels: list[int], config: Config) -> list[int]:
    """The one that data.group names; or unasked, those of patients and the like, the widest first."""
    if config.data.group:
        asked = asked_group(config)
        return [index for index, heading in enumerate(sheet.header) if asked and heading.lower() == asked.lower()][:1]
    if sheet.group_column is not None and sheet.group_column not in labels:
        return [sheet.group_column]
    ranks = {}
    for index, heading in enumerate(sheet.header):
        rank = _group_rank(heading)
        if rank is None or index in (sheet.image_column, *labels):
            continue
        if _names_groups(sheet, index) or not (are_marks(sheet, index) or _say_the_same(sheet, [index, *labels])):
            ranks[index] = rank
    return sorted(ranks, key=ranks.__getitem__)
