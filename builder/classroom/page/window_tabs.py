"""The tabs that need no network: a window that slides over numbers, and the activations as curves."""

from nicegui import ui

from builder.classroom.activations import CURVES
from builder.classroom.figures import CURVE_RANGE, curve_canvas, sliding_canvas
from builder.classroom.page.widgets import button, markup, rendered, slider
from builder.classroom.sliding import RANGES, Sliding, Worked, worked_out

STEP_SECONDS = 0.9
TYPES = {"convolution": "Convolution", "max": "Max pool", "avg": "Average pool"}


class WindowTab:
    def __init__(self) -> None:
        self.seed, self.step = 0, 0
        self.worked: Worked | None = None
        with ui.element().classes("bar"):
            self.type = (
                ui.toggle(TYPES, value="convolution", on_change=lambda: self.work_out())
                .props("no-caps dense unelevated")
                .classes("types")
            )
            button("Other numbers", self.draw_again)
        with ui.element().classes("sliders"):
            first = Sliding()
            self.sliders = {
                name: slider(name, *ends, getattr(first, name), self.work_out) for name, ends in RANGES.items()
            }
        with ui.element().classes("bar"):
            button("Back", lambda: self.move(-1))
            button("Step", lambda: self.move(1))
            self.play = button("Play", self.play_or_pause)
            self.position = ui.label().classes("quiet")
        self.grid = markup().classes("grid")
        self.spoken = ui.label().classes("spoken").props("aria-live=polite")
        self.timer = ui.timer(STEP_SECONDS, lambda: self.move(1), active=False)
        self.work_out()

    def work_out(self) -> None:
        values = {name: element.value for name, element in self.sliders.items()}
        self.sliders["dilation"].enabled = self.type.value == "convolution"
        if self.type.value != "convolution":
            values["dilation"] = 1
        sliding = Sliding(type=self.type.value, seed=self.seed, **values)
        self.worked, self.step = None if sliding.obstacle else worked_out(sliding), 0
        if self.worked is None:
            self.grid.content, self.position.text, self.spoken.text = (
                rendered("note", sliding.obstacle),
                "",
                sliding.obstacle or "",
            )
        self.move(0)

    def move(self, steps: int) -> None:
        if self.worked is None:
            return
        self.step = (self.step + steps) % len(self.worked.steps)
        self.position.text = f"Step {self.step + 1} of {len(self.worked.steps)}"
        self.spoken.text = "; ".join(self.worked.steps[self.step].working)
        self.grid.content = sliding_canvas(self.worked, self.step).svg("The input, the window and the output", zoom=1.8)

    def play_or_pause(self) -> None:
        self.timer.active = not self.timer.active
        self.play.text = "Pause" if self.timer.active else "Play"

    def draw_again(self) -> None:
        self.seed += 1
        self.work_out()


class ActivationsTab:
    def __init__(self) -> None:
        ui.label("An activation changes each number on its own. Move x to see what each makes of it.")
        self.x = slider("x", -CURVE_RANGE, CURVE_RANGE, -1, self.show, step=0.1)
        self.curves = markup().classes("curves")
        self.show()

    def show(self) -> None:
        pictures = (curve_canvas(name, self.x.value).svg(f"The curve of {name}", zoom=1.35) for name in CURVES)
        self.curves.content = "".join(pictures)
