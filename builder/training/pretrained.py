"""A model that no training of ours made: one with the hub's ImageNet weights, or a Keras file as it is."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from builder.catalogue import imagenet_classes
from builder.data import Collection, Split, read_source
from builder.data.images import CentreDecoder, Decoder
from builder.data.pixels import has_deep_pictures
from builder.errors import InputError
from builder.runs.folder import READING_SETTINGS, require_only
from builder.runs.model import TrainedModel
from builder.spec import Config
from builder.spec.loading import Written
from builder.spec.overrides import ZOO_PREFIX, Settings
from builder.spec.pretrained import PINS
from builder.spec.recipe import Normalize
from builder.startup import import_keras
from builder.support.progress import Progress
from builder.support.wording import setting
from builder.training.weight_sources import HubWeights, KerasFile


@dataclass(eq=False, repr=False)
class Pretrained(TrainedModel):
    config: Config
    weights: HubWeights | KerasFile
    needed_normalize: Normalize | None  # None where a Keras file gives no sign of it
    names: tuple[str, ...] = ()  # of its classes, where they are known

    def __repr__(self) -> str:
        return f"<Pretrained model {self.location}: {len(self.classes):,} classes>"

    @property
    def location(self) -> str:
        return str(self.weights.path) if isinstance(self.weights, KerasFile) else ZOO_PREFIX + self.config.name

    @property
    def classes(self) -> tuple[str, ...]:
        assert self.config.head
        count = 2 if self.config.task_kind.has_fixed_outputs else self.config.head.outputs or 1
        return self.names or tuple(map(str, range(count)))

    @property
    def weights_identity(self) -> str:
        """A Keras file can be given other names for its outputs, and another scale for its pixels."""
        facts = f"{self.weights.checksum} {self.names} {self.normalize} {self.decoder.pixel_range}"
        return hashlib.sha256(facts.encode()).hexdigest()

    @property
    def normalize(self) -> Normalize:
        normalize = self.config.data.normalize or self.needed_normalize
        if normalize is None:
            unit, raw = setting("data.normalize", "none"), setting("data.normalize", "{mean: 0, std: 0.00392157}")
            raise InputError(
                f"{self.location}: does not say how its pixels are scaled; for 0..1 add {unit}, and for 0..255 {raw}"
            )
        return normalize.for_channels(self.config.input[2])

    def require_right_pixels(self, pictures: Split) -> None:
        """Holds what a Keras file's layers or name suggest against these pictures, unless the user has said it."""
        if isinstance(self.weights, KerasFile) and not self.config.data.normalize:
            import_keras()
            from builder.training.pixel_ranges import PixelRanges

            PixelRanges(self.weights.path, pictures, self.config).require_presumed()

    def config_with(self, data: Path | str | None, settings: Settings = ()) -> Config:
        require_only((*READING_SETTINGS, "data.normalize", "data.pixel_range"), settings)
        return Written.of(self.config).changed(settings, data).config()

    def on(self, data: Path | str | None, settings: Settings) -> Self:
        return replace(self, config=self.config_with(data, settings))

    def read_data(self, progress: Progress) -> Collection:
        """The config's source. ImageNet's classes may be named by their numbers in WordNet."""
        collection = read_source(self.config, progress, decoder=self.decoder)
        if self.config.data.pixel_range == "measure" and has_deep_pictures(collection):
            whole, part = setting("data.pixel_range", "type"), setting("data.pixel_range", "[0, 4095]")
            raise InputError(
                f"{self.location}: does not say which value is white in pictures of more than 8 bits; "
                f"for their type's whole range add {whole}, and for 12 bits {part}"
            )
        return replace(collection, classes=tuple(imagenet_classes().get(name, name) for name in collection.classes))

    def named_for(self, collection: Collection) -> Self:
        """A Keras file has no names for its outputs. Keras numbers class folders in the order of their letters."""
        if self.names or set(collection.classes) <= set(self.classes):
            return self
        if len(collection.classes) != len(self.classes):
            raise InputError(
                f"{self.location}: tells {len(self.classes):,} classes apart, and the data has "
                f"{len(collection.classes):,}; give it every class, or name each by its output's number, from 0"
            )
        is_class = self.config.task_kind.labels == "class"
        return replace(self, names=tuple(sorted(collection.classes)) if is_class else collection.classes)

    @property
    def decoder(self) -> Decoder:
        decoder = super().decoder
        if isinstance(self.weights, HubWeights):
            return CentreDecoder(decoder.shape, "crop", decoder.pixel_range, share=PINS[self.weights.repository].crop)
        return decoder

    def lacking(self, what: str) -> InputError:
        name = self.location.removeprefix(ZOO_PREFIX)
        return InputError(
            f"{name}: has weights that were trained elsewhere, and {what}. "
            f"Fine-tune it, by training {name} from {name} on your own images, and use that run"
        )
