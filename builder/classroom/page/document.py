"""The file that the editor shows, and the files that it extends."""

import io
import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from builder.errors import InputError
from builder.plan import Plan, plan_written
from builder.spec import ConfigError
from builder.spec.document import read_document, read_file
from builder.spec.loading import Written
from builder.spec.overrides import Catalogue, config_file, extended
from builder.spec.places import Place, Value
from builder.support import limits
from builder.support.files import replacing

UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")


@dataclass(frozen=True)
class Problem:
    line: int | None  # in the editor
    message: str


class Document:
    """Each open page has its own, so that a save from one is a change elsewhere to the other."""

    def __init__(self, path: Path, catalogue: Catalogue, *, is_writable: bool) -> None:
        self.path, self.is_writable, self.zoo = path, is_writable, catalogue
        self.parent: Value | None = None
        self.extended_contents: dict[Path, bytes | None] = {}
        self.saved_text = self.read()  # the file's text that the editor's began as
        self.trust_extends()

    @property
    def catalogue(self) -> Catalogue:
        return self.zoo._replace(readable=frozenset(self.extended_contents))

    def read(self) -> str:
        content = _content_of(self.path)
        if content is None:
            raise InputError(f"{self.path}: cannot be read, or is larger than {limits.CONFIG_BYTES:,} bytes")
        encoding = "utf-16" if content.startswith(UTF16_MARKS) else "utf-8-sig"
        try:
            return io.TextIOWrapper(io.BytesIO(content), encoding).read()
        except UnicodeError:
            raise InputError(f"{self.path}: is not UTF-8; save it as that") from None

    def trust_extends(self) -> None:
        """Takes the right to read the files that the file extends. Typing and saving on the page never give it."""
        with suppress(ConfigError):
            self.parent = read_file(self.path, []).get("extends")
        self.follow_extended_files()

    def follow_extended_files(self) -> bool:
        """Whether any has changed since the last call."""
        contents, parent = {}, self.parent
        with suppress(ConfigError):
            for _ in range(limits.EXTENDS_CHAIN):
                if parent is None:
                    break
                path = config_file(parent, self.zoo)
                contents[Path(os.path.abspath(path))] = _content_of(path)  # noqa: PTH100 (a link is not followed)
                parent = read_file(path, []).get("extends")
        has_changed = contents != self.extended_contents
        self.extended_contents = contents
        return has_changed

    def save(self, text: str) -> None:
        if not self.is_writable:
            raise InputError("this config belongs to the zoo or to a run; download a copy")
        target = self.path.resolve()
        line_end = "\r\n" if b"\r\n" in (_content_of(target) or b"") else "\n"
        try:
            with replacing(target) as draft:
                draft.write_text(text, encoding="utf-8", newline=line_end)
                if target.exists():
                    if self.read() not in (self.saved_text, text):
                        raise InputError(f"{self.path.name} was changed elsewhere, so it was not overwritten")
                    if not os.access(target, os.W_OK):
                        raise InputError(f"{self.path.name} is read-only")
                    shutil.copymode(target, draft)
        except OSError as error:
            raise InputError(f"{self.path.name} cannot be written: {error.strerror}") from None
        self.saved_text = text

    def calculated(self, text: str) -> tuple[Plan | None, list[Problem]]:
        problems: list[str] = []
        try:
            document = read_document(
                text.encode(errors="replace"), Place(str(self.path), self.path.parent, 1), problems
            )
            written = Written(
                extended(document, self.catalogue, problems, (self.path,)), self.path.stem, tuple(problems)
            )
            plan = plan_written(written, self.catalogue)
        except ConfigError as error:
            return None, list(map(self._located, error.problems))
        except (OSError, ValueError) as error:  # a typed path that the system refuses
            return None, [Problem(None, str(error))]
        return plan, list(map(self._located, plan.wrong_expectations))

    def _located(self, problem: str) -> Problem:
        found = re.match(rf"{re.escape(str(self.path))}(?::(\d+))?: ", problem)
        if found is None:
            return Problem(None, problem)
        return Problem(
            int(found[1]) if found[1] else None, problem[found.end() :].replace(str(self.path), self.path.name)
        )


def _content_of(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            content = file.read(limits.CONFIG_BYTES + 1)
    except OSError:
        return None
    return content if len(content) <= limits.CONFIG_BYTES else None
