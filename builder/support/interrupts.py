"""Ctrl-C at moments of our choosing. TensorFlow's C code can crash if Python raises it in the middle of a call."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_received: list[int] = []


@contextmanager
def interrupts_deferred() -> Iterator[None]:
    """An interrupt waits for `stop_if_interrupted`, or for the end of this block. A second one does not wait."""
    is_main = threading.current_thread() is threading.main_thread()
    signals = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    taken = [number for number in signals if signal.getsignal(number) is signal.default_int_handler]
    for number in taken:
        signal.signal(number, _remember)
    try:
        yield
        stop_if_interrupted()
    finally:
        for number in taken:
            signal.signal(number, signal.default_int_handler)
        if taken:
            _received.clear()


def stop_if_interrupted() -> None:
    if _received and threading.current_thread() is threading.main_thread():
        raise KeyboardInterrupt


def _remember(number: int, frame: object) -> None:
    if number in _received:  # one Ctrl-C can come as both signals: from the terminal, and passed on by a sweep
        raise KeyboardInterrupt
    _received.append(number)
