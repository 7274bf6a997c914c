"""What a model's first layers, or its family, tell of the pictures that it takes."""

import re
from typing import Any, NamedTuple

import numpy as np

from builder.importing.steps import Options, Step, in_order, reader_counts, shortest
from builder.spec.pretrained import IMAGENET
from builder.spec.recipe import Normalize

UNIT = Normalize(mean=[0], std=[1])
RAW = Normalize(mean=[0], std=[1 / 255])
SIGNED = Normalize(mean=[0.5], std=[0.5])
CAFFE = Normalize(mean=[123.68 / 255, 116.779 / 255, 103.939 / 255], std=[1 / 255], bgr=True)
WIDEST_RANGE = 32  # a scaling that spreads black and white further than this is for 0..1, or for dim pictures
# What `preprocess_input` of keras.applications does, by the model's name.
FAMILIES = {
    r"resnet\d+v2|mobilenet(v2)?_\d.*|xception|inception_v3|inception_resnet_v2|nasnet.*": SIGNED,
    r"densenet\d+": IMAGENET,
    r"vgg1[69]|resnet(50|101|152)": CAFFE,
}


class Scaling(NamedTuple):
    normalize: Normalize  # what the model's weights seem to need, with one value for each channel
    is_stated: bool  # whether a config needs it without those weights too
    is_assumed: bool = False  # the model gives no sign of it
    is_certain: bool = False  # a run of ours saved it


def take_resizing(image: Step, last: Step, data: Options, notes: list[str]) -> None:
    """A Resizing at the start becomes the input's size."""
    for step in _first_steps(last):
        if step.kind == "resize":
            image.shape = (*step.shape[:2], image.shape[-1])
            notes.append(f"{step.name} became the size of `input`, to which every picture is fitted.")
            if step.options["mode"] != "stretch":
                data["resize"] = step.options["mode"]
            _remove(step, last)
        elif not _is_scaling(step):
            return


def take_scaling(image: Step, last: Step, layers: list[Any], notes: list[str]) -> Scaling:
    channels = image.shape[-1] or 1
    own = []
    for step in _first_steps(last):
        if not _is_scaling(step):
            break
        own.append(step)
    if own and own[0].name == "normalize" and own[0].kind == "rescale" and own[0] is not last:  # as our runs have it
        scale, offset = (np.array(own[0].options[key]) for key in ("scale", "offset"))
        _remove(own[0], last)
        return Scaling(_normalize(-offset / (255 * scale), 1 / (255 * scale), channels), True, is_certain=True)
    if own:
        takes_raw = _is_for_raw_pixels(own)
        notes.append(f"The model scales its own input, so its weights get pixels in 0..{255 if takes_raw else 1}.")
        is_stated = any(step.kind == "rescale" for step in own)
        return Scaling((RAW if takes_raw else UNIT).for_channels(channels), is_stated)
    for layer in layers:
        for pattern, normalize in FAMILIES.items():
            if channels == 3 and hasattr(layer, "layers") and re.fullmatch(pattern, layer.name.lower()):
                notes.append(f"Its weights are taken to need the `preprocess_input` of Keras's {layer.name}.")
                return Scaling(normalize.for_channels(channels), is_stated=False)
    notes.append("The model does not scale its input. Fine-tuning finds out which pixels its weights take.")
    return Scaling(UNIT.for_channels(channels), is_stated=False, is_assumed=True)


def _is_for_raw_pixels(steps: list[Step]) -> bool:
    """Whether they make 0..255 small, or take a mean off that pixels in 0..1 cannot have."""
    scale, offset = np.ones(1), np.zeros(1)
    for factor, shift in map(_scale_and_offset, steps):
        scale, offset = scale * factor, offset * factor + shift
    return bool(255 * np.abs(scale).max() <= WIDEST_RANGE or np.any(-offset * np.sign(scale) > np.abs(scale)))


def written_normalize(normalize: Normalize) -> Options:
    return {key: shortest(value) for key, value in normalize.model_dump().items()}


def augmentation(layers: list[Any], image: Step, may_flip: bool, notes: list[str]) -> Options:
    """`data.augment` for the layers that act only in training."""
    augment: Options = {}
    left_out = []
    for layer in layers:
        kind = type(layer).__name__
        if kind == "RandomFlip" and layer.mode == "horizontal" and may_flip:
            augment["flip"] = "random"
        elif kind == "RandomTranslation" and (shift := _shift(layer, image)):
            augment["shift"] = shift
        else:
            left_out.append(f"{layer.name} ({kind})")
    if augment:
        notes.append(f"Augmentation layers became data.augment: {', '.join(augment)}.")
    if left_out:
        notes.append(f"Left out, as a config cannot say what these do in training: {', '.join(left_out)}.")
    return augment


def _shift(layer: Any, image: Step) -> int:
    """The pixels to move by, if that is the same in every direction."""
    height, width = (size or 0 for size in image.shape[:2])
    shares = (-layer.height_lower, layer.height_upper, -layer.width_lower, layer.width_upper)
    pixels = {round(share * size) for share, size in zip(shares, (height, height, width, width), strict=True)}
    return min(pixels.pop(), height - 1, width - 1) if len(pixels) == 1 else 0


def _first_steps(last: Step) -> list[Step]:
    """Those after the image and before the first fork."""
    steps = in_order(last)
    readers = reader_counts(steps)
    count = next((index for index, step in enumerate(steps) if readers[step] != 1), 0)
    return steps[1 : count + 1]


def _is_scaling(step: Step) -> bool:
    return step.kind == "rescale" or (step.kind == "norm" and step.options.get("type") == "fixed")


def _scale_and_offset(step: Step) -> tuple[Any, Any]:
    if step.kind == "rescale":
        return np.array(step.options["scale"]), np.array(step.options["offset"])
    mean, variance = (step.weights[0][key].numpy() for key in ("mean", "variance"))
    scale = 1 / np.maximum(np.sqrt(variance), 1e-7)
    return scale, -mean * scale


def _remove(step: Step, last: Step) -> None:
    for reader in in_order(last):
        reader.inputs = [step.inputs[0] if source is step else source for source in reader.inputs]


def _normalize(mean: Any, deviation: Any, channels: int) -> Normalize:
    means, deviations = (np.broadcast_to(values, channels).astype(float).tolist() for values in (mean, deviation))
    return Normalize(mean=means, std=deviations)
