"""A comparison's tables, and their forms as terminal text, Markdown and CSV."""

import csv
import io
import json
import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from builder.plan.graph import field_text, shape_text
from builder.plan.outline import stages
from builder.plan.reach import UNCOUNTED
from builder.report.comparison import Comparison, Contest, Entry, Spread
from builder.report.results import rule_line, score_text, score_title
from builder.report.text import printable, spreadsheet_text, table
from builder.support.files import bytes_text

FIGURES = {
    "params": "Parameters", "macs": "MACs", "receptive_field": "Field", "depth": "Depth",
    "weight_bytes": "Weights", "activation_bytes": "Activations",
}  # fmt: skip


class Cell(NamedTuple):
    text: str
    order: float | str | None = None  # what to sort by; None where sorting would mislead


class Grid(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[Cell]]
    left: int = 1
    remarks: tuple[str, ...] = ()


def comparison_tables(comparison: Comparison) -> Iterator[Grid]:
    entries = comparison.entries
    yield from map(_results, comparison.contests)
    rows = [[_name(entry), *(_figure(key, value) for key, value in entry.figures.items())] for entry in entries]
    yield Grid("Architecture", ["Model", *FIGURES.values()], rows)
    if len(entries) > 1:
        first = entries[0].figures
        rows = [
            [_name(entry), *(_change(key, entry.figures[key], first[key]) for key in first)] for entry in entries[1:]
        ]
        yield Grid(f"Against {entries[0].name}", ["Model", *FIGURES.values()], rows)
    if comparison.differences:
        yield _settings(comparison)
    if any(entry.exports for entry in entries):
        yield exports_table(comparison)
    yield from filter(None, map(_trust, comparison.contests))
    yield _stages(entries)


def _name(entry: Entry) -> Cell:
    return Cell(entry.name, entry.name)


def _figure(key: str, value: int) -> Cell:
    if key == "receptive_field" and value >= UNCOUNTED:
        return Cell(field_text(value), value)
    return Cell(bytes_text(value) if key.endswith("bytes") else f"{value:,}", value)


def _change(key: str, value: int, first: int) -> Cell:
    if key == "receptive_field" and max(value, first) >= UNCOUNTED:
        return Cell("not counted", value)
    if value == first or key in ("receptive_field", "depth") or not first:
        return Cell(f"{value - first:+,}" if value != first else "same", value)
    if value >= 2 * first:
        return Cell(f"{value / first:,.1f}×", value)
    word = "more" if value > first else "less" if key.endswith("bytes") else "fewer"
    return Cell(f"{abs(value / first - 1):.1%} {word}", value)


def _score(name: str, spread: Spread | None) -> Cell:
    if spread is None:
        return Cell("", 0)
    deviation = "" if spread.deviation is None else f" ± {score_text(name, spread.deviation).rstrip('%')}"
    return Cell(score_text(name, spread.mean) + deviation, spread.mean)


def _interval(entry: Entry) -> Cell:
    """Of the test score."""
    interval = entry.test_interval
    return Cell(" to ".join(score_text(entry.score_name, end) for end in interval) if interval else "")


def _results(contest: Contest) -> Grid:
    entries, name = contest.entries, contest.entries[0].score_name
    splits = {"validation": "Validation", "test": "Test"}
    if any(entry.score("test_augmented") for entry in entries):
        splits["test_augmented"] = "Test, augmented"
    machines = _Machines([entry.hardware for entry in entries])
    rows = [
        [
            Cell(f"{rank}. {entry.name}" if len(entries) > 1 else entry.name, rank),
            Cell(str(len(entry.runs)), len(entry.runs)),
            *(_score(name, entry.score(split)) for split in splits),
            _interval(entry),
            machines.cell(entry.seconds, "{:,.1f} s", entry.hardware),
            _figure("params", entry.plan.params),
        ]
        for rank, entry in enumerate(entries, start=1)
    ]
    headings = ["Model", "Seeds", *splits.values(), "95% interval", "Training", "Parameters"]
    remarks = [test.sentence for test in contest.tests]
    if len(remarks) > 1:
        headings.append("Gap to 1st")
        verdicts = [Cell(test.verdict, test.p_value) for test in contest.tests]
        rows = [[*row, verdict] for row, verdict in zip(rows, [Cell("", 1), *verdicts], strict=True)]
        remarks = [
            "The last column says how each model did against the first on the test images, by a paired test at the "
            f"5% level that is corrected for {len(remarks)} comparisons. With one seed, another might change the "
            "verdict. The JSON has each p."
        ]
    if len(entries) > 1:
        remarks.insert(0, f"Ranked by validation {score_title(name)}.")
    if any(len(entry.runs) > 1 for entry in entries):
        remarks.append("± is the standard deviation over seeds.")
    for entry in entries:
        record = entry.runs[0].record
        if record.rule_on_test:
            remarks.append(f"The decision rule of {entry.name}: {rule_line(record.rule_on_test, record.rule.sought)}.")
    title = score_title(name)
    return Grid(f"{title[0].upper()}{title[1:]} on {contest.title}", headings, rows, 1, (*remarks, *machines.key))


def _trust(contest: Contest) -> Grid | None:
    """Of each entry's first seed."""
    records = {entry.name: entry.runs[0].record for entry in contest.entries}
    conditions = {name: record.conditions for name, record in records.items() if record.conditions}
    if not conditions:
        return None
    columns = list(dict.fromkeys(column for found in conditions.values() for column in found.values))
    rows = []
    for name, found in conditions.items():
        record = records[name]
        error = record.test.calibration_error if record.test else None
        scores = [found.values.get(column) for column in columns]
        cells = [Cell("") if value is None else Cell(score_text(found.score, value), value) for value in scores]
        calibration = Cell("") if error is None else Cell(f"{error:.1%}", error)
        rows.append([Cell(name, name), _figure("images", found.images), *cells, calibration])
    headings = ["Model", "Images", *(column.capitalize() for column in columns), "Calibration error"]
    return Grid(f"Test {score_title(found.score)} under worse conditions", headings, rows)


class _Machines:
    """Marks times with the hardware that they come from, where that is not all the same."""

    def __init__(self, names: list[str | None]) -> None:
        self.names = list(dict.fromkeys(filter(None, names)))

    def cell(self, value: float | None, form: str, machine: str | None) -> Cell:
        if value is None or machine is None:
            return Cell("mixed hardware")
        if len(self.names) == 1:
            return Cell(form.format(value), value)
        return Cell(f"{form.format(value)} [{self.names.index(machine) + 1}]")

    @property
    def key(self) -> list[str]:
        if len(self.names) == 1:
            return [f"Timed on {self.names[0]}."]
        return [f"[{number}] {name}" for number, name in enumerate(self.names, start=1)]


def _settings(comparison: Comparison) -> Grid:
    def text(key: str, value: Any) -> str:
        if key in ("data.source", "train.start_from", "train.teacher") and value:
            return "/".join(re.split(r"[/\\]", value)[-2:])
        return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    names = [entry.name for entry in comparison.entries if entry.runs]
    rows = [
        [Cell(key), *(Cell(text(key, value)) for value in values)] for key, values in comparison.differences.items()
    ]
    if len(names) <= len(rows):
        return Grid("Settings that differ", ["Setting", *names], rows)
    columns = zip(map(Cell, names), *(row[1:] for row in rows), strict=True)
    return Grid("Settings that differ", ["Model", *comparison.differences], [list(row) for row in columns])


def exports_table(comparison: Comparison) -> Grid:
    entries = comparison.entries
    is_timed = any(entry.latencies for entry in entries)
    rows = []
    for entry in entries:
        for format, export in entry.exports.items():
            row = [_name(entry), Cell(format, format), _figure("bytes", export["bytes"])]
            if is_timed:
                row.append(Cell(str(entry.latencies[format]), export["latency_ms"]))
            rows.append(row)
    if not is_timed:
        return Grid("Exports", ["Model", "Format", "Size"], rows, 2)
    remark = f"Timed just now on {comparison.timed_on}, taking turns. Eight calls in ten lie within the brackets."
    return Grid("Exports", ["Model", "Format", "Size", "One image"], rows, 2, (remark,))


def _stages(entries: list[Entry]) -> Grid:
    distinct = {entry.name: stages(entry.plan) for entry in entries}
    firsts = {tuple(outline): name for name, outline in reversed(distinct.items())}
    named = [(stage, name) for name, outline in distinct.items() if firsts[tuple(outline)] == name for stage in outline]
    rows, previous = [], None
    for stage, name in sorted(named, key=lambda pair: (pair[0].name == "head", len(pair[0].name), pair[0].name)):
        label, previous = "" if stage.name == previous else stage.name, stage.name
        texts = label, name, stage.layers, shape_text(stage.output), f"{stage.params:,}", f"{stage.macs:,}"
        rows.append([Cell(text) for text in texts])
    remarks = ("Models with the same stages as an earlier one are not repeated.",) * (len(firsts) < len(entries))
    return Grid("Stage by stage", ["Stage", "Model", "Layers", "Output", "Parameters", "MACs"], rows, 3, remarks)


def comparison_text(comparison: Comparison, width: int) -> str:
    return _text(comparison_tables(comparison), comparison.notes, width)


def latency_text(comparison: Comparison, width: int) -> str:
    """Of one model."""
    (entry,) = comparison.entries
    tables = [exports_table(comparison)]
    if times := entry.milliseconds_by_layer:
        layers = [
            (node.name, node.account.macs) for node in entry.plan.layers if node.name in times or node.account.macs
        ]
        total_time, total_macs = sum(times.values()), max(entry.plan.macs, 1)
        rows = []
        for name, macs in [*layers, ("", 0)]:
            time = times.get(name, 0)
            texts = (
                name or "the rest",
                f"{macs:,}",
                f"{macs / total_macs:.1%}",
                f"{time:.3f}",
                f"{time / total_time:.1%}",
            )
            rows.append([Cell(text) for text in texts])
        remark = "A convolution includes the norm and the activation that are fused with it. Profiling adds a little."
        tables.append(Grid("By layer, in ONNX Runtime", ["Layer", "MACs", "Share", "ms", "Share"], rows, 1, (remark,)))
    return _text(tables, [] if times else ["The time by layer needs the onnx format."], width)


def results_text(comparison: Comparison, width: int) -> str:
    """The ranking alone."""
    return _text(map(_results, comparison.contests), comparison.notes, width)


def _text(tables: Iterable[Grid], notes: list[str], width: int) -> str:
    def wrapped(lines: Iterable[str]) -> str:
        return "\n".join(textwrap.fill(printable(line), width) for line in lines)

    parts = []
    for found in tables:
        rows = [[cell.text for cell in row] for row in found.rows]
        body = table(found.headings, rows, left=found.left, width=width, keys=min(found.left, 2))
        parts += [f"{wrapped([found.title])}\n{body}", wrapped(found.remarks)]
    return "\n\n".join(filter(None, [*parts, wrapped(notes)]))


def comparison_markdown(comparison: Comparison) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", printable(text))

    parts = []
    for found in comparison_tables(comparison):
        rule = [":--" if index < found.left else "--:" for index in range(len(found.headings))]
        lines = [map(escaped, found.headings), rule, *([escaped(cell.text) for cell in row] for row in found.rows)]
        parts += [f"### {escaped(found.title)}", "\n".join(f"| {' | '.join(line)} |" for line in lines)]
        parts += map(escaped, found.remarks)
    return "\n\n".join([*parts, *map(escaped, comparison.notes)])


def comparison_csv(comparison: Comparison) -> str:
    """One row a model, with numbers unrounded."""

    def flat(value: Any, key: str) -> Iterator[tuple[str, Any]]:
        if isinstance(value, dict):
            for inner, item in value.items():
                yield from flat(item, f"{key}.{inner}".lstrip("."))
        elif key != "stages" and value is not None:
            text = " ".join(map(str, value)) if isinstance(value, list | tuple) else value
            yield key, spreadsheet_text(text) if isinstance(text, str) else text

    rows = [dict(flat(model, "")) for model in comparison.data()["models"]]
    out = io.StringIO()
    writer = csv.DictWriter(out, list(dict.fromkeys(key for row in rows for key in row)), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue().rstrip("\n")
