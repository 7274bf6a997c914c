"""Which input pixels a layer's outputs depend on, along one axis. The receptive field is the widest such span."""

import math
from collections.abc import Sequence
from typing import NamedTuple

# Each stride multiplies the receptive field, so a deep network's can have thousands of digits. Counting stops here.
FIELD_DIGITS = 15
UNCOUNTED = 10**FIELD_DIGITS + 1  # stands for any larger field or jump
LONGEST_PATTERN = 256


class Span(NamedTuple):
    first: int
    last: int

    @property
    def length(self) -> int:
        return self.last - self.first + 1

    @classmethod
    def around(cls, spans: Sequence["Span"]) -> "Span":
        return cls(min(span.first for span in spans), max(span.last for span in spans))


class Reading(NamedTuple):
    """Output p reads the inputs from ⌊(p·stride + low)/factor⌋ to ⌊(p·stride + high)/factor⌋."""

    low: int = 0
    high: int = 0
    stride: int = 1  # 0 where all outputs read the same inputs
    factor: int = 1  # above 1 where the map grows

    @classmethod
    def of_all(cls, size: int) -> "Reading":
        return cls(high=size - 1, stride=0)

    def inputs_of(self, outputs: Span) -> Span:
        first = (outputs.first * self.stride + self.low) // self.factor
        last = (outputs.last * self.stride + self.high) // self.factor
        return Span(first, last)


class Reach(NamedTuple):
    """The pixels that each output sees. After upsampling, neighbours see unlike spans, in a pattern that repeats."""

    pattern: tuple[Span, ...] = (Span(0, 0),)  # of the first outputs
    jump: int = 1  # pixels from one repeat of the pattern to the next

    @property
    def field(self) -> int:
        return min(max(span.length for span in self.pattern), UNCOUNTED)

    @property
    def is_even(self) -> bool:
        return len(self.pattern) == 1

    def pixels_of(self, outputs: Span) -> Span:
        repeats, place = divmod(outputs.first, len(self.pattern))
        first = self.pattern[place].first + repeats * self.jump
        repeats, place = divmod(outputs.last, len(self.pattern))
        return Span(first, self.pattern[place].last + repeats * self.jump)

    def after(self, reading: Reading) -> "Reach":
        """The reach of a layer that reads this one."""
        period = len(self.pattern) * reading.factor
        length = period // math.gcd(period, reading.stride) if self.jump else 1
        jump = min(length * reading.stride // period * self.jump, UNCOUNTED)
        if length > LONGEST_PATTERN:  # one span that is wide enough stands for them all
            first, last = self.pixels_of(reading.inputs_of(Span(0, 0)))
            return Reach((Span(first - self.jump, last + self.jump),), -(-jump // length))
        outputs = (Span(place, place) for place in range(length))
        return Reach(tuple(self.pixels_of(reading.inputs_of(output)) for output in outputs), jump)


def joined(branches: Sequence[Reach]) -> Reach:
    """Where branches meet, an output sees all that they see."""
    length = math.lcm(*(len(branch.pattern) for branch in branches))
    jump = max(branch.jump * length // len(branch.pattern) for branch in branches)
    pattern = [
        Span.around([branch.pixels_of(Span(place, place)) for branch in branches])
        for place in range(min(length, LONGEST_PATTERN))
    ]
    if length > LONGEST_PATTERN:
        return Reach((Span.around(pattern),), -(-jump // length))
    return Reach(tuple(pattern), min(jump, UNCOUNTED))
