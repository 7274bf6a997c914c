"""Brings the description of an older Keras, or of an .h5 file, to a form that Keras 3 builds."""

from typing import Any

from keras.src.applications.convnext import LayerScale, StochasticDepth
from keras.src.applications.inception_resnet_v2 import CustomScaleLayer
from keras.src.ops import nn, numpy

from builder.importing.operations import OPERATIONS

# An .h5 file has only the name of each class, so Keras must be told of those outside keras.layers.
CLASSES = {kind.__name__: kind for kind in (LayerScale, StochasticDepth, CustomScaleLayer)} | {
    f"ops.{name}": getattr(numpy, name, None) or getattr(nn, name) for name in OPERATIONS
}
KERNEL_OPTIONS = ("groups", "kernel_initializer", "kernel_regularizer", "kernel_constraint")
# Keras 2 wrote these, though they had no effect, and Keras 3 refuses them.
IDLE_OPTIONS = {
    "DepthwiseConv2D": KERNEL_OPTIONS,
    "SeparableConv2D": KERNEL_OPTIONS,
    "Conv2DTranspose": ("groups",),
    "SpatialDropout2D": ("noise_shape", "trainable"),
    "InputLayer": ("ragged", "optional"),
}
ARITHMETIC = {
    "__operators__.add": "Add",
    "math.add": "Add",
    "math.subtract": "Subtract",
    "math.multiply": "Multiply",
    "math.truediv": "Divide",
}


def as_in_an_h5_file(values: dict[str, Any]) -> Any:
    """For each object in the JSON of Keras 2, whose later versions name modules that are gone."""
    if values.get("class_name") in ("__tuple__", "TensorShape") and "items" in values:
        return values["items"]
    values.pop("dtype", None)  # all is float32 here, and Keras 3 refuses its older spellings
    if str(values.get("module")).partition(".")[0] == "keras":
        return {key: value for key, value in values.items() if key not in ("module", "registered_name", "build_config")}
    return values


def modernise(model: Any, is_keras_2: bool) -> None:
    if isinstance(model["config"], list):  # a Sequential of before Keras 2.2
        model["config"] = {"name": model.get("name", "sequential"), "layers": model["config"]}
    config = model["config"]
    layers = config.get("layers", [])
    for position, layer in enumerate(layers):
        kind = layer["class_name"]
        if isinstance(layer["config"], list):
            layer.setdefault("name", f"sequential_at_{position}")
        elif kind == "TFOpLambda":
            _as_stock_layer(layer)
        elif kind in OPERATIONS and "trainable" not in layer["config"] and "module" not in layer:
            layer["class_name"] = f"ops.{kind}"
        modernise(layer, is_keras_2)
    if not is_keras_2:
        return
    if _is_sequential(model) and layers and not _is_input(layers[0]) and (shape := _input_shape(model)):
        layers.insert(0, {"class_name": "InputLayer", "config": {"name": "image", "batch_input_shape": shape}})
    for layer in layers:
        if not _is_input(layer):  # Keras 3 would add a second axis for the batch
            layer["config"].pop("batch_input_shape", None)
    for option in IDLE_OPTIONS.get(model["class_name"], ()):
        config.pop(option, None)
    if isinstance(config.get("activation"), dict):  # a layer, such as LeakyReLU
        config["activation"].setdefault("module", "keras.layers")
    config.pop("rng_type", None)  # of any layer that draws random numbers
    if len(config.get("output_layers", ())) == 1:  # or Keras 3 hands the next layer a list
        config["output_layers"] = config["output_layers"][0]
    for named in (model, config):
        if "name" in named:
            named["name"] = named["name"].replace("/", "_")
    graphs = {layer["config"]["name"] for layer in layers if _counts_its_own_graph(layer)}
    for links in (config.get("input_layers"), *(layer.get("inbound_nodes") for layer in layers)):
        _mend_links(links, graphs)
    _mend_links(
        config.get("output_layers"), {layer["config"]["name"] for layer in layers if _is_sequential(layer)} & graphs
    )


def _is_sequential(layer: Any) -> bool:
    return bool(layer["class_name"] == "Sequential")


def _is_input(layer: Any) -> bool:
    return bool(layer["class_name"] == "InputLayer")


def _input_shape(layer: Any) -> Any:
    """Until Keras 2.3, only the first layer of a Sequential had it."""
    config = layer["config"]
    if config.get("layers"):
        return _input_shape(config["layers"][0]) or config.get("build_input_shape")
    return config.get("batch_input_shape")


def _counts_its_own_graph(layer: Any) -> bool:
    """Keras 2 numbered the calls of an inner model from 1, if that model had an input of its own."""
    inner = layer["config"].get("layers")
    if not inner:
        return False
    is_called_once = len(layer.get("inbound_nodes", ())) == 1  # so 0 is right, however its version counted
    return is_called_once or not _is_sequential(layer) or "batch_input_shape" in inner[0]["config"]


def _mend_links(links: Any, graphs: set[str]) -> None:
    """A link is [layer, which call of it, which output]."""
    if isinstance(links, list) and len(links) >= 3 and isinstance(links[0], str):
        links[0] = links[0].replace("/", "_")
        if links[0] in graphs:
            links[1] = max(links[1] - 1, 0)
    elif isinstance(links, list | dict):
        for inner in links.values() if isinstance(links, dict) else links:
            _mend_links(inner, graphs)


def _as_stock_layer(layer: Any) -> None:
    """Keras 2 wrapped arithmetic such as `x + 3` in a layer that Keras 3 lacks."""
    kind, name = ARITHMETIC.get(layer["config"]["function"]), layer["config"]["name"]
    call = layer["inbound_nodes"][0]
    *source, arguments = call[0] if isinstance(call[0], list) else call
    other: Any = arguments.get("y") if isinstance(arguments, dict) else None
    is_link = isinstance(other, list) and isinstance(other[0], str)
    if source[:1] == ["_CONSTANT_VALUE"] and is_link and kind in ("Add", "Multiply"):
        source, other, is_link = other, source[2], False
    if kind is None or source[:1] == ["_CONSTANT_VALUE"]:
        return
    if is_link and kind != "Divide":
        layer.update(class_name=kind, config={"name": name}, inbound_nodes=[[[*source, {}], [*other, {}]]])
    elif isinstance(other, int | float) and other:
        scale, offset = {"Add": (1, other), "Subtract": (1, -other), "Multiply": (other, 0), "Divide": (1 / other, 0)}[
            kind
        ]
        config = {"name": name, "scale": scale, "offset": offset}
        layer.update(class_name="Rescaling", config=config, inbound_nodes=[[[*source, {}]]])
