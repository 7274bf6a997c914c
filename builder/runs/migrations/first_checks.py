"""A run of format 1 has no checksums, so its config is held against the model's own description of itself."""

import json
import zipfile
from pathlib import Path
from typing import Any

from builder.errors import InputError
from builder.plan import Node, make_plan
from builder.runs.integrity import ARCHIVE_ERRORS
from builder.runs.record import Record
from builder.spec import Config
from builder.spec.layers import Activation, BaseConv, GlobalPool, Pool


def require_described_alike(model_file: Path, config: Config, record: Record) -> None:
    try:
        with zipfile.ZipFile(model_file) as archive:
            layers = json.loads(archive.read("config.json"))["config"]["layers"]
        described = {layer["config"]["name"]: layer["config"] | {"class": layer["class_name"]} for layer in layers}
        offsets = described["normalize"]["offset"]
    except (*ARCHIVE_ERRORS, TypeError) as error:
        raise InputError(f"{model_file}: is missing or damaged: {error}") from None
    normalize, plan = record.data.normalize, make_plan(config)
    if offsets != [-mean / std for mean, std in zip(normalize.mean, normalize.std, strict=True)]:
        raise InputError(f"{model_file}: is not the model of this run, as it was trained on other data")
    for node in plan.layers:
        if not _is_described(node, described, is_output=node is plan.last):
            raise InputError(
                f"{model_file}: differs from the run's config at {node.name}; restore the one that changed"
            )


def _is_described(node: Node, described: dict[str, dict[str, Any]], is_output: bool) -> bool:
    if node.name not in described:
        return False
    layer, operation = described[node.name], node.operation
    helpers = [other for name, other in described.items() if name.startswith(f"{node.name}_")]
    activations = [other["activation"] for other in helpers if other["class"] == "Activation"]
    if not is_output and activations != ([] if node.activation == "none" else [node.activation]):
        return False
    match operation:
        case BaseConv():
            return (layer["strides"], layer["dilation_rate"]) == (list(operation.stride), list(operation.dilation))
        case Pool() if layer["pool_size"] != list(operation.size):
            return False
        case Pool() | GlobalPool():
            return ("Max" in layer["class"]) == (operation.type == "max")
        case Activation() if operation.type != "prelu":
            return bool(layer.get("activation") == operation.type.replace("none", "linear"))
    return True
