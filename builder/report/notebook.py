"""What the front door hands out, as tables and pictures for a notebook's cell."""

import html
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from builder.errors import InputError
from builder.plan import Plan
from builder.report import predictions, results, summary
from builder.report.comparison import Comparison
from builder.report.figures import embedded_figure
from builder.report.figures.architecture import architecture_figure
from builder.report.figures.charts import confusion_figure, costs_figure, curves_figure, history_figure
from builder.report.found import Found
from builder.report.source import Reading
from builder.report.tables import comparison_tables
from builder.report.text import printable
from builder.runs.folder import RunFolder
from builder.tasks.scores import Scores

MOST_ROWS = 200
OPEN_TABLES = ("Architecture", "Exports")  # of a comparison, beside its results; the others are folded


def html_of(subject: Any) -> str:
    match subject:
        case Plan():
            parts = _plan(subject)
        case RunFolder():
            parts = _run(subject)
        case Scores():
            parts = _scores(subject)
        case Comparison():
            parts = _comparison(subject)
        case Reading():
            findings = [paragraph(str(finding)) for finding in subject.dataset.findings]
            parts = [_labelled(subject.lines()), _table(*subject.class_table()), *findings]
        case Found():
            parts = [picture(subject.figure(), "The images"), _table(subject.columns, subject.cells(), left=2)]
        case list():
            parts = _predictions(subject)
        case _:  # the outcome of a sweep or a search
            parts = [paragraph(repr(subject)), *(_comparison(subject.comparison) if subject.comparison else ())]
    return f"<div>{''.join(parts)}</div>"


def escaped(text: str) -> str:
    """Notebooks also read $...$ as mathematics, unless an element stands between the signs."""
    return html.escape(printable(text)).replace("$", "<span>$</span>")


def paragraph(text: str, tag: str = "p") -> str:
    return f"<{tag}>{escaped(text)}</{tag}>"


def picture(figure: Figure, description: str) -> str:
    style = "display: block; max-width: 100%; margin: 1em 0"
    return f'<img src="{embedded_figure(figure)}" alt="{description}" style="{style}">'


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]], left: int = 1) -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        sides = ["left"] * left + ["right"] * len(cells)
        return "".join(
            f'<{tag} style="text-align: {side}; white-space: pre-wrap">{escaped(cell)}</{tag}>'
            for cell, side in zip(cells, sides, strict=False)
        )

    head = f"<thead><tr>{line(headings, 'th')}</tr></thead>" if headings else ""
    body = "".join(f"<tr>{line(row, 'td')}</tr>" for row in rows[:MOST_ROWS])
    rest = paragraph(f"and {len(rows) - MOST_ROWS:,} more rows") if len(rows) > MOST_ROWS else ""
    return f"<table>{head}<tbody>{body}</tbody></table>{rest}"


def _labelled(lines: dict[str, str]) -> str:
    return _table((), list(lines.items()), left=2)


def _plan(plan: Plan) -> list[str]:
    try:
        parts = [picture(architecture_figure(plan), "The layers, as volumes")]  # its title is the name
    except InputError as too_large:
        parts = [paragraph(plan.config.name, "h4"), paragraph(str(too_large))]
    if description := plan.config.description.strip():
        parts.append(paragraph(description))
    parts += [_table(summary.HEADINGS, summary.layer_rows(plan), left=2), _labelled(summary.totals(plan))]
    return parts + [paragraph(line) for problem in plan.wrong_expectations for line in problem.splitlines()]


def _run(run: RunFolder) -> list[str]:
    parts = [paragraph(run.config.name, "h4"), _labelled(results.run_lines(run))]
    if run.record.status == "trained":
        history = run.history()
        figure = history_figure(history, len(history), run.record.best_epoch)
        parts.append(picture(figure, "Loss and score by epoch"))
    return parts


def _scores(scores: Scores) -> list[str]:
    parts = [_labelled(results.headline(scores))]
    if scores.per_class:
        parts.append(_table(*results.class_table(scores)))
    if scores.confusion:
        figure = confusion_figure("", list(scores.per_class), np.array(scores.confusion))
        parts.append(picture(figure, "Confusion matrix"))
    return parts


def _comparison(comparison: Comparison) -> list[str]:
    parts = [paragraph(note) for note in comparison.notes]
    for position, grid in enumerate(comparison_tables(comparison)):
        rows = [[cell.text for cell in row] for row in grid.rows]
        content = _table(grid.headings, rows, grid.left) + "".join(map(paragraph, grid.remarks))
        if position < len(comparison.contests) or grid.title in OPEN_TABLES:
            parts.append(paragraph(grid.title, "h4") + content)
        else:
            parts.append(f"<details>{paragraph(grid.title, 'summary')}{content}</details>")
    for contest in comparison.contests:
        parts.append(picture(curves_figure(contest), "Loss and validation score by epoch"))
        if len(contest.entries) > 1:
            parts.append(picture(costs_figure(contest), "Validation score against cost"))
    return parts


def _predictions(found: list[predictions.Result]) -> list[str]:
    if not found:
        return [paragraph("No images")]
    top = min(len(result.get("top", ())) for result in found)
    style = ".6g" if "values" in found[0] else ".1%"
    rows = []
    for number, result in enumerate(found):
        _, *cells = predictions.cells(result, top)
        texts = [value if isinstance(value, str) else format(value, style) for _, value in cells]
        rows.append([result.get("path", str(number)), *texts])
    return [_table(["image", *(name for name, _ in cells)], rows, left=2)]
