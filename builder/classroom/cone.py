"""A layer's receptive field, traced back through the layers before it."""

from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

from builder.plan.graph import Node
from builder.plan.outline import latest_first
from builder.plan.reach import Span

MOST_PLANES = 6


class Plane(NamedTuple):
    node: Node
    seen: tuple[int, int]  # its rows and columns that one value of the chosen layer depends on, padding included


def cone(chosen: Node) -> list[Plane]:
    """From the input to the chosen layer, along the path that sees farthest. A deep network's is thinned out."""
    path = [chosen]
    while path[-1].inputs:
        maps = [source for source in path[-1].inputs if len(source.output) == 3] or path[-1].inputs
        path.append(max(maps, key=lambda source: source.account.receptive_field))
    rows, columns = _seen_by(chosen, axis=0), _seen_by(chosen, axis=1)
    drawn = [node for node in reversed(path) if len(node.output) == 3 or node is chosen]
    planes = [Plane(node, (rows[node].length, columns[node].length)) for node in drawn]
    planes = _without_repeats(planes, lambda plane: (plane.seen, plane.node.output[:2]))
    if len(planes) > MOST_PLANES:
        planes = _without_repeats(planes, lambda plane: plane.node.output[:2])
    if len(planes) > MOST_PLANES:
        planes = [planes[round(number * (len(planes) - 1) / (MOST_PLANES - 1))] for number in range(MOST_PLANES)]
    return planes


def _seen_by(chosen: Node, axis: int) -> dict[Node, Span]:
    """The part of each earlier layer that one value depends on: the value that sees farthest."""
    lengths = [span.length for span in chosen.account.reach[axis].pattern]
    farthest = lengths.index(max(lengths))
    seen = {chosen: Span(farthest, farthest)}
    for node in latest_first(chosen):
        read = node.account.readings[axis].inputs_of(seen[node])
        for source in node.inputs:
            seen[source] = Span.around([read, seen.get(source, read)])
    return seen


def _without_repeats(planes: list[Plane], look: Callable[[Plane], object]) -> list[Plane]:
    """The first of each run of like planes stays, and so does the chosen layer."""
    kept = [next(alike) for _, alike in groupby(planes, look)]
    if kept[-1] is not planes[-1] and kept[1:] and kept[-1].seen == planes[-1].seen:
        kept.pop()
    return kept if kept[-1] is planes[-1] else [*kept, planes[-1]]
