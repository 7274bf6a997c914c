"""What a model's first layers, or its family, tell of the pictures that it takes."""

import re
from typing import Any, NamedTuple

import numpy as np

from builder.importing.steps import Options, Step, in_order, reader_counts, shortest
from builder.spec.recipe import Normalize

RAW = (0, 1 / 255)  # a mean and a deviation that leave pixels in 0..255
UNIT = (0, 1)
WIDEST_RANGE = 32  # no scaling spreads black and white further than this, so such a model takes pixels in 0..1
# What `preprocess_input` of keras.applications does, by the model's name.
CAFFE = ([123.68 / 255, 116.779 / 255, 103.939 / 255], 1 / 255)
FAMILIES = {
    r"resnet\d+v2|mobilenet(v2)?_\d.*|xception|inception_v3|inception_resnet_v2|nasnet.*": (0.5, 0.5),
    r"densenet\d+": ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    r"vgg1[69]|resnet(50|101|152)": CAFFE,
}


class Scaling(NamedTuple):
    normalize: Normalize  # what the model's weights need, with one value for each channel
    is_stated: bool  # whether a config needs it without those weights too
    is_bgr: bool = False
    is_assumed: bool = False  # the model gives no sign of it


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
        return Scaling(_normalize(-offset / (255 * scale), 1 / (255 * scale), channels), is_stated=True)
    if own:
        factor = np.prod([np.abs(_factor(step)).max() for step in own])
        takes_raw = 255 * factor <= WIDEST_RANGE
        notes.append(f"The model scales its own input, so its weights get pixels in 0..{255 if takes_raw else 1}.")
        is_stated = any(step.kind == "rescale" for step in own)
        mean, deviation = RAW if takes_raw else UNIT
        return Scaling(_normalize(mean, deviation, channels), is_stated)
    for layer in layers:
        for pattern, values in FAMILIES.items():
            if channels == 3 and hasattr(layer, "layers") and re.fullmatch(pattern, layer.name.lower()):
                notes.append(f"Its weights are taken to need the `preprocess_input` of Keras's {layer.name}.")
                return Scaling(_normalize(*values, channels), is_stated=False, is_bgr=values is CAFFE)
    notes.append("The model does not scale its input. Its weights get pixels in 0..1, unless data.normalize is set.")
    return Scaling(_normalize(*UNIT, channels), is_stated=False, is_assumed=True)


def written_normalize(normalize: Normalize) -> Options:
    return {"mean": shortest(normalize.mean), "std": shortest(normalize.std)}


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


def _factor(step: Step) -> Any:
    if step.kind == "rescale":
        return step.options["scale"]
    return 1 / np.maximum(np.sqrt(step.weights[0]["variance"].numpy()), 1e-7)


def _remove(step: Step, last: Step) -> None:
    for reader in in_order(last):
        reader.inputs = [step.inputs[0] if source is step else source for source in reader.inputs]


def _normalize(mean: Any, deviation: Any, channels: int) -> Normalize:
    means, deviations = (np.broadcast_to(values, channels).astype(float).tolist() for values in (mean, deviation))
    return Normalize(mean=means, std=deviations)
