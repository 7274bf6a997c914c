"""ImageNet weights from timm, put into our own models. They come as safetensors, so PyTorch is not needed."""

import re
from pathlib import Path

import keras

from builder.errors import InputError, require_extra
from builder.plan import Plan
from builder.spec.recipe import Normalize

ARCHITECTURES = {"timm/resnet18.a1_in1k": "resnet18", "timm/resnet50.a1_in1k": "resnet50"}
IMAGENET = Normalize(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
TIMM_NAMES = {
    "kernel": "weight", "gamma": "weight", "bias": "bias", "beta": "bias",
    "moving_mean": "running_mean", "moving_variance": "running_var",
}  # fmt: skip


def download(repository: str) -> Path:
    require_extra("pretrained", "huggingface_hub", "safetensors")
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the hub's errors and its HTTP client's have no common base
        raise InputError(f"{repository}: could not be fetched from the Hugging Face hub: {error}") from None


def load_timm_weights(model: keras.Model, plan: Plan, repository: str, *, with_head: bool = False) -> None:
    path = download(repository)
    from safetensors.numpy import load_file

    tensors = load_file(path)
    modules = sorted({key.rpartition(".")[0] for key in tensors}, key=_order_of_computation)
    nodes = [node for node in plan.layers if node.account.params and (with_head or not node.in_head)]
    modules = modules if with_head else modules[:-1]
    mismatch = f"these weights fit only the layers of {ARCHITECTURES[repository]}; extend that config"
    if len(nodes) != len(modules):
        raise plan.config.error("train.start_from", mismatch)
    for node, module in zip(nodes, modules, strict=True):
        for weight in model.get_layer(node.name).weights:
            value = tensors.get(f"{module}.{TIMM_NAMES.get(weight.name)}")
            if value is not None:
                value = value.transpose(2, 3, 1, 0) if value.ndim == 4 else value.T
            if value is None or value.shape != tuple(weight.shape):
                raise plan.config.error("train.start_from", f"{node.name} differs: {mismatch}")
            weight.assign(value)


def _order_of_computation(module: str) -> tuple[object, ...]:
    """The stem; each block's convolutions and norms, then its shortcut; the classifier."""
    numbers = [int(number) for number in re.findall(r"\d+", module)]
    if not module.startswith("layer"):
        return (2,) if module == "fc" else (0, "bn" in module)
    return 1, *numbers[:2], "downsample" in module, numbers[2], "bn" in module
