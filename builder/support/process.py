"""Settings that libraries take only from the whole process, used so that threads leave them as they were."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")

_TURN = threading.RLock()


def one_at_a_time() -> AbstractContextManager[Any]:
    """For a library's block that sets something and puts it back. Of two threads, one would put back the other's."""
    return _TURN


class Borrowed(Generic[Value]):
    """A block that many threads may be in. The first to enter notes the setting, and the last to leave restores it."""

    def __init__(
        self, read: Callable[[], Value], write: Callable[[Value], object], wanted: Value | None = None
    ) -> None:
        self._read, self._write, self._wanted = read, write, wanted
        self._lock, self._inside = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._original = self._read()
                if self._wanted is not None:
                    self._write(self._wanted)
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside and self._read() != self._original:
                self._write(self._original)
