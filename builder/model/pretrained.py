"""ImageNet weights from timm, put into our own models. They come as safetensors, so PyTorch is not needed."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import keras
import numpy as np

from builder.errors import InputError, require_extra
from builder.plan import Plan
from builder.spec.pretrained import ARCHITECTURES, IMAGENET, IMAGENET_GREY, PINS
from builder.support.files import sha256_of

WEIGHTS_FILE = "model.safetensors"
TIMM_NAMES = {
    "kernel": "weight", "gamma": "weight", "bias": "bias", "beta": "bias",
    "moving_mean": "running_mean", "moving_variance": "running_var",
}  # fmt: skip
# timm's names for the parts of a module, earliest first. Their order matters only between layers of the same shapes.
TIMM_ORDER = (
    "stem", "conv_stem", "conv1", "bn1", "dw_start", "pw_exp", "dw_mid", "pw_proj",
    "any other",
    "conv2", "bn2", "conv3", "bn3", "downsample", "conv_head", "norm_head", "head", "classifier", "fc",
)  # fmt: skip


def download(repository: str) -> Path:
    """The pinned weights. An intact copy in the hub's cache needs no network, and a damaged one is fetched again."""
    require_extra("pretrained", "huggingface_hub", "safetensors")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    pin = PINS[repository]
    copy = try_to_load_from_cache(repository, WEIGHTS_FILE, revision=pin.commit)
    if isinstance(copy, str) and sha256_of(Path(copy)) == pin.sha256:
        return Path(copy)
    try:
        _require_an_answer(repository)
        path = hf_hub_download(repository, WEIGHTS_FILE, revision=pin.commit, force_download=isinstance(copy, str))
    except Exception as error:  # the hub's errors and its HTTP client's have no common base
        raise InputError(f"{repository}: could not be fetched from the Hugging Face hub: {error}") from None
    if sha256_of(Path(path)) != pin.sha256:
        raise InputError(f"{repository}: the download, {path}, is damaged or is not the official file")
    return Path(path)


def _require_an_answer(repository: str) -> None:
    """Asks the hub once, because its download would retry a silent network for six minutes."""
    from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_url

    url = hf_hub_url(repository, WEIGHTS_FILE, revision=PINS[repository].commit)
    with suppress(errors.HfHubHTTPError):  # a refusal is an answer too, which the download retries or reports
        get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)


def load_timm_weights(model: keras.Model, plan: Plan, repository: str, *, with_head: bool = False) -> None:
    """Each layer takes the earliest unused module that has its shapes, so a body may be cut short."""
    unused = _modules(download(repository))
    if plan.config.input[2] == 1:
        _read_grey(*list(unused.values())[:2])
    for node in plan.layers:
        if not node.account.params or (node.in_head and not with_head):
            continue
        weights = {TIMM_NAMES.get(weight.name, weight.name): weight for weight in model.get_layer(node.name).weights}
        wanted = _shapes(weights)
        match = next((name for name, tensors in unused.items() if _shapes(tensors) == wanted), None)
        if match is None:
            mismatch = f"these weights fit only the layers of {ARCHITECTURES[repository]}; extend that config"
            raise plan.config.error("train.start_from", f"{node.name} differs: {mismatch}")
        for name, value in unused.pop(match).items():
            weights[name].assign(value.reshape(weights[name].shape))


def _read_grey(stem: dict[str, np.ndarray], norm: dict[str, np.ndarray]) -> None:
    """One channel gives what three equal ones gave, but for a small difference where the stem reads its padding."""
    mean, std = np.array(IMAGENET.mean), np.array(IMAGENET.std)
    kernel = stem["weight"]
    stem["weight"] = np.einsum("yxcf,c->yxf", kernel, IMAGENET_GREY.std / std)[:, :, None]
    shift = np.einsum("yxcf,c->f", kernel, (IMAGENET_GREY.mean - mean) / std)
    if "bias" in stem:
        stem["bias"] = stem["bias"] + shift
    else:
        norm["running_mean"] = norm["running_mean"] - shift


def _modules(path: Path) -> dict[str, dict[str, np.ndarray]]:
    """The file's tensors, by module and in order, with their axes in Keras's order."""
    from safetensors.numpy import load_file

    modules: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for key, value in load_file(path).items():
        module, _, name = key.rpartition(".")
        if value.ndim == 0:  # a norm's count of batches
            continue
        if name not in TIMM_NAMES.values():  # a bare parameter, such as a layer scale, is a layer of ours
            module, name = key, "weight"
        modules[module][name] = value.transpose(2, 3, 1, 0) if value.ndim == 4 else value.T
    return {module: modules[module] for module in sorted(modules, key=_position)}


def _position(module: str) -> list[tuple[int, int, str]]:
    """A safetensors file is in alphabetical order, which puts block 10 before block 2, and the head before the stem."""
    position = []
    for part in module.split("."):
        rank = TIMM_ORDER.index(part) if part in TIMM_ORDER else TIMM_ORDER.index("any other")
        position.append((rank, int(part) if part.isdecimal() else 0, part))
    return position


def _shapes(tensors: Mapping[str, Any]) -> dict[str, list[int]]:
    """Without axes of 1, as a 1×1 convolution in timm may be a dense layer here, or the reverse."""
    return {name: [size for size in tensor.shape if size != 1] for name, tensor in tensors.items()}
