"""Finds the head at the end of a network."""

import re
from itertools import takewhile

from builder.importing.fusing import StatedRelu, fuse
from builder.importing.steps import WEIGHTED, Options, Step, in_order, reader_counts
from builder.spec.layers import DenseLayer

CLASS_LOSSES = re.compile(r"entropy|hinge|focal|kl_?d|kullback")


def split_head(last: Step, loss: str, notes: list[str]) -> tuple[Step, Options | None]:
    """The last step of the body, and the head. `loss` is what the model was compiled with, if anything."""
    if len(last.shape) != 1 or not last.inputs:
        return last, None
    tail = _unbranched_tail(last)
    activation, scale = last.activation, 1.0
    if [step.kind for step in tail[-3:]] == ["dense", "rescale", "activation"] and _is_logit_scale(tail[-2]):
        scale, tail = tail[-2].options["scale"], tail[:-2]
        if tail[-1].activation != "none":
            scale, tail = 1.0, _unbranched_tail(last)
    output = tail[-1] if tail else last
    if output.kind == "dense" and "norm" not in output.options and tail:
        task = _task(activation, output.options["units"], loss, notes)
        if task is None:
            return last, None
        body_end, head = _with_dense_layers(tail)
        return body_end, head | task | {"logit_scale": scale}
    if activation not in ("softmax", "sigmoid") or not tail:
        return last, None
    return _without_dense_layers(tail, _task(activation, last.shape[0] or 0, "", notes) or {})


def make_classifier_dense(last: Step) -> None:
    """MobileNets end in 1×1 convolutions of a pooled map. As dense layers, they are a head that can be replaced."""
    tail = _unbranched_tail(last)
    if tail and tail[-1].kind == "activation":
        tail.pop()
    if len(tail) < 3 or tail[-1].kind != "flatten":
        return
    flatten = tail.pop()
    steps = list(takewhile(_works_without_a_map, reversed(tail)))
    if not steps or len(steps) == len(tail) or (pool := steps[-1].inputs[0]).kind != "global_pool":
        return
    pool.options["keep_dims"] = False
    for step in (pool, *steps):
        step.shape = step.shape[-1:]
        if step.kind == "conv":
            kept = {key: value for key, value in step.options.items() if key in DenseLayer.model_fields}
            step.kind, step.options = "dense", {"units": step.shape[0]} | kept
    flatten.absorb(steps[0])
    fuse(last)


def _works_without_a_map(step: Step) -> bool:
    options = step.options
    if step.kind == "conv":
        return (options["kernel"], options["groups"], options["padding"]) == (1, 1, "same") and "frozen" not in options
    return step.kind == "dropout" and not options["spatial"]


def _unbranched_tail(last: Step) -> list[Step]:
    readers, tail = reader_counts(in_order(last)), []
    while len(last.inputs) == 1 and readers[last] <= 1:
        tail.append(last)
        last = last.inputs[0]
    return tail[::-1]


def _is_logit_scale(step: Step) -> bool:
    return isinstance(step.options["scale"], float) and step.options["scale"] > 0 and not step.options["offset"]


def _task(activation: str, outputs: int, loss: str, notes: list[str]) -> Options | None:
    is_for_classes = bool(CLASS_LOSSES.search(loss)) or (not loss and outputs > 1)
    if activation == "tanh" and "hinge" in loss:
        notes.append("The model's last tanh is left out. It changes no choice of a class.")
        activation = "none"
    if activation == "none" and is_for_classes:
        activation = "sigmoid" if "binary" in loss or outputs == 1 else "softmax"
        notes.append(
            f"The model ends without an activation, and the head adds a {activation}. "
            "If its outputs are numbers to predict, set head.task to regression."
        )
    if activation == "softmax" and outputs > 1:
        return {"outputs": outputs}
    if activation == "sigmoid":
        return {"task": "binary"} if outputs == 1 else {"outputs": outputs, "task": "multilabel"}
    if activation in ("none", "relu", "tanh"):
        ending = {} if activation == "none" else {"output_activation": str(activation)}
        return {"outputs": outputs, "task": "regression"} | ending
    return None


def _with_dense_layers(tail: list[Step]) -> tuple[Step, Options]:
    """As many of the last dense layers and dropouts as one head can say."""
    flat = list(takewhile(_is_dense_or_dropout, reversed(tail)))[::-1]
    while (head := _dense_options(flat)) is None:
        flat.pop(0)
    before = tail[: len(tail) - len(flat)]
    body_end, pool = _pooling(before) if before else (flat[0].inputs[0], {})
    _state_relu(body_end, only=("dense",))
    return body_end, pool | head


def _is_dense_or_dropout(step: Step) -> bool:
    is_plain = not step.options.keys() & {"norm", "slope"} and step.activation != "prelu"
    return step.kind in ("dense", "dropout") and len(step.shape) == 1 and is_plain


def _dense_options(steps: list[Step]) -> Options | None:
    *hidden, output = dense = [step for step in steps if step.kind == "dense"]
    styles = {(step.options["bias"], step.options.get("init")) for step in dense}
    rates = {step.options["rate"] for step in steps if step.kind == "dropout"}
    if len(styles) > 1 or len(rates) > 1 or len({step.activation for step in hidden}) > 1:
        return None
    head: Options = {"dense": [step.options["units"] for step in hidden]}
    if hidden:
        is_as_wide = hidden[-1].shape == output.shape
        head["activation"] = StatedRelu(hidden[0].activation) if is_as_wide else hidden[0].activation
    if rates:
        kinds, everywhere = [step.kind for step in steps], ["dropout", "dense"] * len(dense)
        if kinds not in (everywhere, everywhere[1:]):
            return None
        head |= {"dropout": rates.pop(), "dropout_on": "all" if kinds == everywhere else "hidden"}
    return head | {key: output.options[key] for key in ("bias", "init") if key in output.options}


def _without_dense_layers(tail: list[Step], task: Options) -> tuple[Step, Options]:
    last = tail[-1]
    if last.kind == "activation":
        body_end, pool = _pooling(tail[:-1]) if tail[:-1] else (last.inputs[0], {})
    else:
        last.options["activation"] = "none"
        body_end, pool = last, {}
    _state_relu(body_end, only=WEIGHTED)
    return body_end, pool | {"output_layer": False} | task


def _pooling(steps: list[Step]) -> tuple[Step, Options]:
    last = steps[-1]
    if last.kind == "global_pool":
        return last.inputs[0], {"pool": last.options["type"]}
    return (last.inputs[0] if last.kind == "flatten" else last), {}


def _state_relu(step: Step, only: tuple[str, ...]) -> None:
    """Just before the head, a config must say that a ReLU is meant."""
    if step.kind in only and step.activation == "relu":
        step.options["activation"] = StatedRelu("relu")
