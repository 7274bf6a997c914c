"""Pictures to teach with: a sliding window, a receptive field, and the activations."""

import math
import textwrap
from itertools import pairwise, product

from builder.classroom.activations import CURVES
from builder.classroom.cone import Plane, cone
from builder.classroom.sliding import Worked, number_text
from builder.plan import Node
from builder.plan.graph import field_text, shape_text
from builder.plan.outline import why_past_the_image
from builder.report.figures import INK, MUTED, RULE, label
from builder.report.figures.canvas import Canvas, Point, box

CELL, GAP = 0.3, 0.5
WINDOW, RESULT, PADDING, UNSEEN = "#bcd9f5", "#ffd8a8", "#f0f3f7", "#fde2e0"
BLUE, RED = "#1c64b0", "#b42318"
PLANE_HEIGHT, PLANE_STEP, PLANE_SLANT, MOST_GRID_LINES = 0.95, 0.85, (0.45, 0.3), 16
CURVE_WIDTH, CURVE_HEIGHT, CURVE_RANGE = 1.3, 0.9, 8
TITLE_LETTERS = 62


def sliding_canvas(worked: Worked, number: int) -> Canvas:
    """The state at one step, which counts from 0."""
    canvas, sliding, step = Canvas(), worked.sliding, worked.steps[number]

    def cell(left: float, row: int, column: int, fill: str, text: str, ink: str = INK, is_bold: bool = False) -> None:
        x, y = left + column * CELL, -row * CELL
        canvas.shape(box(x, y, CELL, CELL), fill, "#9aa5b1")
        canvas.text((x + CELL / 2, y - CELL / 2), text, 9 if len(text) < 4 else 7.5, ink, is_bold=is_bold)

    def heading(left: float, name: str, side: int) -> None:
        canvas.text((left, 0.14), f"{name} {side}×{side}", 9, is_bold=True, side="left")

    padded, unseen = sliding.size + 2 * sliding.padding, worked.unseen
    heading(0, "Input", sliding.size)
    for row, column in product(range(padded), repeat=2):
        pixel = row - sliding.padding, column - sliding.padding
        is_real = pixel in worked.image
        fill = WINDOW if pixel in step.pixels else UNSEEN if pixel in unseen else "#ffffff" if is_real else PADDING
        text = str(worked.image[pixel]) if is_real else "" if sliding.type == "max" else "0"
        cell(0, row, column, fill, text, RED if pixel in unseen else INK if is_real else MUTED)
        if pixel in unseen:  # struck through, so that colour is not the only sign
            canvas.shape([(column * CELL, -(row + 1) * CELL), ((column + 1) * CELL, -row * CELL)], edge=RED, depth=2)
    top, first = (place + sliding.padding for place in step.pixels[0])
    frame = box(first * CELL, -top * CELL, sliding.window.span * CELL, sliding.window.span * CELL)
    canvas.shape([*frame, frame[0]], edge=BLUE, weight=2, depth=3)

    left = padded * CELL + GAP
    if worked.kernel:
        heading(left, "Kernel", sliding.kernel)
        for row, column in product(range(sliding.kernel), repeat=2):
            cell(left, row, column, WINDOW, number_text(worked.kernel[row][column]))
        left += max(sliding.kernel, 3) * CELL + GAP
    heading(left, "Output", sliding.window.output)
    for other_number, other in enumerate(worked.steps):
        text = number_text(other.result) if other_number <= number else ""
        cell(left, *other.place, RESULT if other is step else "#ffffff", text, is_bold=other is step)

    y = -max(padded, sliding.kernel) * CELL - 0.24
    notes = [(f"Output size: {sliding.window.working}", MUTED)]
    if unseen:
        notes.append((f"{len(unseen)} of the {len(worked.image)} pixels are never seen.", RED))
    notes += [(sentence, RED) for sentence in sliding.misfit]
    lines = [(line, INK) for line in step.working]
    for index, (text, ink) in enumerate([*lines, *notes]):
        canvas.text((0, y), text, 9.5, ink, is_bold=index == len(lines) - 1, side="left")
        y -= 0.3 if index == len(lines) - 1 else 0.2
    return canvas


def cone_canvas(node: Node) -> Canvas:
    canvas, planes = Canvas(), cone(node)
    largest = max(max(plane.node.output[:2]) for plane in planes if len(plane.node.output) == 3)
    patches = [_plane(canvas, plane, number * PLANE_STEP, largest) for number, plane in enumerate(planes)]
    for wider, narrower in pairwise(patches):
        for corner in range(4):
            face = [wider[corner], wider[corner - 1], narrower[corner - 1], narrower[corner]]
            canvas.shape(face, "#ee9b52", "#d9480f", weight=0.4, depth=2, opacity=0.2)
    title = f"One value of {node.name} sees {field_text(*node.account.receptive_field)} pixels"
    reason = textwrap.wrap(why_past_the_image(node), TITLE_LETTERS)
    top = PLANE_HEIGHT * (1 + PLANE_SLANT[1]) / 2 + 0.13 + 0.14 * len(reason)
    canvas.text((-0.35, top), title, 9, is_bold=True, side="left")
    for number, line in enumerate(reason, 1):
        canvas.text((-0.35, top - 0.14 * number), line, 8, MUTED, side="left")
    return canvas


def _plane(canvas: Canvas, plane: Plane, x: float, largest: int) -> list[Point]:
    """Draws a map at a slant, and returns the corners of the part that is seen."""
    is_map = len(plane.node.output) == 3
    rows, columns = plane.node.output[:2] if is_map else (1, 1)
    height, width = (PLANE_HEIGHT * max(math.sqrt(side / largest), 0.08) for side in (rows, columns))

    def at(down: float, across: float) -> Point:
        across = (across / columns - 0.5) * width
        return x + across * PLANE_SLANT[0], (0.5 - down / rows) * height + across * PLANE_SLANT[1]

    def patch(seen_rows: int, seen_columns: int) -> list[Point]:
        top, left = (rows - seen_rows) // 2, (columns - seen_columns) // 2
        bottom, right = top + seen_rows, left + seen_columns
        return [at(top, left), at(top, right), at(bottom, right), at(bottom, left)]

    canvas.shape(patch(rows, columns), "#e7f0fa", INK, weight=0.5)
    if max(rows, columns) <= MOST_GRID_LINES:
        for row in range(1, rows):
            canvas.shape([at(row, 0), at(row, columns)], edge="#9aa5b1", weight=0.25)
        for column in range(1, columns):
            canvas.shape([at(0, column), at(rows, column)], edge="#9aa5b1", weight=0.25)
    seen = patch(min(plane.seen[0], rows), min(plane.seen[1], columns))
    canvas.shape(seen, "#ee9b52", "#d9480f", depth=3, opacity=0.8)
    name = plane.node.name if plane.node.inputs else "input"
    if plane.seen == (1, 1):
        part = "one value"
    elif plane.seen[0] >= rows and plane.seen[1] >= columns:
        part = "all seen"
    else:
        part = f"{field_text(*plane.seen)} seen"
    captions = label(name, 14), shape_text(plane.node.output), part
    for line, text in enumerate(captions):
        y = -PLANE_HEIGHT * (1 + PLANE_SLANT[1]) / 2 - 0.1 - 0.13 * line
        canvas.text((x, y), text, 8, MUTED if line == 1 else INK, is_bold=not line)
    return seen


def curve_canvas(name: str, x: float) -> Canvas:
    """An activation on numbered axes, with its value at `x`."""
    canvas, curve = Canvas(), CURVES[name]
    is_bounded = curve.at(CURVE_RANGE) <= 1
    heights = (-1, 0, 1) if is_bounded else (-2, 0, 2, 4, 6, 8)

    def at(across: float, up: float) -> Point:
        return CURVE_WIDTH * across / (2 * CURVE_RANGE), CURVE_HEIGHT * (up - heights[0]) / (heights[-1] - heights[0])

    def rule(start: Point, end: Point, value: int) -> None:
        canvas.shape([start, end], edge=RULE if value else MUTED, weight=0.5)

    canvas.shape(box(-0.95, CURVE_HEIGHT + 0.45, 1.8, CURVE_HEIGHT + 0.9), "#ffffff", RULE, depth=0)
    for height in heights:
        left, y = at(-CURVE_RANGE, height)
        rule((left, y), at(CURVE_RANGE, height), height)
        canvas.text((left - 0.05, y), number_text(height), 7.5, MUTED, side="right")
    for tick in range(-CURVE_RANGE, CURVE_RANGE + 1, CURVE_RANGE // 2):
        rule(at(tick, heights[0]), at(tick, heights[-1]), tick)
        canvas.text((at(tick, 0)[0], -0.1), number_text(tick), 7.5, MUTED)
    inputs = [tenth / 10 for tenth in range(-10 * CURVE_RANGE, 10 * CURVE_RANGE + 1)]
    points = [at(each, curve.at(each)) for each in inputs if curve.at(each) <= heights[-1]]
    canvas.shape(points, edge=BLUE, weight=1.4, depth=2)
    left, y = at(x, curve.at(x))
    canvas.shape(box(left - 0.025, y + 0.025, 0.05, 0.05), "#d9480f", depth=3)
    canvas.text((0, CURVE_HEIGHT + 0.33), name, 8.5, is_bold=True)
    canvas.text((0, CURVE_HEIGHT + 0.17), curve.formula, 7.5, MUTED)
    canvas.text((0, -0.3), f"{number_text(x)} → {number_text(curve.at(x) + 0.0)}", 8.5)
    return canvas
