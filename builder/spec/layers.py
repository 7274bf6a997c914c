"""What each kind of layer may say."""

from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal, Self, TypeAlias, get_args

from pydantic import (
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import PydanticKnownError

from builder.spec.fields import AnyCase, Count, OneOrMany, Pair, Positive, Section, Share, Whole, lowered, typed


def _padding(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    is_named = lowered(value) in ("same", "valid")
    try:
        return validate(lowered(value) if is_named or isinstance(value, list | tuple) else (value, value))
    except ValidationError:
        forms = "same, valid, a number of pixels, [height, width], or [[top, bottom], [left, right]]"
        raise ValueError(f"{value!r} should be {forms}") from None


def _sides(value: Any) -> Any:
    axes = value if isinstance(value, list | tuple) else (value, value)
    return [axis if isinstance(axis, list | tuple) else (axis, axis) for axis in axes]


def _activation(value: Any) -> Any:
    return activation_named(value) or lowered(value) if isinstance(value, str) else value


@lru_cache(maxsize=1_000)
def activation_named(word: str) -> str | None:
    """Our name for an activation, as Keras or PyTorch spells it too."""
    bare = word.lower().replace("_", "").replace("-", "")
    names = {name.replace("_", ""): name for name in get_args(_Activations)}
    return (names | {"swish": "silu", "hardsilu": "hard_swish", "linear": "none"}).get(bare)


_Activations = Literal[
    "relu", "relu6", "leaky_relu", "prelu", "elu", "selu", "gelu", "silu", "mish", "hard_swish",
    "sigmoid", "hard_sigmoid", "tanh", "softmax", "step", "none",
]  # fmt: skip
ActivationName = Annotated[_Activations, BeforeValidator(_activation)]
Initializer = Annotated[
    Literal[
        "glorot_uniform", "glorot_normal", "he_uniform", "he_normal", "lecun_uniform", "lecun_normal",
        "fan_in_uniform", "unit_normal", "orthogonal", "zeros", "ones", "identity", "whiten",
    ],
    AnyCase,
]  # fmt: skip
_AxisPadding: TypeAlias = Whole | tuple[Whole, Whole]
Padding = Annotated[Literal["same", "valid"] | tuple[_AxisPadding, _AxisPadding], WrapValidator(_padding)]
Sides = Annotated[tuple[tuple[Whole, Whole], tuple[Whole, Whole]], BeforeValidator(_sides)]
LayerName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_.-]*$", max_length=80)]
PoolType = Annotated[Literal["max", "avg"], AnyCase]
_Number = Annotated[int, Field(ge=0), BeforeValidator(lambda text: str(text).replace(",", ""))]


class Expect(Section):
    """Your own hand calculation, which `summary` and `check` hold against theirs."""

    output: Annotated[tuple[Count, ...], OneOrMany] | None = None
    params: _Number | None = None
    trainable_params: _Number | None = None
    macs: _Number | None = None
    receptive_field: Pair | None = None


class BatchNorm(Section):
    type: Literal["batch"] = "batch"
    # Keras's 0.99 leaves stale statistics after a short run.
    momentum: Share = Field(0.9, description="The share of the moving statistics kept at each step.")
    epsilon: Positive = 1e-5
    scale: bool = Field(True, description="Learn a factor for each channel, beside the offset.")
    center: bool = Field(True, description="Learn an offset for each channel.")


class LayerNorm(Section):
    type: Literal["layer"] = "layer"
    epsilon: Positive = 1e-5
    scale: bool = True
    center: bool = True


class GroupNorm(Section):
    type: Literal["group"] = "group"
    groups: Count = 8
    epsilon: Positive = 1e-5
    scale: bool = True
    center: bool = True


class FixedNorm(Section):
    """Keras's Normalization: a mean and a variance that come with imported weights, and are never trained."""

    type: Literal["fixed"] = "fixed"


NormMethod: TypeAlias = BatchNorm | LayerNorm | GroupNorm | FixedNorm
_Norm = Annotated[NormMethod, Field(discriminator="type"), typed("batch")]
_NormOrNone = Annotated[_Norm | None, BeforeValidator(lambda value: None if lowered(value) == "none" else value)]


class BaseLayer(Section):
    shorthand: ClassVar[str]  # the key that a bare value stands for, as in `dropout: 0.25`

    name: LayerName | None = Field(None, description="For the summary, and for later layers to take it as their input.")
    input: LayerName | None = Field(None, description="A named layer, or image, in place of the layer before.")
    repeat: Count = Field(1, description="This many copies in a row, each with its own weights.")
    expect: Expect | None = None
    origin: SkipJsonSchema[Any] = Field(None, exclude=True, repr=False)


class Activated(BaseLayer):
    """A layer that ends in an activation."""

    activation: ActivationName = "none"
    slope: float | None = Field(None, description="Of leaky_relu below zero; by default 0.2.")

    @model_validator(mode="after")
    def _slope_is_leaky(self) -> Self:
        _require_leaky(self.slope, self.activation)
        return self


def _require_leaky(slope: float | None, activation: str) -> None:
    if slope is not None and (activation != "leaky_relu" or slope < 0):
        raise ValueError("slope is for leaky_relu, and is 0 or more")


class Weighted(Activated):
    """A kernel and perhaps a bias, then a norm and an activation."""

    norm: _NormOrNone = None
    activation: ActivationName = "relu"
    bias: bool | None = Field(None, description="By default there is a bias unless there is a norm.")
    init: Initializer = "glorot_uniform"

    @property
    def has_bias(self) -> bool:
        return self.norm is None if self.bias is None else self.bias


class BaseConv(Weighted):
    kernel: Pair = (3, 3)
    stride: Pair = (1, 1)
    padding: Padding = "same"
    pad_mode: Annotated[Literal["zero", "replicate", "edge", "reflect"], AnyCase] = "zero"
    dilation: Pair = (1, 1)
    frozen: bool = Field(False, description="Training leaves the kernel and the bias as they start.")
    bias_epochs: Whole = Field(0, description="Lets a frozen layer's bias train for the first epochs.")

    @model_validator(mode="after")
    def _settings_go_together(self) -> Self:
        if max(self.stride) > 1 and max(self.dilation) > 1:
            raise ValueError("Keras cannot combine a stride with a dilation; set one of them to 1")
        is_unpadded = self.padding in ("valid", (0, 0)) or (self.padding, self.kernel) == ("same", (1, 1))
        if self.pad_mode != "zero" and is_unpadded:
            raise ValueError(f"pad_mode {self.pad_mode} has no effect without padding; add padding or remove it")
        if self.bias_epochs and not (self.frozen and self.has_bias):
            raise ValueError(
                "bias_epochs needs a frozen layer with a bias; set `frozen: true` and `bias: true`, or remove it"
            )
        return self


class Conv(BaseConv):
    """A convolution, then its norm and its activation."""

    shorthand = "filters"
    kind: Literal["conv"] = "conv"
    expand: Positive | None = Field(None, description="In place of filters: this many times the input's channels.")
    filters: Count | None = Field(None, validate_default=True)
    groups: Count = 1

    @field_validator("filters")
    @classmethod
    def _has_one_width(cls, filters: int | None, info: ValidationInfo) -> int | None:
        if filters is None and info.data.get("expand", True) is None:
            raise PydanticKnownError("missing")
        if filters and info.data.get("expand"):
            raise ValueError("give filters or expand, and not both")
        return filters


class Depthwise(BaseConv):
    """A convolution of each channel by itself."""

    shorthand = "kernel"
    kind: Literal["depthwise"] = "depthwise"
    multiplier: Count = Field(1, description="Filters for each input channel.")


class Separable(BaseConv):
    """A depthwise convolution and a 1×1 one, then the norm and the activation."""

    shorthand = "filters"
    kind: Literal["separable"] = "separable"
    filters: Count
    multiplier: Count = Field(1, description="Depthwise filters for each input channel.")


class Transposed(Weighted):
    """A transposed convolution, which makes the map larger by its stride."""

    shorthand = "filters"
    kind: Literal["conv_transpose"] = "conv_transpose"
    filters: Count
    kernel: Pair = (3, 3)
    stride: Pair = (1, 1)
    padding: Padding = Field("same", description="A number is cut off each edge of the result.")
    output_padding: Whole = Field(0, description="Of the pixels that padding cuts off at the end, this many stay.")


class DenseLayer(Weighted):
    """Every unit reads every value. On a feature map, it reads each pixel's channels."""

    shorthand = "units"
    kind: Literal["dense"] = "dense"
    units: Count


class FlattenLayer(BaseLayer):
    """A feature map as a plain list of values."""

    shorthand = "name"
    kind: Literal["flatten"] = "flatten"


class Upsample(BaseLayer):
    shorthand = "size"
    kind: Literal["upsample"] = "upsample"
    size: Pair = Field((2, 2), description="The factor.")
    interpolation: Annotated[Literal["nearest", "bilinear"], AnyCase] = "nearest"


class Pad(BaseLayer):
    """Zeros around the map."""

    shorthand = "sides"
    kind: Literal["pad"] = "pad"
    sides: Sides = ((1, 1), (1, 1))


class Crop(BaseLayer):
    shorthand = "sides"
    kind: Literal["crop"] = "crop"
    sides: Sides = ((1, 1), (1, 1))


class Shuffle(BaseLayer):
    """Deals out the channels of each group among all groups."""

    shorthand = "groups"
    kind: Literal["shuffle"] = "shuffle"
    groups: Count = 2


class Slice(BaseLayer):
    """Keeps the channels from the first number up to, and without, the second."""

    shorthand = "channels"
    kind: Literal["slice"] = "slice"
    channels: tuple[Whole, Count]


class LayerScale(BaseLayer):
    """A learned factor for each channel."""

    shorthand = "init"
    kind: Literal["layer_scale"] = "layer_scale"
    init: float = Field(1e-6, description="What every factor starts as.")


class Rescale(BaseLayer):
    """Multiplies by a constant, and adds one. Each is one number, or one for each channel."""

    shorthand = "scale"
    kind: Literal["rescale"] = "rescale"
    scale: Annotated[tuple[float, ...], OneOrMany] = Field((1.0,), min_length=1)
    offset: Annotated[tuple[float, ...], OneOrMany] = Field((0.0,), min_length=1)


class StochasticDepth(BaseLayer):
    """In training, drops all of an image's values at once. It belongs at the end of a residual's layers."""

    shorthand = "rate"
    kind: Literal["stochastic_depth"] = "stochastic_depth"
    rate: Share


class SqueezeExcite(Activated):
    """Multiplies each channel by a factor that two dense layers work out from the channels' averages."""

    shorthand = "ratio"
    kind: Literal["squeeze_excite"] = "squeeze_excite"
    ratio: Positive = Field(0.25, description="The hidden units, as a share of the channels.")
    multiple: Count = Field(1, description="The hidden units are rounded to a multiple of this.")
    units: Count | None = Field(None, description="The hidden units, in place of ratio.")
    activation: ActivationName = Field("relu", description="Of the hidden units.")
    gate: ActivationName = "sigmoid"

    @model_validator(mode="after")
    def _has_one_width(self) -> Self:
        if self.units and (self.ratio, self.multiple) != (0.25, 1):
            raise ValueError("give units, or ratio and multiple, and not both")
        return self


class Pool(BaseLayer):
    """The maximum or the average of each window."""

    shorthand = "type"
    kind: Literal["pool"] = "pool"
    type: PoolType = "max"
    size: Pair = (2, 2)
    stride: Pair | None = Field(None, description="By default, the size.")
    padding: Padding = "valid"
    ceil: bool = Field(False, description="Keep a last window that hangs over the edge.")


class GlobalPool(BaseLayer):
    """One value for each channel."""

    shorthand = "type"
    kind: Literal["global_pool"] = "global_pool"
    type: PoolType = "avg"
    keep_dims: bool = Field(False, description="Give a 1×1 feature map, for convolutions to read.")


class Norm(Activated):
    """Batch, layer or group normalisation, then an activation if one is named."""

    shorthand = "type"
    kind: Literal["norm"] = "norm"
    method: _Norm = BatchNorm.model_construct()  # written flat in YAML: {type: group, groups: 4}
    activation: ActivationName = "none"

    @model_validator(mode="before")
    @classmethod
    def _gather_method(cls, options: Any) -> Any:
        own = cls.model_fields.keys() - {"method"}
        method = {key: value for key, value in options.items() if key not in own}
        return {key: value for key, value in options.items() if key in own} | {"method": method}


class Activation(BaseLayer):
    shorthand = "type"
    kind: Literal["activation"] = "activation"
    type: ActivationName = "relu"
    slope: float | None = Field(None, description="Of leaky_relu below zero; by default 0.2.")

    @model_validator(mode="after")
    def _slope_is_leaky(self) -> Self:
        _require_leaky(self.slope, self.type)
        return self


class Dropout(BaseLayer):
    shorthand = "rate"
    kind: Literal["dropout"] = "dropout"
    rate: Share
    spatial: bool = Field(False, description="Drop whole channels.")


class Residual(Activated):
    """Adds the input to what `layers` make of it."""

    shorthand = "layers"
    kind: Literal["residual"] = "residual"
    shortcut: Annotated[Literal["identity", "pad", "project", "omit"], AnyCase] = Field(
        "identity", description="How the input is fitted where the shape changes. With omit, it is then not added."
    )
    stochastic_depth: Share = Field(0, description="The share of training images for which `layers` are dropped.")
    activation: ActivationName = "none"
    layers: tuple["Layer", ...] = Field(min_length=1)


class Gate(BaseLayer):
    """Multiplies the input by what `layers` make of it."""

    shorthand = "layers"
    kind: Literal["gate"] = "gate"
    layers: tuple["Layer", ...] = Field(min_length=1)


class AddNamed(Activated):
    """Adds named layers to the layer before."""

    shorthand = "inputs"
    kind: Literal["add"] = "add"
    inputs: Annotated[tuple[LayerName, ...], OneOrMany] = Field(min_length=1)


class MultiplyNamed(Activated):
    """Multiplies the layer before by named layers."""

    shorthand = "inputs"
    kind: Literal["multiply"] = "multiply"
    inputs: Annotated[tuple[LayerName, ...], OneOrMany] = Field(min_length=1)


class Concat(BaseLayer):
    """Joins the branches' channels. An empty branch passes the input through, and a name stands for that layer."""

    shorthand = "branches"
    kind: Literal["concat"] = "concat"
    branches: tuple[tuple["Layer", ...], ...]


class Sequence(BaseLayer):
    """Layers that are repeated or named together. A call of a block becomes one."""

    shorthand = "layers"
    kind: Literal["sequence"] = "sequence"
    name: str = ""  # a block's name may be any text
    layers: tuple["Layer", ...]


AnyLayer: TypeAlias = (
    Conv
    | Depthwise
    | Pool
    | GlobalPool
    | Norm
    | Activation
    | Dropout
    | Residual
    | Concat
    | Sequence
    | Separable
    | Transposed
    | DenseLayer
    | FlattenLayer
    | Upsample
    | Pad
    | Crop
    | Shuffle
    | Slice
    | LayerScale
    | Rescale
    | StochasticDepth
    | SqueezeExcite
    | Gate
    | AddNamed
    | MultiplyNamed
)
Layer = Annotated[AnyLayer, Field(discriminator="kind")]
KINDS: dict[str, type[AnyLayer]] = {layer.model_fields["kind"].default: layer for layer in get_args(AnyLayer)}
