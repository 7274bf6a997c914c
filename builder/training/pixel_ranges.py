"""Which pixels the weights of a Keras file take. The file does not say, so each usual way is held against evidence."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from builder.data.dataset import Split
from builder.errors import InputError
from builder.importing.pixels import CAFFE, RAW, SIGNED, UNIT, Scaling, written_normalize
from builder.importing.weights import can_turn_colours, whole
from builder.spec import Config
from builder.spec.pretrained import IMAGENET
from builder.spec.recipe import Normalize
from builder.support.wording import setting
from builder.training.pixel_evidence import Evidence, Reading

USUAL = {
    "0..1": UNIT,
    "0..255": RAW,
    "-1..1": SIGNED,
    "0..255 less ImageNet's means, blue first": CAFFE,
    "0..255 less ImageNet's means": CAFFE.model_copy(update={"bgr": False}),
    "pixels standardised as for ImageNet": IMAGENET,
}
ALIKE = 0.2  # of their deviation: two readings whose pixels differ by less are one
GAIN_BY_LUCK = 0.15  # of the accuracy, which a wrong reading may gain by making up for darker or lighter pictures

Check = Callable[[Sequence[Reading]], list[Reading]]


class PixelRanges:
    def __init__(self, path: Path, pictures: Split, config: Config) -> None:
        self.path, imported = path, whole(path)
        self.scaling = imported.scaling
        self.evidence = Evidence(imported, pictures, has_classes=config.task_kind.labels == "class")
        self.readings = _usual_readings(self.evidence, self.scaling)
        self.presumed = self.readings[0]

    def to_tune_with(self) -> tuple[Reading, str]:
        """The reading, and the reason for it."""
        evidence, presumed, fitting = self.evidence, self.presumed, self.readings
        if not evidence.is_trained:
            return presumed, "they show no sign of training"
        reasons: dict[Check, str] = {self._by_statistics: "their first norm has seen such pixels"}
        if self.scaling.is_assumed or evidence.first_norm is None:  # a sign that a norm lets stand is enough
            reasons[self._by_answers] = "with those, the model gets most of these pictures right"
            reasons[evidence.by_logits] = "with others, the model's outputs are flat or absurd"
        for check, reason in reasons.items():
            fitting = check(fitting)
            if len(fitting) == 1:
                return self._in_best_order(fitting[0], reason)
        if presumed in fitting and not self.scaling.is_assumed:
            return self._in_best_order(presumed, "the model is made for those, and nothing speaks against it")
        useful = evidence.by_features(fitting)
        if len(useful) == 1:
            return self._in_best_order(useful[0], "with those, its features tell these classes apart best")
        usual = [each for each in useful if each in (presumed, _turned(presumed))]
        has_one_scale = all(min(each.normalize.std) > max(RAW.std) for each in fitting)
        if usual and has_one_scale and evidence.first_norm is None:
            others = " or ".join(each.name for each in useful if each != usual[0])
            return self._in_best_order(usual[0], f"no norm shows their range, and {others} does no better here")
        raise self._refusal("fits several ways to scale pixels, and these pictures do not choose", fitting)

    def require_presumed(self) -> None:
        """For a model that is used as it is, or whose config has its scaling. No other reading is taken unasked."""
        evidence, presumed, fitting = self.evidence, self.presumed, self.readings
        if self.scaling.is_certain:
            return
        if evidence.is_trained:
            tolerance = 0 if self.scaling.is_assumed else GAIN_BY_LUCK
            fitting = self._by_statistics(self._by_answers(fitting, tolerance))
        if self.scaling.is_assumed:
            raise self._refusal("does not say how its pixels are scaled", evidence.by_logits(fitting))
        if presumed not in fitting:
            raise self._refusal(f"is made for {presumed.name}, but its weights fit others", [*fitting, presumed])

    def _by_statistics(self, readings: Sequence[Reading]) -> list[Reading]:
        """What a model's layers or its name say yields only to a good fit, and not to the best of bad ones."""
        if self.scaling.is_assumed or self.evidence.norm_knows_any(readings):
            return self.evidence.by_statistics(readings)
        return list(readings)

    def _by_answers(self, readings: Sequence[Reading], tolerance: float = 0) -> list[Reading]:
        """OpenCV reads blue first, which only a model's own answers show. That order must do clearly better."""
        turned = [_turned(each) for each in readings if can_turn_colours(self.evidence.plan)]
        standing = self.evidence.by_own_answers(list(dict.fromkeys([*readings, *turned])), tolerance)
        return [each for each in standing if each in readings or _turned(each) not in standing]

    def _in_best_order(self, reading: Reading, reason: str) -> tuple[Reading, str]:
        (best,) = self._by_answers([reading])
        return best, reason if best == reading else f"{reason}, and its answers are better in this order of the colours"

    def _refusal(self, problem: str, readings: Sequence[Reading]) -> InputError:
        choices = "".join(f"\n  for {each.name} add {_setting(each.normalize)}," for each in readings)
        return InputError(f"{self.path}: {problem}. Say which it takes:{choices}\n  or state its own mean and std")


def _usual_readings(evidence: Evidence, scaling: Scaling) -> list[Reading]:
    """The presumed one comes first."""
    channels = evidence.plan.input.output[-1]
    readings = [
        Reading(name, normalize.for_channels(channels))
        for name, normalize in USUAL.items()
        if len(normalize.mean) in (1, channels)
    ]
    readings.sort(key=lambda reading: reading.normalize != scaling.normalize)
    readings[1:] = [each for each in readings[1:] if not each.normalize.bgr or can_turn_colours(evidence.plan)]
    if evidence.first_norm and scaling.is_assumed and not evidence.norm_knows_any(readings):
        measured = evidence.sample.measure()
        for name, std in (
            ("pixels standardised", measured.std),
            ("0..1 centred", UNIT.std),
            ("0..255 centred", RAW.std),
        ):
            normalize = Normalize(mean=measured.mean, std=std).for_channels(channels)
            reading = Reading(f"{name} on these pictures", normalize, is_measured=True)
            if not any(_are_alike(reading, other, evidence) for other in readings):
                readings.append(reading)
    return readings


def _are_alike(first: Reading, second: Reading, evidence: Evidence) -> bool:
    pixels = evidence.pixels[:32]
    difference = first.of(pixels) - second.of(pixels)
    return bool(np.sqrt(np.mean(difference**2)) <= ALIKE * first.of(pixels).std())


def _turned(reading: Reading) -> Reading:
    is_bgr = not reading.normalize.bgr
    name = f"{reading.name}, blue first" if is_bgr else reading.name.removesuffix(", blue first")
    return reading._replace(name=name, normalize=reading.normalize.model_copy(update={"bgr": is_bgr}))


def _setting(normalize: Normalize) -> str:
    values = json.loads(json.dumps(written_normalize(normalize)), parse_float=lambda text: float(f"{float(text):.6g}"))
    return setting("data.normalize", "none" if values == {"mean": 0, "std": 1} else json.dumps(values).replace('"', ""))
