"""What travels inside every export, so that it can be used without its run."""

import hashlib
from pathlib import Path

from pydantic import BaseModel

from builder.data import ARRAYS
from builder.data.images import Decoder
from builder.runs import Run
from builder.spec import Config
from builder.spec.config import Head, Task
from builder.spec.fields import Count
from builder.spec.places import Null, Origin, Place
from builder.spec.recipe import Data

CARD_NAME = "builder.json"


class Card(BaseModel):
    task: Task
    classes: tuple[str, ...]
    input: tuple[Count, Count, Count]
    resize: str
    weights: str  # identifies the run's model
    public_data: Data | None  # a folder's path is private, and means nothing elsewhere

    @classmethod
    def of(cls, run: Run) -> "Card":
        data = run.config.data
        with run.model_file.open("rb") as file:
            weights = hashlib.file_digest(file, "sha256").hexdigest()
        return cls(
            task=run.config.task,
            classes=run.record.data.classes,
            input=run.config.input,
            resize=data.resize,
            weights=weights,
            public_data=None if Path(data.source).is_absolute() or data.source == ARRAYS else data,
        )

    @property
    def decoder(self) -> Decoder:
        return Decoder(self.input, self.resize)

    def config(self, path: Path, source: str | None) -> Config:
        """Enough of a config to read data for this export."""
        data = self.public_data if source is None else Data.model_validate({"source": source, "resize": self.resize})
        assert data
        origin = Origin(Null().at(Place(str(path), path.parent)))
        return Config(input=self.input, layers=(), head=Head(task=self.task), data=data, origin=origin)
