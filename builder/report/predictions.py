"""Predictions as a table, as CSV or as JSON, written out as they come."""

import csv
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TextIO

from builder.report.text import spreadsheet_text, table

Result = Mapping[str, Any]
ROWS_PER_TABLE = 1_000


def answer_first(prediction: Result) -> list[Result]:
    """The likeliest classes, behind the model's answer. A decision rule may answer with a less likely one."""
    ranked: list[Result] = prediction.get("top", [])
    if "label" not in prediction:
        return ranked
    others = [entry for entry in ranked if entry["label"] != prediction["label"]]
    return [prediction, *others][: len(ranked)]


def cells(prediction: Result, top: int) -> list[tuple[str, str | float]]:
    found: list[tuple[str, str | float]] = [("file", prediction.get("path", "")), *prediction.get("values", {}).items()]
    if "verdict" in prediction:
        found.insert(1, ("verdict", prediction["verdict"]))
    if "tags" in prediction:
        found.append(("tags", "; ".join(prediction["tags"])))
    for rank, entry in enumerate(answer_first(prediction)[:top], start=1):
        suffix = f" {rank}" if rank > 1 else ""
        found += [(f"label{suffix}", entry["label"]), (f"probability{suffix}", entry["probability"])]
    return found


def write_table(predictions: Iterator[Result], top: int, out: TextIO) -> None:
    while chunk := list(itertools.islice(predictions, ROWS_PER_TABLE)):
        style = ".6g" if "values" in chunk[0] else ".1%"
        rows = [cells(prediction, top) for prediction in chunk]
        texts = [[value if isinstance(value, str) else format(value, style) for _, value in row] for row in rows]
        headings = [name for name, _ in rows[0]]
        if any("warning" in prediction for prediction in chunk):
            headings.append("warning")
            texts = [[*row, prediction.get("warning", "")] for row, prediction in zip(texts, chunk, strict=True)]
        left = next((column for column, (_, value) in enumerate(rows[0]) if not isinstance(value, str)), len(rows[0]))
        print(table(headings, texts, left=left), file=out, flush=True)


def write_csv(predictions: Iterable[Result], top: int, out: TextIO) -> None:
    writer = csv.writer(out, lineterminator="\n")
    for index, prediction in enumerate(predictions):
        row = cells(prediction, top)
        if not index:
            writer.writerow(spreadsheet_text(name) for name, _ in row)
        writer.writerow(spreadsheet_text(value) if isinstance(value, str) else f"{value:.7g}" for _, value in row)


def write_json(predictions: Iterable[Result], out: TextIO) -> None:
    opening = "["
    for prediction in predictions:
        out.write(f"{opening}\n  {json.dumps(prediction)}")
        opening = ","
    out.write("[]\n" if opening == "[" else "\n]\n")
