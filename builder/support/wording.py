"""How advice is spelled. The library speaks Python, and the command line brings its own spelling."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path


class Wording:
    def argument(self, name: str, value: str | Path | None) -> str:
        return f"`{name}`" if value is None else f"{name}={json.dumps(str(value), ensure_ascii=False)}"

    def setting(self, key: str, value: object) -> str:
        return f'set={{"{key}": {value!r}}}'

    def command(self, name: str, run: Path) -> str:
        return f"builder.open({json.dumps(str(run), ensure_ascii=False)}).{name}()"


PYTHON = Wording()
_current = ContextVar("wording", default=PYTHON)


@contextmanager
def spelled_by(wording: Wording) -> Iterator[None]:
    token = _current.set(wording)
    try:
        yield
    finally:
        _current.reset(token)


def argument(name: str, value: str | Path | None = None) -> str:
    return _current.get().argument(name, value)


def setting(key: str, value: object) -> str:
    return _current.get().setting(key, value)


def command(name: str, run: Path) -> str:
    return _current.get().command(name, run)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
