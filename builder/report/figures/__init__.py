"""Matplotlib figures, in one style. None of them goes through pyplot, so none needs a screen."""

import base64
import functools
import io
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import matplotlib
from matplotlib.figure import Figure
from PIL import Image

from builder.errors import InputError
from builder.report.text import printable
from builder.support.files import replacing
from builder.support.process import one_at_a_time

INK, MUTED, RULE = "#1f2933", "#616e7c", "#d9dee4"
STYLE: Any = {
    "text.parse_math": False,  # a $ in a user's name is a dollar sign
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "builder",
    "font.size": 9,
    "text.color": INK,
    "axes.titlesize": 10,
    "axes.labelcolor": INK,
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "grid.color": RULE,
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "image.interpolation": "nearest",
    "figure.constrained_layout.h_pad": 0.07,
    "figure.constrained_layout.w_pad": 0.07,
    "savefig.dpi": 150,
}
ENDINGS = (".png", ".svg")
FRAME_MILLISECONDS = 900

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Drawing(Figure):
    """Shows itself in a notebook, where a plain Figure waits for pyplot to be set up."""

    def _repr_png_(self) -> bytes:
        return rendered(self, "png")


def styled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @functools.wraps(function)
    def in_style(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        with one_at_a_time(), matplotlib.rc_context(STYLE):
            return function(*arguments, **options)

    return in_style


def label(text: str, longest: int = 28) -> str:
    """A user's text, shortened in the middle, where names differ least."""
    text = printable(text)
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[-(longest // 2 - 1) :]}"


@styled
def rendered(figure: Figure, format: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=format, metadata={"Date": None} if format == "svg" else None)
    return buffer.getvalue()


def require_picture_name(path: Path, endings: tuple[str, ...] = ENDINGS) -> None:
    if path.suffix.lower() not in endings:
        raise InputError(f"{path}: a picture's name ends in {' or '.join(endings)}")


def save_animation(figures: Iterable[Figure], path: Path) -> None:
    """As a GIF that plays for ever. The figures need to have one size."""
    first, *others = (Image.open(io.BytesIO(rendered(figure, "png"))).convert("RGB").quantize() for figure in figures)
    with replacing(path) as draft:
        first.save(draft, "GIF", save_all=True, append_images=others, duration=FRAME_MILLISECONDS, loop=0)


def save_figure(figure: Figure, path: Path) -> None:
    require_picture_name(path)
    with replacing(path) as draft:
        draft.write_bytes(rendered(figure, path.suffix.lower()[1:]))


def embedded(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def embedded_figure(figure: Figure) -> str:
    """As the address of an <img>."""
    return embedded(rendered(figure, "svg"), "svg+xml")
