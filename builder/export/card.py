"""What travels inside every export, so that it can be used without its run."""

import hashlib
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationInfo, field_serializer, model_validator

from builder.data.images import CentreDecoder, Decoder
from builder.runs.folder import RunFolder
from builder.runs.model import TrainedModel
from builder.spec import Config
from builder.spec.fields import Count
from builder.spec.loading import config_from
from builder.spec.overrides import Settings
from builder.spec.recipe import Data, Lighting, PixelRange
from builder.spec.tasks import TaskName
from builder.tasks import task_named
from builder.tasks.rules import Rule

CARD_NAME = "builder.json"


class Card(BaseModel):
    task: TaskName
    classes: tuple[str, ...]
    input: tuple[Count, Count, Count]
    resize: str
    crop_share: float = 1  # of the shorter side, that a crop keeps
    pixel_range: PixelRange = "type"  # the values that are black and white in pictures of more than 8 bits
    lighting: Lighting | None = None
    weights: str  # identifies the run's model
    public_data: Data | None  # a folder's path is private, and means nothing elsewhere
    has_first_reading: bool = False  # whether that was split as release 0.1.0 did
    rule: Rule = Field(default_factory=Rule)
    has_features: bool = False  # as an output
    # Whether `probabilities` has a column for each answer, with the rule applied. A SavedModel answers in words.
    has_answer_columns: bool = False

    @field_serializer("classes")
    def _one_name_for_each_column(self, _: object) -> tuple[str, ...]:
        return self.column_names

    @model_validator(mode="wrap")
    @classmethod
    def _without_refusals(cls, values: Any, validate: Any, info: ValidationInfo) -> Self:
        card: Self = validate(values)
        if info.mode == "json" and card.has_ruled_output and card.rule.refusals:
            card.classes = card.classes[: -len(card.rule.refusals)]
        return card

    @model_validator(mode="before")
    @classmethod
    def _of_an_earlier_release(cls, values: Any) -> Any:
        """Release 0.2.0 wrote `rules` among the data's keys, and 0.1.0 had neither that nor `layout`."""
        data = values.get("public_data") if isinstance(values, dict) else None
        if not isinstance(data, dict):
            return values
        others = {key: value for key, value in data.items() if key != "rules"}
        return {"has_first_reading": data.get("rules") == 1 or "layout" not in data} | values | {"public_data": others}

    @classmethod
    def of(cls, model: TrainedModel, has_features: bool = False, has_answer_columns: bool = False) -> "Card":
        decoder = model.decoder
        card = cls(
            task=model.config.task,
            classes=model.classes,
            input=model.config.input,
            resize=decoder.resize,
            crop_share=decoder.share if isinstance(decoder, CentreDecoder) else 1,
            pixel_range=decoder.pixel_range,
            lighting=model.lighting,
            weights=model.weights_identity,
            public_data=None,
            rule=model.rule,
            has_features=has_features,
            has_answer_columns=has_answer_columns,
        )
        if isinstance(model, RunFolder) and model.has_published_test_set:
            card.public_data, card.has_first_reading = model.config.data, bool(model.record.data.has_first_reading)
        return card

    @property
    def identity(self) -> str:
        """What sets one export of a format apart from another."""
        if self.rule == Rule():
            return self.weights
        return hashlib.sha256(f"{self.weights} {self.rule.model_dump_json()}".encode()).hexdigest()

    @property
    def has_ruled_output(self) -> bool:
        return self.has_answer_columns and not self.rule.is_empty and task_named(self.task).gives_labels

    @property
    def column_names(self) -> tuple[str, ...]:
        return self.classes + self.rule.refusals if self.has_ruled_output else self.classes

    @property
    def reads_plainly(self) -> bool:
        """Whether a program that knows of no rule, and of no binary model, gets its answers from the outputs."""
        has_all_columns = task_named(self.task).output_count(self.classes) == len(self.classes)
        return self.has_answer_columns or (has_all_columns and self.rule.is_empty)

    @property
    def outputs(self) -> dict[str, str]:
        """The export's outputs of numbers, in their order, each under its key in a predictor's answers."""
        name = task_named(self.task).output_name
        names = {"ruled": name, "outputs": f"plain_{name}"} if self.has_ruled_output else {"outputs": name}
        if self.rule.most_distance is not None:
            names["distance"] = "distance"
        if self.rule.most_distance is not None and self.has_answer_columns and not self.has_ruled_output:
            names["familiar"] = "familiar"  # as values have no column for it
        if self.has_features:
            names["features"] = "features"
        return names

    @property
    def decoder(self) -> Decoder:
        if self.crop_share < 1:
            return CentreDecoder(self.input, self.resize, share=self.crop_share)
        return Decoder(self.input, self.resize, self.pixel_range)

    def config(self, path: Path, settings: Settings) -> Config:
        """Enough of a config to read the public set that this export was trained on."""
        assert self.public_data
        data = self.public_data.model_dump(mode="json") | {"resize": self.resize, "pixel_range": self.pixel_range}
        values = {"name": "export", "input": self.input, "layers": [], "head": {"task": self.task}, "data": data}
        return config_from(values, path, settings, data=None)
