"""Arranges a plan for drawing: which layers are volumes, which repeats fold up, and each volume's lane."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby

from builder.plan import Node, Plan
from builder.plan.outline import segments
from builder.report.summary import details

MINOR = {
    "norm",
    "activation",
    "dropout",
    "shortcut",
    "layer_scale",
    "stochastic_depth",
    "rescale",
    "shuffle",
}  # told under the volume before them
FOLD_FROM = 14  # volumes; a shorter network is drawn in full


@dataclass(eq=False)
class Volume:
    node: Node
    sources: list["Volume | None"]  # None is whatever comes before its piece
    words: list[str]
    params: int  # of its own layer
    column: int = 0
    lane: int = 0
    layers: set[str] = field(default_factory=set)  # the others that it stands for
    other_params: Counter[str] = field(default_factory=Counter)  # of those, by a short name for their kind
    title: str = ""  # these two take the place of its layer's name and type
    kind: str = ""


@dataclass
class Piece:
    """Volumes with one way in and one way out. It stands for `copies` like it."""

    volumes: list[Volume] = field(default_factory=list)
    copies: int = 1
    params: int = 0


def pieces(plan: Plan) -> list[Piece]:
    found = [Piece([Volume(plan.input, [], [], 0)])]
    parts = segments(plan)
    for segment, following in zip(parts, [*parts[1:], []], strict=False):
        is_minor = segment[-1].type in MINOR
        if is_minor and len(found[-1].volumes) > 1 and len(following) == 1:
            following[:0] = segment  # told under the next layer, so that the block stays like those before it
            continue
        if is_minor:
            for node in segment:
                _absorb(found[-1].volumes[-1], node)
        else:
            found.append(piece_of(segment))
        found[-1].params += sum(node.account.params for node in segment)
    if sum(len(piece.volumes) for piece in found) < FOLD_FROM:
        return found
    folded = []
    for _, alike in groupby(found, _pattern):
        *earlier, last = alike
        last.copies, last.params = len(earlier) + 1, last.params + sum(piece.params for piece in earlier)
        folded.append(last)
    return folded


def _absorb(volume: Volume, node: Node) -> None:
    words = details(node).split()
    if node.type == "shortcut":
        words = ["padded", "skip,"]
    elif node.type == "norm":
        words[0] = f"{words[0][0].upper()}N"
    elif node.type != "activation":  # their details do not say what they are
        words = ["\N{NO-BREAK SPACE}".join([node.type.replace("_", "\N{NO-BREAK SPACE}"), *words[:1]])]
    volume.words += words
    volume.layers.add(node.name)
    if node.account.params:
        volume.other_params["scale" if node.type == "layer_scale" else words[0]] += node.account.params


def piece_of(segment: list[Node]) -> Piece:
    piece = Piece()
    shown_as: dict[Node, Volume | None] = {}
    waiting: dict[Node, list[Node]] = {}  # minor layers at the start of a branch, told under the volume after them
    uses = [source for node in segment for source in node.inputs]
    continued: set[Volume | None] = set()
    lanes = 0
    for node in segment:
        sources = [shown_as.get(source) for source in node.inputs]
        earlier = [minor for source in node.inputs for minor in waiting.get(source, [])]
        if node.type in MINOR:
            shown_as[node] = sources[0]
            if sources[0] and not earlier and uses.count(node.inputs[0]) == 1:
                _absorb(sources[0], node)
            else:
                waiting[node] = [*earlier, node]
            continue
        volume = shown_as[node] = Volume(node, sources, [], node.account.params)
        for minor in earlier:
            _absorb(volume, minor)
        volume.words += ["→"] * bool(earlier and len(sources) == 1) + details(node).split()
        volume.column = 1 + max(source.column if source else -1 for source in sources)
        volume.lane = min(source.lane if source else 0 for source in sources)
        if len(sources) == 1 and sources[0] in continued:
            volume.lane = lanes = lanes + 1
        continued.update(sources if len(sources) == 1 else ())
        piece.volumes.append(volume)
    return piece


def _pattern(piece: Piece) -> object:
    """Blocks that differ only in their channels are alike, as DenseNet's are; single layers have to be equal."""
    shape = slice(None) if len(piece.volumes) == 1 else slice(-1)
    return [(volume.node.type, volume.words, volume.node.output[shape]) for volume in piece.volumes]
