"""A whole config, validated and frozen."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from builder.spec.fields import AnyCase, Count, OneOrMany, Positive, Section, Share
from builder.spec.layers import ActivationName, Expect, Initializer, Layer
from builder.spec.places import ConfigError
from builder.spec.recipe import Data, Decision, Train
from builder.spec.tasks import TASKS, TaskKind, TaskName

LONGEST_NAME = 80


def _one_folder_name(name: str) -> str:
    if re.search(r'[/\\:*?"<>|\x00-\x1f\x7f-\x9f]', name) or len(name) > LONGEST_NAME or not name.strip(". "):
        raise ValueError(f'{name!r} names a folder, so it needs 1 to {LONGEST_NAME} characters and none of /\\:*?"<>|')
    return name


def _three_sizes(shape: Any) -> Any:
    if not isinstance(shape, list | tuple) or len(shape) != 3:
        raise ValueError("should be [height, width, channels], such as [32, 32, 3]")
    return shape


FolderName = Annotated[str, AfterValidator(_one_folder_name)]
Description = Annotated[str, BeforeValidator(lambda text: "" if text is None else text)]


class Head(Section):
    """From the last feature map to the prediction."""

    pool: Annotated[Literal["flatten", "avg", "max"], AnyCase] = "flatten"
    dense: Annotated[tuple[Count, ...], OneOrMany] = Field((), description="Widths of the hidden layers.")
    activation: ActivationName = Field("relu", description="Of the hidden layers.")
    dropout: Share = Field(0, description="The share of values that is dropped, wherever dropout_on says.")
    dropout_on: Annotated[Literal["all", "hidden"], AnyCase] = Field(
        "all", description="all: before each dense layer, the output layer included. hidden: after each hidden layer."
    )
    output_layer: bool = Field(True, description="Without it, the last layer's channels are the outputs.")
    outputs: Count | None = Field(None, description="By default the data decides.")
    task: Annotated[TaskName, AnyCase] = "multiclass"
    output_activation: Annotated[Literal["linear", "relu", "tanh"], AnyCase] | None = Field(
        None, description="For regression; by default linear."
    )
    loss: Annotated[Literal["mse", "huber"], AnyCase] | None = Field(
        None, description="For regression; by default mse."
    )
    bias: bool = True
    init: Initializer = "glorot_uniform"
    logit_scale: Positive = Field(1, description="Multiplies the output layer's values.")
    expect: Expect | None = None

    @property
    def last_activation(self) -> str:
        return TASKS[self.task].activation or (self.output_activation or "linear").replace("linear", "none")

    @model_validator(mode="after")
    def _settings_suit_the_task(self) -> Self:
        kind = TASKS[self.task]
        if kind.activation and (self.loss or self.output_activation):
            raise ValueError(f"loss and output_activation are for regression; {self.task} has its own")
        if kind.activation == "softmax" and self.outputs == 1:
            raise ValueError("a softmax of one output is always 1; set task to binary or regression")
        if not self.output_layer and (self.dense or self.dropout or not self.bias or kind.activation is None):
            raise ValueError("without an output layer, a head has no dense, dropout or bias, and is not for regression")
        if self.activation != "relu" and not self.dense:
            raise ValueError("activation is for the hidden layers, and `dense` has none; remove it")
        if self.init in ("zeros", "ones") and self.dense:
            raise ValueError(
                f"with init {self.init}, the hidden layers' units would all stay alike; use glorot_uniform"
            )
        if kind.has_fixed_outputs and self.outputs not in (None, kind.assumed_outputs):
            raise ValueError(f"{self.task} has one {kind.activation} output, not {self.outputs}; remove outputs")
        return self


class Config(Section):
    name: FolderName = Field("model", description="By default the file's.")
    description: Description = ""
    input: Annotated[tuple[Count, Count, Count], BeforeValidator(_three_sizes)] = Field(
        description="Height, width, channels."
    )
    allow: Annotated[
        tuple[Annotated[Literal["any_filters", "uneven_stride", "any_input"], AnyCase], ...], OneOrMany
    ] = ()
    layers: tuple[Layer, ...]
    head: Head | None = None
    expect: Expect | None = None
    data: Data = Field(default_factory=Data)
    train: Train = Field(default_factory=Train)
    decision: Decision = Field(default_factory=Decision)
    origin: SkipJsonSchema[Any] = Field(None, exclude=True, repr=False)

    @property
    def task(self) -> TaskName:
        return self.head.task if self.head else "multiclass"

    @property
    def task_kind(self) -> TaskKind:
        return TASKS[self.task]

    @property
    def network(self) -> tuple[object, ...]:
        """All that the layers follow from."""
        return self.input, self.layers, self.head

    def __repr__(self) -> str:
        return f"<Config {self.name}: {len(self.layers)} entries in layers>"

    def with_train(self, **values: Any) -> Self:
        return self.model_copy(update={"train": self.train.model_copy(update=values)})

    def with_data(self, **values: Any) -> Self:
        return self.model_copy(update={"data": self.data.model_copy(update=values)})

    def with_augment(self, **values: Any) -> Self:
        return self.with_data(augment=self.data.augment.model_copy(update=values))

    def error(self, key: str, message: str) -> ConfigError:
        """An error that points at the line of a dotted key, for what only later stages can find."""
        return ConfigError(self.origin.problem(key, message))
