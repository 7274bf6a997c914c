"""One convolution or pooling on a small grid of numbers, worked out step by step."""

import random
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Literal, NamedTuple, TypeAlias

from pydantic import Field

from builder.plan.windows import Window, fitting_paddings, fitting_strides
from builder.spec.fields import AnyCase, Section, Seed
from builder.support.wording import plural

Pixel: TypeAlias = tuple[int, int]  # a row and a column of the input; the padding lies outside 0..size − 1

RANGES = {"size": (3, 10), "kernel": (1, 5), "stride": (1, 4), "padding": (0, 3), "dilation": (1, 3)}
PIXEL_VALUES, WEIGHT_VALUES = range(10), (-1, 0, 1, 2)


class Sliding(Section):
    type: Annotated[Literal["convolution", "max", "avg"], AnyCase] = "convolution"
    size: int = Field(5, ge=RANGES["size"][0], le=RANGES["size"][1])
    kernel: int = Field(3, ge=RANGES["kernel"][0], le=RANGES["kernel"][1])
    stride: int = Field(1, ge=RANGES["stride"][0], le=RANGES["stride"][1])
    padding: int = Field(0, ge=RANGES["padding"][0], le=RANGES["padding"][1])
    dilation: int = Field(1, ge=RANGES["dilation"][0], le=RANGES["dilation"][1])
    seed: Seed = 0

    @property
    def window(self) -> Window:
        return Window(self.size, self.kernel, self.stride, self.padding, self.dilation)

    @property
    def obstacle(self) -> str | None:
        """Why there is no output at all."""
        if self.type != "convolution" and self.dilation > 1:
            return "A pool has no dilation."
        if self.type != "convolution" and self.padding >= self.kernel:
            return "This window would see only padding. Pad by less than the kernel."
        if self.window.output < 1:
            padded = self.size + 2 * self.padding
            kernel = (padded - 1) // self.dilation + 1
            return (
                f"The window spans {self.window.span} pixels, and the padded input has only {padded}. "
                f"A kernel of {kernel} would fit."
            )
        return None

    @property
    def misfit(self) -> list[str]:
        """Where the windows stop short of the input's end: a sentence that says so, and one on what would fit."""
        window = self.window
        if window.fits:
            return []
        remedies = [f"stride {stride}" for stride in fitting_strides([window], RANGES["stride"][1])]
        remedies += [f"padding {padding}" for padding in fitting_paddings([window], RANGES["padding"][1])]
        rows, columns = plural(window.unseen, "row"), plural(window.unseen, "column")
        return [
            f"The window does not fit: it stops {rows} and {columns} short of the end.",
            f"It would fit with {' or '.join(remedies)}.",
        ]


class Step(NamedTuple):
    place: Pixel  # in the output
    pixels: list[Pixel]
    result: float
    working: list[str]  # a line for each row of the window, and then the result


@dataclass(frozen=True)
class Worked:
    sliding: Sliding
    image: dict[Pixel, int]
    kernel: list[list[int]]  # empty for a pool
    steps: list[Step]

    @property
    def unseen(self) -> set[Pixel]:
        return self.image.keys() - {pixel for step in self.steps for pixel in step.pixels}


def worked_out(sliding: Sliding) -> Worked:
    """It needs settings without an `obstacle`."""
    # Drawn for the largest grid and then cut, so that the numbers stay put while a size changes.
    draw = random.Random(sliding.seed).choice
    largest = range(RANGES["size"][1])
    pixels = {pixel: draw(PIXEL_VALUES) for pixel in product(largest, largest)}
    weights = [[draw(WEIGHT_VALUES) for _ in range(RANGES["kernel"][1])] for _ in range(RANGES["kernel"][1])]
    image = {pixel: value for pixel, value in pixels.items() if max(pixel) < sliding.size}
    kernel = [row[: sliding.kernel] for row in weights[: sliding.kernel]] if sliding.type == "convolution" else []
    places = product(range(sliding.window.output), repeat=2)
    return Worked(sliding, image, kernel, [_step(sliding, image, kernel, (row, column)) for row, column in places])


def _step(sliding: Sliding, image: dict[Pixel, int], kernel: list[list[int]], place: Pixel) -> Step:
    rows, columns = (
        [at * sliding.stride - sliding.padding + tap * sliding.dilation for tap in range(sliding.kernel)]
        for at in place
    )
    pixels = list(product(rows, columns))
    values = [[image.get((row, column), 0) for column in columns] for row in rows]
    if sliding.type == "convolution":
        return Step(place, pixels, *_weighted_sum(values, kernel))
    if sliding.type == "max":
        seen = [image[pixel] for pixel in pixels if pixel in image]
        return Step(place, pixels, max(seen), [f"the largest of {', '.join(map(str, seen))}", f"is {max(seen)}"])
    total = sum(map(sum, values))
    lines = [f"{' + '.join(map(str, row))} = {sum(row)}" for row in values]
    mean = total / len(pixels)
    return Step(place, pixels, mean, [*lines, f"{total} / {len(pixels)} = {number_text(mean)}"])


def _weighted_sum(values: list[list[int]], kernel: list[list[int]]) -> tuple[int, list[str]]:
    lines, sums = [], []
    for row, weights in zip(values, kernel, strict=True):
        pairs = list(zip(row, weights, strict=True))
        sums.append(sum(value * weight for value, weight in pairs))
        factors = " + ".join(f"{value}·{_term(weight)}" for value, weight in pairs)
        products = " + ".join(_term(value * weight) for value, weight in pairs)
        lines.append(f"{factors} = {products} = {number_text(sums[-1])}")
    return sum(sums), [*lines, f"{' + '.join(map(_term, sums))} = {number_text(sum(sums))}"]


def number_text(value: float) -> str:
    return f"{round(value, 2):g}".replace("-", "−")


def _term(value: int) -> str:
    return f"({number_text(value)})" if value < 0 else str(value)
