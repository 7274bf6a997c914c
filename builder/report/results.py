"""Scores and finished runs, as data and as text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from builder.report.text import labelled, table
from builder.support.files import bytes_text
from builder.support.findings import some

if TYPE_CHECKING:  # comparing configs should not wait for NumPy
    from builder.runs.folder import RunFolder
    from builder.runs.record import Export
    from builder.tasks.scores import Scores

MOST_CLASSES_IN_MATRIX = 20
MOST_CONFUSIONS = 15
OF_ONE_CLASS = ("precision", "recall")
TITLES = {"top5_accuracy": "top-5 accuracy", "f1": "F1", "auc": "AUC", "mae": "MAE", "rmse": "RMSE", "r2": "R²"}
RULE_FIGURES = {
    "accepted": "answers for {:.1%}",
    "accuracy": "is right on {:.1%} of those",
    "recall": "finds {:.1%} of {sought}",
    "false_alarms": "wrongly reports {:.1%} of the rest",
    "familiar": "takes {:.1%} as familiar",
}


def score_title(name: str) -> str:
    return TITLES.get(name, name.replace("_", " "))


def score_text(name: str, value: float) -> str:
    if name in ("images", "withheld"):
        return f"{value:,.0f}"
    return f"{value:.4g}" if name in ("mae", "rmse", "r2", "auc") else f"{value:.2%}"


def interval_text(name: str, scores: Scores) -> str:
    interval = scores.interval(name)
    return " to ".join(score_text(name, end) for end in interval) if interval else ""


def overall_lines(scores: Scores, with_intervals: bool = True) -> dict[str, str]:
    """Precision and recall are always of one class, so they stand only beside its name."""
    lines = {}
    for name, value in scores.overall.items():
        if name not in OF_ONE_CLASS:
            interval = interval_text(name, scores) if with_intervals else ""
            lines[score_title(name)] = score_text(name, value) + (f" (95% interval {interval})" if interval else "")
    return lines


def scores_line(scores: Scores, with_intervals: bool = True) -> str:
    parts = [", ".join(f"{title} {text}" for title, text in overall_lines(scores, with_intervals).items())]
    if scores.positive is not None:
        for class_name, row in scores.per_class.items():
            if row["images"]:
                figures = ", ".join(f"{name} {score_text(name, row[name])}" for name in OF_ONE_CLASS)
                parts.append(f"{class_name}: {figures}")
    return "; ".join(parts)


def class_table(scores: Scores) -> tuple[list[str], list[list[str]]]:
    """Headings, and a row for each class, tag or value. Of many classes, those without images have none."""
    columns = list(dict.fromkeys(key for row in scores.per_class.values() for key in row))
    rows = [
        [name, *(score_text(key, row[key]) if key in row else "" for key in columns)]
        for name, row in scores.per_class.items()
        if row.get("images", 1) or len(scores.per_class) <= MOST_CLASSES_IN_MATRIX
    ]
    return ["", *map(score_title, columns)], rows


def headline(scores: Scores) -> dict[str, str]:
    """The overall scores, and beside them what a rule did."""
    lines = overall_lines(scores)
    if scores.decision:
        lines["decision"] = rule_line(scores.decision, scores.sought)
    if scores.plain:
        lines["without the rule"] = scores_line(scores.plain, with_intervals=False)
    return lines | {f"finding {number}": finding.message for number, finding in enumerate(scores.findings, start=1)}


def scores_text(scores: Scores, width: int | None = None) -> str:
    parts = [labelled(headline(scores))]
    if scores.per_class:
        parts.append(table(*class_table(scores), width=width))
    if scores.confusion:
        parts.append(_confusion_text(list(scores.per_class), scores.confusion, width))
    return "\n\n".join(parts)


def _confusion_text(classes: list[str], confusion: list[list[int]], width: int | None) -> str:
    if len(classes) <= MOST_CLASSES_IN_MATRIX:
        # Long names would not fit above the columns, so those are numbered.
        is_short = max(map(len, classes)) <= 5
        headings = classes if is_short else [f"#{number}" for number in range(1, len(classes) + 1)]
        rows = [
            [name if is_short else f"{heading} {name}", *(f"{count:,}" for count in row)]
            for name, heading, row in zip(classes, headings, confusion, strict=True)
        ]
        return table(["true \\ predicted", *headings], rows, width=width)
    mistakes = [(count, i, j) for i, row in enumerate(confusion) for j, count in enumerate(row) if i != j and count]
    rows = [[classes[i], classes[j], f"{count:,}"] for count, i, j in sorted(mistakes, reverse=True)[:MOST_CONFUSIONS]]
    return table(["true", "most often taken for", "images"], rows, left=2, width=width)


def export_line(export: Export) -> str:
    agreement = "" if export.agreement is None else f", {export.agreement:.1%} of labels agree"
    if export.points_lost is not None:
        agreement += f", score {-export.points_lost:+z.2f} points"
    if export.resized:
        agreement += f"; from the files, {score_title(export.resized_score)} " + " and ".join(
            f"{score_text(export.resized_score, value)} {way}" for way, value in export.resized.items()
        )
    if export.float_operations:
        agreement += f"; {', '.join(export.float_operations)} stayed in float32"
    return (
        f"on {export.images:,} images: largest difference {export.max_difference:.1e}{agreement}; "
        f"{bytes_text(export.bytes)}, {export.latency_ms:.2f} ms for one image"
    )


def rule_line(figures: dict[str, float], sought: Sequence[str]) -> str:
    parts = [RULE_FIGURES[name].format(value, sought=some(sought)) for name, value in figures.items()]
    return f"on test images, it {', '.join(parts)}"


def run_data(run: RunFolder) -> dict[str, Any]:
    record = run.record
    scores = {"validation": record.validation, "test": record.test, "test_augmented": record.test_augmented}
    return (
        {
            "run": str(run.folder),
            "report": str(run.report_file),
            "saved_model": run.saved_model and str(run.saved_model),
        }
        | record.model_dump(mode="json")
        | {name: found and found.flat() for name, found in scores.items()}
    )


def run_text(run: RunFolder) -> str:
    return labelled(run_lines(run))


def run_lines(run: RunFolder) -> dict[str, str]:
    record = run.record
    if not (record.validation and record.test):
        return {"Run": str(run.folder), "Status": record.status}
    lines = {
        "Trained": f"in {record.train_seconds:.1f} s; kept the weights of epoch {record.best_epoch}",
        "Validation": scores_line(record.validation, with_intervals=False),
        "Test": scores_line(record.test),
    }
    if record.test.plain:
        lines["Without the rule"] = scores_line(record.test.plain, with_intervals=False)
    elif run.has_only_plain_scores:
        lines["Test"] += "; all without the rule"
    if record.test_augmented:
        lines["Test, augmented"] = scores_line(record.test_augmented)
    if record.test.calibration_error is not None:
        lines["Calibration"] = f"on test images, probabilities are off by {record.test.calibration_error:.1%}"
    if record.conditions:
        name, values = record.conditions.score, record.conditions.values
        scored = ", ".join(f"{condition} {score_text(name, value)}" for condition, value in values.items())
        lines["Conditions"] = f"on {record.conditions.images:,} test images: {scored}"
    if record.rule_on_test:
        lines["Decision"] = rule_line(record.rule_on_test, record.rule.sought)
    worth_repeating = [found for found in record.findings if found.kind not in ("reading", "parent")]
    for number, finding in enumerate(worth_repeating, start=1):
        lines[f"Finding {number}"] = finding.message
    lines["Run"] = str(run.folder)
    if run.report_file.exists():
        lines["Report"] = str(run.report_file)
    if run.saved_model:
        lines |= {"SavedModel": str(run.saved_model), "Verified": export_line(record.exports["savedmodel"])}
    for finding in record.findings:
        if finding.kind == "parent":
            lines["Parent"] = finding.message
    return lines
