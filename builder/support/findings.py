"""What a user must know about their data or their run, as values that a run's record keeps."""

from collections.abc import Sequence
from typing import Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict

EXAMPLES_SHOWN = 3
EXAMPLES_STORED = 20

Kind: TypeAlias = Literal[
    "reading", "passed_over", "unreadable", "disputed_labels", "leak", "seen", "few_images", "copies", "groups",
    "parent", "decision", "weights", "augmentation",
]  # fmt: skip


class Finding(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    kind: Kind
    message: str  # has no paths in it, as reports are sent on
    count: int = 0
    examples: tuple[str, ...] = ()

    @classmethod
    def about(cls, kind: Kind, message: str, examples: Sequence[str]) -> Self:
        return cls(kind=kind, message=message, count=len(examples), examples=tuple(map(valid_text, examples)))

    def shortened(self) -> Self:
        return self.model_copy(update={"examples": self.examples[:EXAMPLES_STORED]})

    @property
    def brief(self) -> str:
        """For a terminal. The `data` command has the lists."""
        return self.message if self.kind in ("copies", "disputed_labels", "leak") else str(self)

    def __repr__(self) -> str:
        return f"<{self.kind}: {self.message}>"

    def __str__(self) -> str:
        if self.kind == "unreadable":  # each is a file to mend
            return f"{self.message}: {'; '.join(self.examples)}"
        return f"{self.message}: {some(self.examples, self.count)}" if self.examples else self.message


def some(names: Sequence[str], total: int = 0) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(names[:EXAMPLES_SHOWN])
    hidden = max(total, len(names)) - EXAMPLES_SHOWN
    return f"{shown} and {hidden:,} more" if hidden > 0 else shown


def valid_text(text: str) -> str:
    """A file's name may hold bytes that are not UTF-8, which JSON cannot store."""
    return text.encode(errors="surrogateescape").decode(errors="replace")
