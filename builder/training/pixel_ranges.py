"""Which pixels the weights of a Keras file take. The file does not say, so each usual way is held against evidence."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from builder.data.dataset import Split
from builder.errors import InputError
from builder.importing.pixels import CAFFE, RAW, SIGNED, UNIT, written_normalize
from builder.importing.weights import can_turn_colours, whole
from builder.spec import Config
from builder.spec.pretrained import IMAGENET
from builder.spec.recipe import Normalize
from builder.support.wording import setting
from builder.training.pixel_evidence import Evidence, Reading

ALIKE = 0.2  # of their deviation: two readings whose pixels differ by less are one

Check = Callable[[Sequence[Reading]], list[Reading]]


class PixelRanges:
    def __init__(self, path: Path, pictures: Split, config: Config) -> None:
        self.path, imported = path, whole(path)
        self.scaling = imported.scaling
        self.evidence = Evidence(imported, pictures, has_classes=config.task_kind.labels == "class")
        self.readings = _usual_readings(self.evidence, self.scaling.normalize)
        self.presumed = self.readings[0]

    def to_tune_with(self) -> tuple[Reading, str]:
        """The reading, and the reason for it."""
        evidence = self.evidence
        if not evidence.is_trained:
            return self.presumed, "they show no sign of training"
        fitting, reason = self._left_by(
            evidence.by_statistics, evidence.by_own_answers, evidence.by_logits, evidence.by_features
        )
        # Without a norm, a small scale leaves no trace in the weights but how well they do, and that is a draw.
        has_a_reason = not self.scaling.is_assumed or evidence.first_norm is None
        if len(fitting) > 1 and has_a_reason and self.presumed in fitting:
            return self._in_best_order(self.presumed, "nothing does clearly better on these pictures")
        if len(fitting) > 1:
            raise self._refusal(
                "its weights fit several ways to scale pixels, and these pictures do not choose", fitting
            )
        return self._in_best_order(fitting[0], reason)

    def require_presumed(self) -> None:
        """For a model that is used as it is, or whose config has its scaling. No other reading is taken unasked."""
        evidence, fitting = self.evidence, self.readings
        if self.scaling.is_certain:
            return
        if evidence.is_trained:
            fitting, _ = self._left_by(evidence.by_own_answers, evidence.by_statistics, evidence.by_logits)
        if self.scaling.is_assumed:
            raise self._refusal("does not say how its pixels are scaled", fitting)
        if self.presumed not in fitting:
            raise self._refusal(
                f"is made for {self.presumed.name}, but was trained on others", [*fitting, self.presumed]
            )

    def _left_by(self, *checks: Check) -> tuple[list[Reading], str]:
        reasons = {
            self.evidence.by_statistics: "their first norm has seen such pixels",
            self.evidence.by_own_answers: "with those, the model gets most of these pictures right",
            self.evidence.by_logits: "with others, the model's outputs are flat or absurd",
            self.evidence.by_features: "with those, its features tell these classes apart best",
        }
        fitting = self.readings
        for check in checks:
            fitting = check(fitting)
            if len(fitting) == 1:
                return fitting, reasons[check]
        return fitting, ""

    def _in_best_order(self, reading: Reading, reason: str) -> tuple[Reading, str]:
        """OpenCV reads blue first. Only a model's own answers show that."""
        other = _turned(reading)
        if can_turn_colours(self.evidence.plan) and self.evidence.by_own_answers([reading, other]) == [other]:
            return other, f"{reason}, and its answers are better in this order of the colours"
        return reading, reason

    def _refusal(self, problem: str, readings: Sequence[Reading]) -> InputError:
        choices = "".join(f"\n  for {each.name} add {_setting(each.normalize)}," for each in readings)
        return InputError(f"{self.path}: {problem}. Say which it takes:{choices}\n  or state its own mean and std")


def _usual_readings(evidence: Evidence, presumed: Normalize) -> list[Reading]:
    """The presumed one comes first."""
    measured = evidence.sample.measure()
    channels = len(measured.mean)
    usual = {
        "0..1": UNIT,
        "0..255": RAW,
        "-1..1": SIGNED,
        "0..255 less ImageNet's means, blue first": CAFFE,
        "0..255 less ImageNet's means": CAFFE.model_copy(update={"bgr": False}),
        "pixels standardised as for ImageNet": IMAGENET,
        "pixels standardised on these pictures": measured,
        "0..1 less these pictures' means": Normalize(mean=measured.mean, std=UNIT.std),
        "0..255 less these pictures' means": Normalize(mean=measured.mean, std=RAW.std),
    }
    readings = [
        Reading(name, normalize.for_channels(channels))
        for name, normalize in usual.items()
        if len(normalize.mean) in (1, channels)
    ]
    distinct: list[Reading] = []
    for reading in sorted(readings, key=lambda reading: reading.normalize != presumed):
        is_possible = reading.normalize == presumed or not reading.normalize.bgr or can_turn_colours(evidence.plan)
        if is_possible and not any(_are_alike(reading, other, evidence) for other in distinct):
            distinct.append(reading)
    return distinct


def _are_alike(first: Reading, second: Reading, evidence: Evidence) -> bool:
    pixels = evidence.pixels[:32]
    difference = first.of(pixels) - second.of(pixels)
    return bool(np.sqrt(np.mean(difference**2)) <= ALIKE * first.of(pixels).std())


def _turned(reading: Reading) -> Reading:
    is_bgr = not reading.normalize.bgr
    name = f"{reading.name}, blue first" if is_bgr else reading.name.removesuffix(", blue first")
    return Reading(name, reading.normalize.model_copy(update={"bgr": is_bgr}))


def _setting(normalize: Normalize) -> str:
    values = json.loads(json.dumps(written_normalize(normalize)), parse_float=lambda text: float(f"{float(text):.6g}"))
    return setting("data.normalize", "none" if values == {"mean": 0, "std": 1} else json.dumps(values).replace('"', ""))
