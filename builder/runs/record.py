"""What run.json holds. Stored runs must open in every later version: add fields with defaults, or raise FORMAT."""

import json
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from builder.errors import InputError
from builder.spec.recipe import Lighting, Normalize
from builder.support.findings import Finding
from builder.tasks.rules import Rule
from builder.tasks.scores import Scores

FORMAT = 2
RECORD = "run.json"


class Part(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Device(Part):
    kind: Literal["cpu", "gpu"]
    name: str
    backend: str
    precision: str
    xla: bool
    count: int = 1  # that share each batch
    halves_batches: bool = False  # each of two cores takes a half, with batch statistics of its own

    def __str__(self) -> str:
        compiler = "XLA" if self.xla else "no XLA"
        return f"{self.kind.upper()} ({self.name}), {self.precision}, {self.backend}, {compiler}"


class SplitFacts(Part):
    images: int
    fingerprint: str


class DataFacts(Part):
    source: str
    title: str | None = None  # where the source's name alone would mislead
    fingerprint: str  # of all images and labels, however they are split
    classes: tuple[str, ...]
    normalize: Normalize
    lighting: Lighting | None = None  # older runs do not say
    splits: dict[str, SplitFacts]
    # Of two classes: the fingerprints of all images and of the test images, with the classes in the other order.
    swapped: tuple[str, str] | None = None
    # What each number among labels from Python stands for; empty where they are the names. Older runs do not say.
    label_names: tuple[str, ...] | None = None
    has_first_reading: bool | None = None  # whether it was read as release 0.1.0 did. Migrating an older run sets it


class Timing(NamedTuple):
    """In milliseconds. Eight calls in ten lie between the last two."""

    median: float
    low: float
    high: float

    def __str__(self) -> str:
        return (
            f"{self.median:,.3g} ms ({self.low:,.3g} to {self.high:,.3g})"
            if self.high < 999
            else f"{self.median:,.0f} ms"
        )


class Export(Part):
    path: str  # relative to the run's folder
    bytes: int
    checksum: str | None = None  # of the file as it was verified; a SavedModel has none
    images: int  # that it was compared on
    max_difference: float
    agreement: float | None
    points_lost: float | None = None  # of the validation score, by int8
    points_at_risk: float | None = None  # the same, as the model's own probabilities expect it on all the images
    float_operations: list[str] = []  # of an int8 export: those that LiteRT has no integer form of
    # The main score of test images from their original files, resized with and without antialiasing.
    resized: dict[str, float] = {}
    resized_score: str = "score"  # its name, which older runs do not have
    latency_ms: float
    processor: str  # that the latency was measured on

    def __repr__(self) -> str:
        return f"<Export {self.path}: verified on {self.images:,} images>"

    def __fspath__(self) -> str:
        return self.path


class Parent(Part):
    """The run that a fine-tuned one started from."""

    name: str
    path: str  # relative to the run's folder, so that the two can be moved together
    weights: str  # their checksum, which holds wherever that run is now


class Conditions(Part):
    """The main score of some test images, as they are and under worse conditions."""

    images: int
    score: str
    values: dict[str, float]


class Record(Part):
    format: int = FORMAT
    status: Literal["training", "trained", "failed"] = "training"
    started: str
    seed: int
    versions: dict[str, str]
    device: Device
    earlier_devices: list[Device] = []  # of a run that was resumed elsewhere
    data: DataFacts
    findings: list[Finding] = []
    parent: Parent | None = None
    epochs: int
    batch_size: int
    steps_per_epoch: int
    epochs_trained: int | None = None  # fewer than `epochs` after early stopping
    best_epoch: int | None = None
    train_seconds: float | None = None  # all epochs, with compiling and validation
    first_call_seconds: float | None = None  # mostly compiling
    kernels: Literal["float32", "float16"] = "float32"  # in model.keras, which the scores are those of
    validation: Scores | None = None
    test: Scores | None = None
    test_augmented: Scores | None = None
    conditions: Conditions | None = None
    rule: Rule = Field(default_factory=Rule)
    rule_on_test: dict[str, float] = {}  # `accepted`, and the share that each of the decision's goals reached
    exports: dict[str, Export] = {}
    checksums: dict[str, str] = {}  # of the run's own files; format 1 has none

    def __repr__(self) -> str:
        return f"<Record: {self.status}, started {self.started}>"


def is_run(folder: Path | str) -> bool:
    return Path(folder, RECORD).is_file()


def read_record(folder: Path) -> Record:
    path = folder / RECORD
    try:
        values = json.loads(path.read_bytes())
        if isinstance(values, dict) and isinstance(found := values.get("format"), int) and found > FORMAT:
            raise InputError(f"{path}: has run format {found}, and this version reads up to {FORMAT}; upgrade")
        return Record.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path}: is damaged: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is damaged: {error}") from None
