"""Networks as volumes, to scale. All lengths are in inches."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure

from builder.errors import InputError
from builder.plan import Node, Plan
from builder.plan.graph import Shape, field_text, shape_text
from builder.plan.outline import Fold, folds, opened_block
from builder.report.figures import INK, MUTED, label
from builder.report.figures.canvas import Canvas, box
from builder.report.figures.layout import Piece, Volume, piece_of, pieces

COLOURS = {
    "input": "#9aa5b1", "conv": "#4f8fd0", "depthwise": "#7cc0e4", "pool": "#ee9b52", "global_pool": "#ee9b52",
    "add": "#5bb381", "concat": "#5bb381", "flatten": "#9aa5b1", "dense": "#a585cf", "multiply": "#5bb381",
    "conv_transpose": "#3d6fa8", "upsample": "#e6c15a", "pad": "#9aa5b1", "crop": "#9aa5b1", "slice": "#9aa5b1",
}  # fmt: skip
MOST_VOLUMES = 150
ROW_WIDTH, MARGIN, GUTTER = 13.0, 0.25, 0.22
LONGEST_SIDE, THICKEST, THINNEST, SLANT = 0.9, 0.7, 0.015, (0.42, 0.32)
FONT, LINE, LETTER, LETTERS_PER_LINE = 7, 0.125, 0.062, 13
HEADROOM, TITLE, BAND = 0.2, 0.42, 0.2
BAND_COLOUR, PICKED = "#f0f3f7", "#d9480f"


class Scale(NamedTuple):
    pixel: float
    channel: float
    power: float = 1  # below 1, small maps stay visible beside large ones

    @classmethod
    def of(cls, plans: Sequence[Plan]) -> "Scale":
        return cls.for_layers([node for plan in plans for node in (plan.input, *plan.layers)])

    @classmethod
    def for_layers(cls, nodes: Sequence[Node], power: float = 1, longest: float = LONGEST_SIDE) -> "Scale":
        maps = [node.output for node in nodes if len(node.output) == 3] or [(1, 1, 1)]
        side, channels = max(max(shape[:2]) for shape in maps), max(64, *(shape[2] for shape in maps))
        return cls(longest / side**power, THICKEST / channels**power, power)

    def box(self, shape: Shape) -> tuple[float, float, float, float]:
        """The front's width and height, and how far right and up the back lies."""
        if len(shape) == 1:  # a vector has no pixels; its height follows the number of digits
            return 0.06, min(LONGEST_SIDE, 0.08 + 0.18 * math.log10(shape[0])), 0.03, 0.025
        height, width = (max(side**self.power * self.pixel, THINNEST) for side in shape[:2])
        return max(shape[2] ** self.power * self.channel, THINNEST), height, width * SLANT[0], width * SLANT[1]

    def extent(self, shape: Shape) -> tuple[float, float]:
        thickness, height, right, up = self.box(shape)
        return thickness + right, height + up


def _caption(volume: Volume) -> list[str]:
    words = textwrap.wrap(" ".join(volume.words), LETTERS_PER_LINE, break_long_words=False)
    name = volume.title or (volume.node.name if volume.node.inputs else "input")
    counts = [f"{volume.params:,} params"] if volume.params else []
    counts += [f"{params:,} in {kind}" for kind, params in volume.other_params.items()]
    return [name, shape_text(volume.node.output), *words, *counts]


@dataclass
class _Pen:
    """Draws downwards from y = 0."""

    canvas: Canvas
    scale: Scale
    row_width: float
    picked: str | None
    y: float = 0

    def column_widths(self, piece: Piece) -> list[float]:
        widths = [0.0] * (1 + max(volume.column for volume in piece.volumes))
        for volume in piece.volumes:
            needed = max(self.scale.extent(volume.node.output)[0], LETTER * max(map(len, _caption(volume))))
            widths[volume.column] = max(
                widths[volume.column], needed + GUTTER, 1.15 * (len(widths) == 1 < piece.copies)
            )
        return widths

    def title(self, name: str, plan: Plan) -> None:
        field = field_text(max(plan.receptive_field))
        totals = f"{plan.params:,} parameters · {plan.macs:,} MACs · receptive field {field}"
        self.canvas.text((MARGIN, self.y - 0.16), label(name, 40), 11, is_bold=True, side="left")
        self.canvas.text((MARGIN, self.y - 0.35), totals, 8, MUTED, side="left")
        self.y -= TITLE

    def heading(self, text: str) -> None:
        self.canvas.text((MARGIN, self.y - 0.12), text, 8, is_bold=True, side="left")
        self.y -= 0.14

    def by_stage(self, plan: Plan, found: list[Fold]) -> None:
        """Every stage as one volume, and below them one block with all its layers."""
        opened, block = opened_block(found, self.picked)
        volumes = [Volume(plan.input, [], [], 0)]
        for fold in found:
            volumes.append(Volume(fold.widest, [None], [fold.contents], fold.stage.params, title=fold.title))
            volumes[-1].kind = "dense" if fold.title == "head" else "add" if fold.blocks else "conv"
            volumes[-1].layers = {node.name for node in fold.nodes}
        self.scale = Scale.for_layers([volume.node for volume in volumes], power=0.5)
        self.heading("By stage; each length follows the square root of its size")
        self.rows([Piece([volume]) for volume in volumes])
        source = block[0].inputs[0]
        self.scale = Scale.for_layers([source, *block], longest=0.45)
        self.heading(f"Block {opened.blocks.index(block) + 1} of {len(opened.blocks)} in {opened.title}, opened")
        self.rows([Piece([Volume(source, [], [], 0, title="in")]), piece_of(block)])

    def rows(self, parts: list[Piece]) -> None:
        if (count := sum(len(piece.volumes) for piece in parts)) > MOST_VOLUMES:
            raise InputError(f"has {count:,} different volumes, past the limit of {MOST_VOLUMES} for a picture")
        widths = [sum(self.column_widths(piece)) for piece in parts]
        even = sum(widths) / math.ceil(sum(widths) / self.row_width)
        row: list[Piece] = []
        used = 0.0
        for piece, width in zip(parts, widths, strict=True):
            if row and used + width / 2 > even + 0.5 and used > 1.5:
                self.row(row, goes_on=True)
                row, used = [], 0
            row.append(piece)
            used += width
        self.row(row, goes_on=False)

    def row(self, row: list[Piece], goes_on: bool) -> None:
        volumes = [volume for piece in row for volume in piece.volumes]
        top = self.y - 0.06
        self.y = top - BAND * any(piece.copies > 1 for piece in row)
        lanes = []  # each one's middle, and half the height of its tallest volume
        for lane in range(1 + max(volume.lane for volume in volumes)):
            members = [volume for volume in volumes if volume.lane == lane]
            half = max(self.scale.extent(volume.node.output)[1] for volume in members) / 2
            lanes.append((self.y - HEADROOM - half, half))
            self.y -= HEADROOM + 2 * half + 0.06 + LINE * max(len(_caption(volume)) for volume in members)
        x = entry = MARGIN
        for piece in row:
            widths = self.column_widths(piece)
            if piece.copies > 1:
                self.band(piece, x, sum(widths), top)
            entry = self.piece(piece, x, widths, entry, lanes)
            x += sum(widths)
        if goes_on:
            self.arrow([(entry, lanes[0][0]), (x + 0.1, lanes[0][0])])
        self.y -= 0.14

    def band(self, piece: Piece, x: float, width: float, top: float) -> None:
        self.canvas.shape(box(x + 0.03, top, width - 0.06, top - self.y + 0.02), BAND_COLOUR, depth=0)
        text = f"{piece.copies} in a row" + f", the last drawn · {piece.params:,} params in all" * (width > 3.2)
        self.canvas.text((x + width / 2, top - 0.12), text, FONT + 0.5, is_bold=True)

    def piece(
        self, piece: Piece, x: float, widths: list[float], entry: float, lanes: list[tuple[float, float]]
    ) -> float:
        """Returns where the arrow to the next piece starts."""

        def edge(volume: Volume, side: int) -> float:
            middle = x + sum(widths[: volume.column]) + widths[volume.column] / 2
            return middle + side * (self.scale.extent(volume.node.output)[0] / 2 + 0.03)

        for volume in piece.volumes:
            y, half = lanes[volume.lane]
            self.volume(volume, edge(volume, 0), y, y - half - 0.06)
            for source in volume.sources:
                column, lane, start = (source.column, source.lane, edge(source, 1)) if source else (-1, 0, entry)
                from_y, fork, join = lanes[lane][0], x + sum(widths[: column + 1]), x + sum(widths[: volume.column])
                if any(other.lane == lane and column < other.column < volume.column for other in piece.volumes):
                    over = from_y + lanes[lane][1] + HEADROOM * (0.9 - 0.6 / (volume.column - column))
                    end = edge(volume, 0), y + self.scale.extent(volume.node.output)[1] / 2 + 0.01
                    self.arrow([(start, from_y), (fork, from_y), (fork, over), (end[0], over), end])
                else:
                    turn = join if len(volume.sources) > 1 else fork
                    self.arrow([(start, from_y), (turn, from_y), (turn, y), (edge(volume, -1), y)])
        return edge(piece.volumes[-1], 1)

    def volume(self, volume: Volume, x: float, y: float, caption_top: float) -> None:
        thickness, height, right, up = self.scale.box(volume.node.output)
        left, low = x - (thickness + right) / 2, y - (height + up) / 2
        edge, high = left + thickness, low + height
        faces = {
            1.0: [(left, low), (edge, low), (edge, high), (left, high)],
            0.45: [(left, high), (edge, high), (edge + right, high + up), (left + right, high + up)],
            0.7: [(edge, low), (edge + right, low + up), (edge + right, high + up), (edge, high)],
        }
        colour = to_rgb(COLOURS.get(volume.kind or volume.node.type, MUTED))
        is_picked = self.picked == volume.node.name or self.picked in volume.layers
        outline, weight = (PICKED, 1.6) if is_picked else (INK, 0.4)
        for strength, corners in faces.items():
            red, green, blue = (1 - strength * (1 - part) for part in colour)
            layer = volume.node.name if volume.node.inputs else ""
            self.canvas.shape(corners, to_hex((red, green, blue)), outline, weight=weight, depth=3, layer=layer)
        for index, text in enumerate(_caption(volume)):
            ink = PICKED if is_picked and not index else INK if index < 2 else MUTED
            self.canvas.text((x, caption_top - LINE * (index + 0.4)), text, FONT, ink, is_bold=not index)

    def arrow(self, points: list[tuple[float, float]]) -> None:
        self.canvas.shape(points, edge=MUTED, weight=0.7)
        (before, _), (x, y) = points[-2:]
        is_down = before == x
        barbs = (
            [(x - 0.025, y + 0.055), (x + 0.025, y + 0.055)]
            if is_down
            else [(x - 0.055, y - 0.025), (x - 0.055, y + 0.025)]
        )
        self.canvas.shape([(x, y), *barbs], MUTED, depth=2)


def architecture_canvas(
    plan: Plan,
    name: str | None = None,
    scale: Scale | None = None,
    *,
    row_width: float = ROW_WIDTH,
    picked: str | None = None,
) -> Canvas:
    """Drawings that share a `scale` can be set side by side. A deep network's has its own."""
    pen, name = _Pen(Canvas(), scale or Scale.of([plan]), row_width, picked), name or plan.config.name
    pen.title(name, plan)
    try:
        if found := folds(plan):
            pen.by_stage(plan, found)
        else:
            pen.rows(pieces(plan))
    except InputError as error:
        raise InputError(f"{name} {error}") from None
    return pen.canvas


def architecture_figure(
    plan: Plan, name: str | None = None, scale: Scale | None = None, layer: str | None = None
) -> Figure:
    """`layer` is marked, and in a deep network its block is the one that is opened."""
    return architecture_canvas(plan, name, scale, picked=layer and plan.layer(layer).name).figure()
