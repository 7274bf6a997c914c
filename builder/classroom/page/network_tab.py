"""The drawing and the table, the working of a picked layer, and a pinned model beside them."""

from typing import Any

from markupsafe import Markup
from nicegui import ui

from builder.classroom.figures import cone_canvas
from builder.classroom.page.widgets import button, markup, rendered
from builder.classroom.symbols import in_symbols, legend
from builder.errors import InputError
from builder.plan import Node, Plan, load_plan
from builder.plan.graph import shape_text
from builder.plan.outline import folds
from builder.report import summary
from builder.report.comparison import compare
from builder.report.figures.architecture import Scale, architecture_canvas
from builder.report.tables import comparison_tables
from builder.spec.overrides import Catalogue

WIDE, NARROW = 8.2, 3.6  # inches of drawing to a row, alone and beside a pinned model
MOST_ROWS = 600
# It marks the layer's row without a redraw, which would lose the focus, and tells the server which it is.
PICK = """(event) => {
    const name = event.target.closest("[data-layer]")?.dataset.layer;
    if (!name) return;
    for (const button of document.querySelectorAll("button[data-layer]"))
        button.ariaPressed = button.dataset.layer === name;
    const row = document.querySelector("button[data-layer][aria-pressed=true]");
    row?.closest("details")?.setAttribute("open", "");
    row?.scrollIntoView({block: "nearest"});
    emit(name);
}"""
OPEN_STAGES = """(event) => emit({
    stages: [...event.currentTarget.querySelectorAll("details[open]")].map((stage) => stage.dataset.stage)
})"""


class NetworkTab:
    def __init__(self, zoo: Catalogue) -> None:
        self.zoo = zoo
        self.plan: Plan | None = None
        self.pinned: Plan | None = None
        self.pinned_scale: Scale | None = None  # at which it is drawn now
        self.picked: str | None = None
        self.open_stages = ["stage 1"]
        with ui.element().classes("bar"):
            self.pin_own = button("Pin this model", lambda: self.pin(self.plan))
            self.choice = ui.select(list(zoo.configs), label="Pin one from the zoo", on_change=self._pin_from_zoo)
            self.choice.props("dense outlined options-dense").classes("choice")
            self.unpin = button("Unpin", lambda: self.pin(None))
        self.unpin.visible = False
        with ui.element().classes("network") as self.body:
            self.differences = markup().classes("scroll")
            with ui.element().classes("pair"):
                self.drawing, self.pinned_drawing = markup().classes("drawing"), markup().classes("drawing pinned")
            with ui.element().classes("pair"):
                self.table, self.pinned_table = markup().classes("layers"), markup().classes("layers pinned")
            with ui.element().classes("working") as self.panel:
                self.working = markup().classes("parts").props("aria-live=polite")
                button("Close", lambda: self.panel.set_visibility(False)).classes("close")
        self.table.on("toggle.capture", lambda event: self._note_open(event.args["stages"]), js_handler=OPEN_STAGES)
        for element in (self.drawing, self.table):
            element.on("click", lambda event: self.pick(event.args), js_handler=PICK)

    def follow(self, plan: Plan | None) -> None:
        """While the config has an error, the last good figures stay, and look faded."""
        self.body.classes(replace="network" if plan else "network stale")
        self.pin_own.enabled = plan is not None
        if plan:
            self.show(plan)

    def show(self, plan: Plan) -> None:
        self.plan = plan
        if not any(node.name == self.picked for node in plan.layers):
            self.picked = plan.layers[0].name if plan.layers else None
        self.table.content = self._table(plan, is_pinned=False)
        self.differences.content = self._differences()
        self._show_picked()

    def pick(self, name: Any) -> None:
        if self.plan and any(node.name == name for node in self.plan.layers):
            self.picked = name
            self.panel.classes("asked-for").set_visibility(True)
            self._show_picked()

    def _note_open(self, stages: list[str]) -> None:
        self.open_stages = stages

    def pin(self, plan: Plan | None, zoo_name: str | None = None) -> None:
        self.pinned, self.unpin.visible = plan, plan is not None
        self.pinned_scale, self.pinned_drawing.content = None, ""
        self.choice.value = zoo_name
        self.pinned_table.content = self._table(plan, is_pinned=True) if plan else ""
        if self.plan:
            self.show(self.plan)

    def _pin_from_zoo(self) -> None:
        if self.choice.value:
            self.pin(load_plan(self.zoo.configs[self.choice.value], catalogue=self.zoo), self.choice.value)

    def _show_picked(self) -> None:
        assert self.plan
        both = [self.plan, *([self.pinned] if self.pinned else [])]
        scale = Scale.of([plan for plan in both if not folds(plan)] or both)
        self.drawing.content = self._drawing(self.plan, self.plan.config.name, scale, self.picked)
        if self.pinned and scale != self.pinned_scale:
            self.pinned_scale = scale
            self.pinned_drawing.content = self._drawing(self.pinned, f"{self.pinned.config.name} (pinned)", scale, None)
        picked = next((node for node in self.plan.layers if node.name == self.picked), None)
        self.working.content = _working(picked) if picked else ""

    def _drawing(self, plan: Plan, name: str, scale: Scale, picked: str | None) -> str:
        try:
            canvas = architecture_canvas(plan, name, scale, row_width=NARROW if self.pinned else WIDE, picked=picked)
        except InputError as too_large:
            return rendered("note", str(too_large))
        return canvas.svg(f"The layers of {name}, as volumes")

    def _table(self, plan: Plan, is_pinned: bool) -> str:
        rows, previous = {}, plan.input
        for node in plan.layers[:MOST_ROWS]:
            _, details, output, _, _, macs, field, *_ = summary.layer_row(node, previous)
            rows[node] = (
                node.name,
                [details, output, f"{node.account.params:,}" if node.account.params else "", macs, field],
            )
            previous = node
        groups = [
            (summary.stage_row(fold), [rows[node] for node in fold.nodes if node in rows]) for fold in folds(plan)
        ]
        totals = summary.totals(plan)
        if len(plan.layers) > MOST_ROWS:
            totals["Layers"] = f"{len(plan.layers):,}, of which the first {MOST_ROWS} are listed"
        picked = None if is_pinned else self.picked or ""
        groups_or_all = groups or [([], list(rows.values()))]
        return rendered("layers", shape_text(plan.input.output), groups_or_all, totals, picked, self.open_stages)

    def _differences(self) -> str:
        if not (self.plan and self.pinned):
            return ""
        comparison = compare([self.pinned, self.plan])
        comparison.entries[0].name, comparison.entries[1].name = "pinned", "yours"
        figures, changes, *_ = comparison_tables(comparison)
        rows = [[cell.text for cell in row[:5]] for row in (*reversed(figures.rows), *changes.rows)]
        rows[-1][0] = "yours has"
        return rendered("grid", figures.headings[:5], rows)


def _working(node: Node) -> str:
    symbols = in_symbols(node)
    lines = [(quantity, symbols[quantity], numbers) for quantity, numbers in node.account.working.items()]
    shapes = f"{' and '.join(shape_text(source.output) for source in node.inputs)} → {shape_text(node.output)}"
    cone = Markup(cone_canvas(node).svg(f"The receptive field of {node.name}", zoom=1.35))
    return rendered("working", node.name, summary.details(node), shapes, lines, legend(node), cone)
