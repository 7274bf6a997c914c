"""The arithmetic of a window that slides along one axis, which convolution and pooling share."""

from collections.abc import Sequence
from typing import NamedTuple

from builder.plan.graph import Shape
from builder.plan.reach import Reading
from builder.spec.layers import BaseConv, Pool, Transposed

AXIS_NAMES = ("height", "width")
LONGEST_SEARCH = 64  # for strides and paddings that would fit


class Window(NamedTuple):
    size: int  # N
    kernel: int  # F
    stride: int  # S
    padding: int | tuple[int, int] | None  # P, or before and after; None for `same`
    dilation: int = 1
    ceil: bool = False  # whether a last window may hang over the edge

    @property
    def span(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    @property
    def output(self) -> int:
        if self.padding is None:
            return -(-self.size // self.stride)
        return (self.size + sum(self.pads) - self.span) // self.stride + 1

    @property
    def pads(self) -> tuple[int, int]:
        """Pixels added before and after. Where `same` needs an odd number, the odd one goes after."""
        if self.padding is None:
            total = max((self.output - 1) * self.stride + self.span - self.size, 0)
            return total // 2, total - total // 2
        before, after = self.stated_pads
        return before, after + self.overhang

    @property
    def stated_pads(self) -> tuple[int, int]:
        return self.padding if isinstance(self.padding, tuple) else (self.padding or 0, self.padding or 0)

    @property
    def overhang(self) -> int:
        """How far the last window of `ceil` passes the padding. One that would start in the padding is left out."""
        before, after = self.stated_pads
        room = self.size + before + after - self.span
        overhang = -room % self.stride
        return overhang if self.ceil and self.padding is not None and room + overhang < self.size + before else 0

    @property
    def leftover(self) -> int:
        return (self.size + sum(self.pads) - self.span) % self.stride

    @property
    def unseen(self) -> int:
        """The pixels at the end that no window reaches."""
        return 0 if self.padding is None else max(self.leftover - self.pads[1], 0)

    @property
    def fits(self) -> bool:
        return self.output >= 1 and not self.unseen

    @property
    def reading(self) -> Reading:
        before = self.pads[0]
        # A single output has no neighbour, so later windows add only padding to what it sees.
        return Reading(-before, self.span - 1 - before, self.stride if self.output > 1 else 0)

    @property
    def working(self) -> str:
        span = f"({self.dilation}·({self.kernel} − 1) + 1)" if self.dilation > 1 else self.kernel
        quotient = f"({self.size} − {span} + {self.padding_text})/{self.stride}"
        if self.overhang:
            quotient = f"⌈{quotient}⌉"
        elif self.leftover:
            quotient = f"⌊{quotient}⌋"
        return f"{quotient} + 1 = {self.output}"

    @property
    def padding_text(self) -> str:
        before, after = self.pads if self.padding is None else self.stated_pads
        return f"2·{before}" if before == after else f"{before} + {after}"

    @property
    def misfit(self) -> str:
        """Why the window does not fit."""
        return (
            f"({self.size} + {self.padding_text} − {self.span}) mod {self.stride} = {self.leftover}, which is more "
            f"than the padding of {self.pads[1]}, so the last {self.unseen} of {self.size} pixels would never be seen"
        )


def fitting_strides(axes: Sequence[Window], longest: int = LONGEST_SEARCH) -> list[int]:
    """The three nearest to the present one that fit along every axis."""
    strides = [stride for stride in range(1, longest + 1) if all(axis._replace(stride=stride).fits for axis in axes)]
    present = max(axis.stride for axis in axes)
    return sorted(sorted(strides, key=lambda stride: abs(stride - present))[:3])


def fitting_paddings(axes: Sequence[Window], widest: int = LONGEST_SEARCH) -> list[int]:
    """The two smallest that fit along every axis, and leave no window on padding alone."""
    paddings = range(min(widest + 1, *(axis.span for axis in axes)))
    return [padding for padding in paddings if all(axis._replace(padding=padding).fits for axis in axes)][:2]


def windows(layer: BaseConv | Pool, shape: Shape) -> tuple[Window, ...]:
    """The layer's window along the height and along the width of an input."""
    if isinstance(layer, Pool):
        kernel, stride, dilation = layer.size, layer.stride or layer.size, (1, 1)
    else:
        kernel, stride, dilation = layer.kernel, layer.stride, layer.dilation
    padding = (None, None) if layer.padding == "same" else (0, 0) if layer.padding == "valid" else layer.padding
    ceil = isinstance(layer, Pool) and layer.ceil
    return tuple(
        Window(shape[axis], kernel[axis], stride[axis], padding[axis], dilation[axis], ceil) for axis in (0, 1)
    )


def transposed_cuts(layer: Transposed, axis: int) -> tuple[int, int]:
    """What is cut off the two ends of the (N − 1)·S + F pixels that the kernels cover. Below 0, pixels are added."""
    spare = layer.kernel[axis] - layer.stride[axis]
    if layer.padding == "same":  # to leave N·S
        before = max(spare, 0) // 2
        return before, spare - before
    if layer.padding == "valid":  # as in Keras, a stride beyond the kernel counts in full
        return 0, min(spare, 0) - layer.output_padding
    stated = layer.padding[axis]
    before, after = stated if isinstance(stated, tuple) else (stated, stated)
    return before, after - layer.output_padding


def keras_padding(axes: tuple[Window, ...]) -> str | None:
    """Keras's name for this zero padding, if it has one."""
    if all(axis.padding is not None and not any(axis.pads) for axis in axes):
        return "valid"
    if all(axis.pads == axis._replace(padding=None).pads for axis in axes):
        return "same"
    return None


def cuts_after_valid(layer: Transposed) -> list[tuple[int, int]] | None:
    """For a number as padding, which Keras lacks: what to cut off the result of its `valid` layer."""
    if isinstance(layer.padding, str):
        return None
    cuts = []
    for axis in (0, 1):
        before, after = transposed_cuts(layer, axis)
        cuts.append((before, after + max(layer.stride[axis] - layer.kernel[axis], 0)))
    return cuts if any(map(any, cuts)) else None


def overhang_factors(axes: tuple[Window, ...]) -> list[list[list[float]]] | None:
    """What makes the last averages of `ceil` those of the pixels that are there, and not of the zeros beyond."""
    if not any(axis.overhang for axis in axes):
        return None
    rows, columns = ([1.0] * (axis.output - 1) + [axis.kernel / (axis.kernel - axis.overhang)] for axis in axes)
    return [[[row * column] for column in columns] for row in rows]
