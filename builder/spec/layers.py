"""What each kind of layer may say."""

from typing import Annotated, Any, ClassVar, Literal, Self, TypeAlias, get_args

from pydantic import (
    BeforeValidator,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from builder.spec.fields import AnyCase, Count, OneOrMany, Pair, Positive, Section, Share, Whole, lowered, typed


def _padding(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    is_named = lowered(value) in ("same", "valid")
    try:
        return validate(lowered(value) if is_named or isinstance(value, list | tuple) else (value, value))
    except ValidationError:
        raise ValueError(f"{value!r} should be same, valid, a number of pixels, or [height, width]") from None


ActivationName = Annotated[
    Literal["relu", "relu6", "leaky_relu", "prelu", "gelu", "silu", "sigmoid", "tanh", "softmax", "step", "none"],
    AnyCase,
]
Initializer = Annotated[
    Literal[
        "glorot_uniform", "glorot_normal", "he_uniform", "he_normal", "lecun_uniform", "lecun_normal",
        "fan_in_uniform", "unit_normal", "orthogonal", "zeros", "ones", "identity", "whiten",
    ],
    AnyCase,
]  # fmt: skip
Padding = Annotated[Literal["same", "valid"] | tuple[Whole, Whole], WrapValidator(_padding)]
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


class LayerNorm(Section):
    type: Literal["layer"] = "layer"
    epsilon: Positive = 1e-5
    scale: bool = True


class GroupNorm(Section):
    type: Literal["group"] = "group"
    groups: Count = 8
    epsilon: Positive = 1e-5
    scale: bool = True


NormMethod: TypeAlias = BatchNorm | LayerNorm | GroupNorm
_Norm = Annotated[NormMethod, Field(discriminator="type"), typed("batch")]
_NormOrNone = Annotated[_Norm | None, BeforeValidator(lambda value: None if lowered(value) == "none" else value)]


class BaseLayer(Section):
    shorthand: ClassVar[str]  # the key that a bare value stands for, as in `dropout: 0.25`

    repeat: Count = Field(1, description="This many copies in a row, each with its own weights.")
    expect: Expect | None = None
    origin: SkipJsonSchema[Any] = Field(None, exclude=True, repr=False)


class BaseConv(BaseLayer):
    kernel: Pair = (3, 3)
    stride: Pair = (1, 1)
    padding: Padding = "same"
    pad_mode: Annotated[Literal["zero", "replicate", "edge", "reflect"], AnyCase] = "zero"
    dilation: Pair = (1, 1)
    norm: _NormOrNone = None
    activation: ActivationName = "relu"
    bias: bool | None = Field(None, description="By default there is a bias unless there is a norm.")
    init: Initializer = "glorot_uniform"
    frozen: bool = Field(False, description="Training leaves the kernel and the bias as they start.")
    bias_epochs: Whole = Field(0, description="Lets a frozen layer's bias train for the first epochs.")

    @property
    def has_bias(self) -> bool:
        return self.norm is None if self.bias is None else self.bias

    @model_validator(mode="after")
    def _settings_go_together(self) -> Self:
        if max(self.stride) > 1 and max(self.dilation) > 1:
            raise ValueError("Keras cannot combine a stride with a dilation; set one of them to 1")
        is_unpadded = self.padding in ("valid", (0, 0)) or (self.padding, self.kernel) == ("same", (1, 1))
        if self.pad_mode != "zero" and is_unpadded:
            raise ValueError(f"pad_mode {self.pad_mode} has no effect without padding; add padding or remove it")
        if self.bias_epochs and not (self.frozen and self.has_bias):
            raise ValueError("bias_epochs needs a frozen layer with a bias; add `frozen: true` or remove it")
        return self


class Conv(BaseConv):
    """A convolution, then its norm and its activation."""

    shorthand = "filters"
    kind: Literal["conv"] = "conv"
    filters: Count
    groups: Count = 1


class Depthwise(BaseConv):
    """A convolution of each channel by itself."""

    shorthand = "kernel"
    kind: Literal["depthwise"] = "depthwise"
    multiplier: Count = Field(1, description="Filters for each input channel.")


class Pool(BaseLayer):
    """The maximum or the average of each window."""

    shorthand = "type"
    kind: Literal["pool"] = "pool"
    type: PoolType = "max"
    size: Pair = (2, 2)
    stride: Pair | None = Field(None, description="By default, the size.")
    padding: Padding = "valid"


class GlobalPool(BaseLayer):
    """One value for each channel."""

    shorthand = "type"
    kind: Literal["global_pool"] = "global_pool"
    type: PoolType = "avg"


class Norm(BaseLayer):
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


class Dropout(BaseLayer):
    shorthand = "rate"
    kind: Literal["dropout"] = "dropout"
    rate: Share
    spatial: bool = Field(False, description="Drop whole channels.")


class Residual(BaseLayer):
    """Adds the input to what `layers` make of it."""

    shorthand = "layers"
    kind: Literal["residual"] = "residual"
    shortcut: Annotated[Literal["identity", "pad", "project"], AnyCase] = Field(
        "identity", description="How the input is fitted where the shape changes."
    )
    activation: ActivationName = "none"
    layers: tuple["Layer", ...] = Field(min_length=1)


class Concat(BaseLayer):
    """Joins the branches' channels. An empty branch passes the input through."""

    shorthand = "branches"
    kind: Literal["concat"] = "concat"
    branches: tuple[tuple["Layer", ...], ...]


class Sequence(BaseLayer):
    """Layers that are repeated or named together. A call of a block becomes one."""

    shorthand = "layers"
    kind: Literal["sequence"] = "sequence"
    name: str = ""
    layers: tuple["Layer", ...]


AnyLayer: TypeAlias = Conv | Depthwise | Pool | GlobalPool | Norm | Activation | Dropout | Residual | Concat | Sequence
Layer = Annotated[AnyLayer, Field(discriminator="kind")]
KINDS: dict[str, type[AnyLayer]] = {layer.model_fields["kind"].default: layer for layer in get_args(AnyLayer)}
