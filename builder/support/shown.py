"""What the Python interface hands out can be printed, and shows itself in a notebook."""

from collections.abc import Callable
from typing import ClassVar


class Shown:
    """The views know every part, so `builder.report` brings them, and no part has to know of it."""

    views: ClassVar[dict[str, Callable[[object], str]]] = {}

    def __str__(self) -> str:
        return Shown.views.get("text", repr)(self)

    def _repr_html_(self) -> str | None:
        return Shown.views["html"](self) if Shown.views else None
