"""The `data`, `train` and `decision` sections."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeAlias

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    SerializerFunctionWrapHandler,
    Tag,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_serializer,
    model_validator,
)

from builder.spec.fields import AnyCase, Count, OneOrMany, Positive, Section, Seed, Share, Whole, lowered, typed
from builder.spec.reading import Classes, Patterns

PixelRange: TypeAlias = Literal["measure", "type"] | tuple[float, float]

FLIP_EFFECTS = {"keep": (1, 0), "negate": (-1, 0), "complement": (-1, 1)}  # on a target: a factor and an offset
MOST_SIZES = 20  # that images grow through
KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")
ARRAYS = "arrays"  # the source that a run records when its data came from Python
YOUR_IMAGES = "yours"  # the source of a recipe that has no data of its own


def _flip(value: Any) -> Any:
    spellings = dict.fromkeys(("true", "yes", "on"), "random") | dict.fromkeys(("false", "no", "off"), "none")
    return spellings.get(str(value).lower(), lowered(value))


def _normalize(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value.lower() not in ("measure", "none"):
        raise ValueError(f"'{value}' should be measure, none, or stated values such as {{mean: 0.5, std: 0.5}}")
    return None if value.lower() == "measure" else {"mean": 0, "std": 1}


def _word_or_number(expected: str) -> WrapValidator:
    """One message for both forms, where pydantic would give one for each."""

    def validated(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate(lowered(value))
        except ValidationError:
            raise ValueError(f"{value!r} should be {expected}") from None

    return WrapValidator(validated)


def _pixel_range(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    with suppress(ValidationError):
        found = validate(lowered(value))
        if isinstance(found, str) or found[0] < found[1]:
            return found
    raise ValueError(f"{value!r} should be measure, type, or [black, white] such as [0, 4095]")


class Normalize(Section):
    """Pixels in 0..1 become (x − mean) / std. One number, or one for each channel."""

    mean: Annotated[tuple[float, ...], OneOrMany]
    std: Annotated[tuple[Positive, ...], OneOrMany]
    bgr: bool = Field(False, description="A Keras file's weights take blue first. They are turned to take red first.")

    def for_channels(self, channels: int) -> "Normalize":
        """Grey pictures take the average of the colours' values."""
        mean, std = (
            (round(sum(values) / 3, 12),) if (len(values), channels) == (3, 1) else values * (channels // len(values))
            for values in (self.mean, self.std)
        )
        return Normalize(mean=mean, std=std, bgr=self.bgr)

    @model_serializer(mode="wrap")
    def _without_the_usual_order(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in serialize(self).items() if key != "bgr" or value}


class Lighting(NamedTuple):
    """The lowest and the highest brightness, contrast and colour among some pictures, each in 0..1."""

    lowest: tuple[float, ...]
    highest: tuple[float, ...]


class Augment(Section):
    """Drawn anew for each training image in each epoch."""

    flip: Annotated[Literal["none", "random", "alternate", "auto"], BeforeValidator(_flip)] = "none"
    flip_targets: Annotated[tuple[Annotated[Literal["keep", "negate", "complement"], AnyCase], ...], OneOrMany] = Field(
        (), description="What a flip does to regression targets: one word, or one for each."
    )
    shift: Whole = Field(0, description="The most pixels to move by, with reflected edges.")
    cutout: Whole = Field(0, description="The side of a square that is filled with the mean colour.")
    flip_vertical: bool = Field(False, description="Turns half of the images upside down, as a mirror does.")
    crop: Annotated[float, Field(ge=0.05, le=1)] = Field(
        1, description="The least share of the area that a crop keeps."
    )
    rotate: Annotated[float, Field(ge=0, le=180)] = Field(0, description="The most degrees to turn by, either way.")
    brightness: Annotated[
        Literal["auto"] | Share, _word_or_number("auto, or a share of at least 0 and less than 1")
    ] = Field(0.0, description="The most that brightness changes by, as a share. With auto, the data decides.")
    contrast: Share = Field(0, description="The most that contrast changes by, as a share.")
    colour: Share = Field(0, description="The most that saturation changes by; the tint changes by a quarter of it.")
    mixup: Share = Field(0, description="The share of images that are blended with another.")
    cutmix: Share = Field(0, description="The share of images that get a patch of another.")
    aliasing: Annotated[float, Field(ge=0, le=1)] = Field(
        0.5, description="The share of your own pictures that are shrunk as a phone does it, without antialiasing."
    )

    @model_validator(mode="before")
    @classmethod
    def _flip_targets_ask_for_a_flip(cls, values: Any) -> Any:
        return {"flip": "alternate"} | values if isinstance(values, dict) and values.get("flip_targets") else values

    @property
    def in_words(self) -> str:
        used = self.model_dump(exclude={"flip_targets", "aliasing"}, exclude_defaults=True)
        return ", ".join(f"{key} {value}" for key, value in used.items())

    @property
    def most_brightness(self) -> float:
        return 0 if self.brightness == "auto" else self.brightness

    @property
    def warps(self) -> bool:
        return self.crop < 1 or self.rotate > 0

    @property
    def mixes(self) -> bool:
        return self.mixup > 0 or self.cutmix > 0

    @property
    def is_for_photos(self) -> bool:
        return self.warps or self.mixes or any((self.flip_vertical, self.most_brightness, self.contrast, self.colour))

    @model_validator(mode="after")
    def _mixes_each_image_once(self) -> Self:
        if self.mixup + self.cutmix > 1:
            raise ValueError("mixup and cutmix are shares of the images, so together they are at most 1")
        return self


class Data(Section):
    source: str = Field("cifar10", min_length=1, description="A folder, a CSV file, digits, or a TFDS name.")
    validation: Annotated[Share, Field(gt=0)] = Field(0.1, description="Share of training images held out.")
    min_validation: Whole = Field(
        200, description="Of your own images, this many are held out, up to a fifth. 0 where `validation` is given."
    )
    test: Annotated[Share, Field(gt=0)] = Field(0.2, description="Share held out where there is no test set.")
    seed: Seed = Field(0, description="Decides the splits, so that every training seed sees the same ones.")
    resize: Annotated[Literal["stretch", "crop", "pad"], AnyCase] = "stretch"
    columns: Annotated[tuple[str, ...], OneOrMany] = Field((), description="The label columns of a CSV file.")
    positive: str | None = Field(
        None, description="The class that a binary model detects, and that `decision.recall` seeks."
    )
    skip_unreadable: bool = False
    layout: Annotated[str | None, AnyCase] = Field(None, description="Chooses where a source can be read in two ways.")
    pattern: Patterns = Field((), description="What each part of a path is, as in '{group}/{label}/*'.")
    classes: Classes = Field(
        default_factory=dict, description="Each class with the labels that become it, as in {ok: 0, defect: '> 0'}."
    )
    group: str | None = Field(
        None, description="A column, or a pattern in the path, whose images stay in one split; or none."
    )
    copies: Annotated[Literal["near", "exact"], AnyCase] = Field(
        "near", description="Which copies of a picture stay in one split, and count as seen."
    )
    pixel_range: Annotated[PixelRange, WrapValidator(_pixel_range)] = Field(
        "measure", description="The values that are black and white in pictures of more than 8 bits."
    )
    normalize: Annotated[Normalize | None, BeforeValidator(_normalize)] = Field(
        None, description="By default, measured on the training part."
    )
    augment: Augment = Field(default_factory=Augment)

    @model_validator(mode="before")
    @classmethod
    def _a_stated_share_is_exact(cls, values: Any) -> Any:
        return {"min_validation": 0} | values if isinstance(values, dict) and "validation" in values else values

    @model_validator(mode="after")
    def _labels_have_one_source(self) -> Self:
        if self.has_labels_in_pattern and (self.layout or self.columns):
            raise ValueError("`pattern` has a {label}, so `layout` and `columns` would have no effect; remove one")
        return self

    @property
    def has_labels_in_pattern(self) -> bool:
        return any("{label}" in pattern for pattern in self.pattern)

    @property
    def is_public(self) -> bool:
        """Loading makes a path absolute, and leaves the name of a published data set as it is."""
        return not Path(self.source).is_absolute() and self.source not in (ARRAYS, YOUR_IMAGES)


class Sgd(Section):
    type: Literal["sgd"] = "sgd"
    momentum: Share = 0.9
    nesterov: bool = False

    @model_validator(mode="after")
    def _nesterov_has_momentum(self) -> Self:
        if self.nesterov and not self.momentum:
            raise ValueError("nesterov has no effect without momentum; set a momentum or remove it")
        return self


class Adam(Section):
    type: Literal["adam", "adamw"] = "adam"
    beta1: Share = 0.9
    beta2: Share = 0.999
    epsilon: Positive = 1e-8


class RmsProp(Section):
    type: Literal["rmsprop"] = "rmsprop"
    rho: Share = 0.9
    momentum: Share = 0
    epsilon: Positive = 1e-7


class Muon(Section):
    """Orthogonalised steps for hidden kernels; another optimizer for biases, norms and the output layer."""

    type: Literal["muon"] = "muon"
    momentum: Share = 0.6
    others: Annotated[Literal["adam", "sgd"], AnyCase] = "adam"
    bias_rate: Positive | None = Field(None, description="The learning rate of biases and norms.")
    output_rate: Positive | None = Field(None, description="The learning rate of the output layer's kernel.")


class Smooth(Section):
    type: Literal["constant", "linear", "cosine"] = "linear"
    warmup: Share = Field(0, description="The share of all steps over which the rate rises from zero.")


class Step(Section):
    type: Literal["step"] = "step"
    warmup: Share = 0
    at: Annotated[tuple[Share, ...], OneOrMany] = Field((0.5, 0.75), description="Shares of all steps.")
    factor: Positive = 0.1


Optimizer: TypeAlias = Sgd | Adam | RmsProp | Muon
Schedule: TypeAlias = Smooth | Step
DEFAULT_TYPES = {"optimizer": "muon", "schedule": "linear"}
DEFAULT_RATES = {"sgd": 0.02, "adam": 0.002, "adamw": 0.002, "rmsprop": 0.001, "muon": 0.1}


class Epochs(Section):
    """For data of any size: as many epochs as it takes to make `min_steps`."""

    at_least: Count = 10
    min_steps: Count = 500


class BatchSize(Section):
    """Shrinks where that helps to make `min_steps`, before any epochs are added."""

    at_most: Count = 128
    at_least: Count = 32


class Grow(Section):
    """The training is cut into equal parts, each with images of its own size."""

    sizes: Annotated[tuple[Annotated[float, Field(gt=0, le=1)], ...], OneOrMany] = Field(
        (1,), min_length=1, max_length=MOST_SIZES, description="Shares of the input's height and width."
    )
    min_images: Whole = Field(0, description="With fewer training images, they keep their full size.")


def _grow(value: Any) -> Any:
    return value if isinstance(value, dict | Section) else {"sizes": value}


_Exact = Annotated[Count, Tag("exact")]


def _exact_or(tag: str) -> Discriminator:
    return Discriminator(lambda value: tag if isinstance(value, dict | Section) else "exact")


class Train(Section):
    epochs: Annotated[_Exact | Annotated[Epochs, Tag("epochs")], _exact_or("epochs")] = Field(default_factory=Epochs)
    batch_size: Annotated[_Exact | Annotated[BatchSize, Tag("batchsize")], _exact_or("batchsize")] = Field(
        default_factory=BatchSize
    )
    optimizer: Annotated[Optimizer, Field(discriminator="type"), typed(DEFAULT_TYPES["optimizer"])] = Field(
        default_factory=Muon
    )
    learning_rate: Positive | None = Field(None, description="By default, one that suits the optimizer.")
    schedule: Annotated[Schedule, Field(discriminator="type"), typed(DEFAULT_TYPES["schedule"])] = Field(
        default_factory=Smooth
    )
    grow: Annotated[Grow, BeforeValidator(_grow)] = Field(default_factory=Grow)
    weight_decay: Annotated[float, Field(ge=0)] = 0
    label_smoothing: Share = 0
    patience: Count | None = Field(None, description="Stop after this many epochs without a better score.")
    tensorboard: bool = False
    class_weights: Annotated[Literal["none", "balanced"], AnyCase] = "none"
    start_from: str | None = Field(
        None, min_length=1, description="A run, timm weights or a Keras file, for the model's body."
    )
    freeze_body: bool = Field(False, description="Train only the head.")
    keep_head: bool = Field(True, description="Start from the head of start_from too, if it has the same classes.")
    fit_head: bool = Field(False, description="An extra first epoch fits the head on features that are computed once.")
    tuned_share: Annotated[float, Field(gt=0, le=1)] = Field(
        1, description="The share of the layers, counted from the output, that the steps change."
    )
    first_layer_rate: Annotated[float, Field(gt=0, le=1)] = Field(
        1, description="Rates fall layer by layer from the output, to this share of the learning rate."
    )
    teacher: str | None = Field(None, min_length=1, description="A run, or a model that is trained first, to imitate.")
    calibrate: bool = Field(True, description="Scale the output layer so that its probabilities are true.")
    test_time_augmentation: bool = Field(False, description="Also score mirrored and shifted test images.")
    seed: Seed = 0
    device: Annotated[Literal["auto", "cpu", "gpu"], AnyCase] = "auto"
    devices: Annotated[Literal["all"] | Count, _word_or_number("all, or a number of GPUs")] = Field(
        1, description="GPUs that share each batch."
    )
    precision: Annotated[Literal["auto", "float32", "mixed_float16", "mixed_bfloat16"], AnyCase] = "auto"

    @property
    def peak_rate(self) -> float:
        return self.learning_rate or DEFAULT_RATES[self.optimizer.type]

    @model_validator(mode="after")
    def _frozen_weights_are_trained(self) -> Self:
        if self.freeze_body and not self.start_from:
            raise ValueError("freeze_body would freeze random weights; add start_from")
        if self.fit_head and not self.start_from:
            raise ValueError("fit_head would fit the head to random features; add start_from")
        return self


def _percentage(value: Any) -> Any:
    if isinstance(value, str) and value.strip().endswith("%"):
        with suppress(ValueError):
            return float(value.strip()[:-1]) / 100
    return value


_Goal = Annotated[float, Field(gt=0, lt=1), BeforeValidator(_percentage)]


class Decision(Section):
    """What the model's answers should achieve. The thresholds that do it are chosen on validation data."""

    accuracy: _Goal | None = Field(None, description="The share of accepted answers that are right.")
    recall: _Goal | None = Field(None, description="The share of the sought images that are found.")
    find: Annotated[tuple[str, ...], OneOrMany] = Field((), description="The classes or tags that recall is about.")
    familiar: _Goal | None = Field(None, description="The share of images of the known classes that are accepted.")

    @property
    def is_asked(self) -> bool:
        return bool(self.accuracy or self.recall or self.familiar)

    @model_validator(mode="after")
    def _goals_agree(self) -> Self:
        if self.accuracy and self.recall:
            raise ValueError("accuracy passes over doubtful images and recall reports them; choose one")
        if self.find and not self.recall:
            raise ValueError("find says what recall is about; add recall, such as 0.95")
        return self
