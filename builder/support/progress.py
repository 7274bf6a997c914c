"""How long jobs tell their caller what is happening. This base class says nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

# It gets each epoch's figures, and stops the training by returning True.
OnEpoch: TypeAlias = Callable[[dict[str, float]], object]


class Progress:
    verbose = False  # whether the libraries' own log lines are wanted too

    def note(self, text: str) -> None:
        """One line that is worth keeping."""

    def curves(self, history: list[dict[str, float]], epochs: int) -> None:
        """Every epoch's figures so far, of a training that is planned to take `epochs`."""

    @contextmanager
    def task(self, title: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
        """Yields a function to call with each amount of work that is finished."""
        yield lambda amount: None


SILENT = Progress()
