"""Learning curves, score against cost, and confusion matrices."""

from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from builder.report.comparison import Contest, Entry
from builder.report.figures import INK, MUTED, label, styled
from builder.report.results import score_title
from builder.tasks.scores import merit

WIDTH, PANEL_HEIGHT, LEGEND_ROW, LEGEND_COLUMNS = 11, 3.3, 0.22, 4
MARKERS, DASHES = "os^Dv", ("-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)))
MOST_CLASSES_WITH_COUNTS, MOST_CLASSES_WITH_NAMES = 15, 120


def _look(index: int, **changes: Any) -> dict[str, Any]:
    kind = index // 10 % len(MARKERS)
    return {
        "color": matplotlib.colormaps["tab10"](index % 10),
        "marker": MARKERS[kind],
        "linestyle": DASHES[kind],
        **changes,
    }


def _panels(entries: Sequence[Entry], count: int) -> tuple[Figure, list[Axes]]:
    rows = -(-len(entries) // LEGEND_COLUMNS)
    figure = Figure((WIDTH, PANEL_HEIGHT + LEGEND_ROW * rows), layout="constrained")
    handles = [Line2D([], [], markersize=5, **_look(index)) for index in range(len(entries))]
    names = [label(entry.name) for entry in entries]
    figure.legend(handles, names, loc="outside lower center", ncols=min(LEGEND_COLUMNS, len(entries)), handlelength=3)
    panels = list(figure.subplots(1, count))
    for panel in panels:
        panel.grid()
    return figure, panels


def _score_axis(panel: Axes, name: str) -> None:
    panel.set_ylabel(f"validation {score_title(name)}")
    if name not in ("rmse", "r2"):
        panel.yaxis.set_major_formatter(PercentFormatter(1))


@styled
def curves_figure(contest: Contest) -> Figure:
    figure, panels = _panels(contest.entries, 3)
    histories = [[run.history() for run in entry.runs] for entry in contest.entries]
    name = contest.entries[0].score_name
    if not all(f"validation_{name}" in history[0] for seeds in histories for history in seeds):
        name = "accuracy" if name == "balanced_accuracy" else "rmse"  # which every such run keeps
    for index, seeds in enumerate(histories):
        for history in seeds:
            look = _look(index, linewidth=1.3, markersize=3 if len(history) <= 12 else 0)
            for panel, key in zip(panels, ("loss", "validation_loss", f"validation_{name}"), strict=True):
                panel.plot([row["epoch"] for row in history], [row[key] for row in history], **look)
            if len(histories) == 1 and f"train_{name}" in history[0]:
                trained = [row[f"train_{name}"] for row in history]
                panels[2].plot([row["epoch"] for row in history], trained, ":", color=MUTED)
                panels[2].set_title("dotted: on training images", loc="right", color=MUTED, size=8)
    for panel in panels:
        panel.set_xlabel("epoch")
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    panels[0].set_ylabel("training loss")
    panels[1].set_ylabel("validation loss")
    _score_axis(panels[2], name)
    return figure


@styled
def history_figure(history: Sequence[dict[str, float]], epochs: int, best_epoch: int | None = None) -> Figure:
    """One training's loss and score, on training and on validation images, so that overfitting shows."""
    figure = Figure((8, 2.6), layout="constrained")
    name = next(key for key in history[-1] if key.startswith("validation_") and key != "validation_loss")
    name = name.removeprefix("validation_")
    curves = [("loss", "validation_loss"), (f"train_{name}", f"validation_{name}")]
    panels = figure.subplots(1, 2)
    for panel, keys in zip(panels, curves, strict=True):
        for index, (key, part) in enumerate(zip(keys, ("training", "validation"), strict=True)):
            rows = [row for row in history if key in row]
            look = _look(index, markersize=3 if epochs <= 30 else 0)
            panel.plot([row["epoch"] for row in rows], [row[key] for row in rows], label=part, **look)
        if best_epoch:
            panel.axvline(best_epoch, color=MUTED, linestyle=":", linewidth=1, label="epoch kept")
        panel.set(xlabel="epoch", xlim=(0.5, epochs + 0.5))
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        panel.grid()
    panels[0].set_ylabel("loss")
    panels[0].legend()
    _score_axis(panels[1], name)
    panels[1].set_ylabel(score_title(name))
    return figure


def pareto_front(points: Sequence[tuple[float, float]]) -> list[int]:
    """Of (cost, merit) points, those that no other beats at the same cost or less, cheapest first."""
    front: list[int] = []
    for index in sorted(range(len(points)), key=lambda index: (points[index][0], -points[index][1])):
        if not front or points[index][1] > points[front[-1]][1]:
            front.append(index)
    return front


@styled
def costs_figure(contest: Contest) -> Figure:
    entries = contest.entries
    costs: dict[str, list[Any]] = {
        "parameters": [e.plan.params for e in entries],
        "MACs": [e.plan.macs for e in entries],
    }
    if entries[0].hardware and len({entry.hardware for entry in entries}) == 1:
        costs["training seconds"] = [entry.seconds for entry in entries]
    figure, panels = _panels(entries, len(costs))
    scores = [score for entry in entries if (score := entry.score("validation"))]
    for panel, (title, values) in zip(panels, costs.items(), strict=True):
        front = pareto_front([(value, entry.merit) for value, entry in zip(values, entries, strict=True)])
        panel.step([values[i] for i in front], [scores[i].mean for i in front], where="post", color=MUTED, lw=0.9)
        panel.scatter([values[i] for i in front], [scores[i].mean for i in front], 150, "none", edgecolors=INK, lw=0.7)
        for index, (value, score) in enumerate(zip(values, scores, strict=True)):
            panel.errorbar(value, score.mean, score.deviation, capsize=2, **_look(index, linestyle="none"))
        if max(values) > 8 * min(values) > 0:
            panel.set_xscale("log")
            panel.xaxis.set_major_locator(LogLocator(subs=(1, 3) if max(values) < 300 * min(values) else (1,)))
            panel.xaxis.set_minor_formatter(NullFormatter())
        else:
            panel.xaxis.set_major_locator(MaxNLocator(4))
        panel.xaxis.set_major_formatter("{x:g}" if title.endswith("seconds") else EngFormatter(sep=""))
        panel.margins(0.12)
        panel.set_xlabel(title)
        _score_axis(panel, entries[0].score_name)
    return figure


@styled
def confusion_figure(title: str, classes: Sequence[str], confusion: np.ndarray) -> Figure:
    count = len(classes)
    side = float(np.clip(3.6 + 0.09 * count, 4, 12.5)) + 0.04 * min(20, max(map(len, classes)))
    figure = Figure((side, side), layout="constrained")
    axes = figure.subplots()
    shares = confusion / confusion.sum(1, keepdims=True).clip(1)
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1)  # the root lets rare mistakes show
    axes.set(title=label(title), xlabel="predicted", ylabel="true")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelsize=8 if count <= 40 else 6, labelcolor=INK)
    if count <= MOST_CLASSES_WITH_NAMES:
        names = [label(name, 20) for name in classes]
        axes.set_xticks(range(count), names, rotation=90 if max(map(len, names)) > 2 else 0)
        axes.set_yticks(range(count), names)
    if count <= MOST_CLASSES_WITH_COUNTS:
        for row, column in np.argwhere(confusion):
            ink = "white" if shares[row, column] > 0.3 else INK
            axes.text(column, row, f"{confusion[row, column]:,}", size=6.5, color=ink, ha="center", va="center")
    return figure


@styled
def search_figure(
    costs: dict[str, list[float]], scores: list[float], score_name: str, limits: dict[str, float], winner: int
) -> Figure:
    """A panel for each cost, with the Pareto front joined and the budget as a dashed line."""
    figure = Figure((WIDTH, PANEL_HEIGHT), layout="constrained")
    panels = figure.subplots(1, len(costs), sharey=True)
    merits = [merit(score_name, score) for score in scores]
    for panel, (title, values) in zip(panels, costs.items(), strict=True):
        front = pareto_front(list(zip(values, merits, strict=True)))
        panel.step([values[i] for i in front], [scores[i] for i in front], where="post", color=MUTED, lw=0.9)
        panel.scatter(values, scores, 22, zorder=3)
        panel.scatter(values[winner], scores[winner], 170, "#ee9b52", marker="*", edgecolors=INK, lw=0.5, zorder=4)
        if title in limits:
            panel.axvline(limits[title], color=INK, linestyle="--", linewidth=0.8)
        panel.xaxis.set_major_locator(MaxNLocator(4))
        panel.xaxis.set_major_formatter("{x:g} ms" if title == "latency" else EngFormatter(sep=""))
        panel.set_xlabel(title)
        panel.grid()
    _score_axis(panels[0], score_name)
    return figure
