"""The same plan in PyTorch, channels-last."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
import torch._inductor.config
from torch import nn
from torch.nn import functional

from builder.plan.graph import Add, Dense, Flatten, Node, PadShortcut, Plan
from builder.plan.windows import windows
from builder.spec.layers import Activation, BatchNorm, Conv, Depthwise, Dropout, GlobalPool, Pool

ACTIVATIONS: dict[str, Any] = {
    "relu": functional.relu,
    "gelu": functional.gelu,
    "none": lambda x: x,
    "softmax": lambda x: x,
}


class Mode(NamedTuple):
    device: str
    autocast: bool
    compiler_mode: str | None = None  # of torch.compile

    def placed(self, model: Any) -> Any:
        model = model.to(self.device, memory_format=torch.channels_last)
        return torch.compile(model, mode=self.compiler_mode) if self.compiler_mode else model


def from_timm(name: str, classes: int) -> Any:
    import timm

    return timm.create_model(name, num_classes=classes)


class Twin(nn.Module):
    """Takes normalised images and gives logits. It knows the layers that the benchmarked models use."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        assert plan.config.head
        self.logit_scale = plan.config.head.logit_scale
        self.first = plan.input.name
        # Plain values, as the compiler would otherwise stop at each of the plan's objects.
        self.steps = [(node.name, [source.name for source in node.inputs], node.activation) for node in plan.layers]
        self.functions = {node.name: _layer(node) for node in plan.layers}
        self.layers = nn.ModuleDict({name: f for name, f in self.functions.items() if isinstance(f, nn.Module)})

    def forward(self, images: Any) -> Any:
        values = {self.first: images}
        for name, sources, activation in self.steps:
            result = ACTIVATIONS[activation](self.functions[name](*(values[source] for source in sources)))
            values[name] = result
        return result * self.logit_scale


def _layer(node: Node) -> Any:
    shape = node.inputs[0].output
    match layer := node.operation:
        case Conv() | Depthwise():
            # PyTorch pads both sides alike. With a stride that may move the window by a pixel, for the same work.
            rows, columns = (max(axis.pads) for axis in windows(layer, shape))
            groups = layer.groups if isinstance(layer, Conv) else shape[-1]
            channels = shape[-1], node.output[-1]
            conv = nn.Conv2d(*channels, layer.kernel, layer.stride, (rows, columns), groups=groups, bias=layer.has_bias)
            conv.requires_grad_(not layer.frozen)
            if layer.bias_epochs:
                conv.bias.requires_grad_(True)
            return conv
        case Pool(type="max"):
            return nn.MaxPool2d(layer.size, layer.stride, [axis.pads[0] for axis in windows(layer, shape)])
        case BatchNorm():
            norm = nn.BatchNorm2d(shape[-1], layer.epsilon, 1 - layer.momentum)
            norm.weight.requires_grad_(layer.scale)
            return norm
        case GlobalPool():
            return (lambda x: x.amax((2, 3))) if layer.type == "max" else (lambda x: x.mean((2, 3)))
        case Activation():
            return ACTIVATIONS[layer.type]
        case Dropout():
            return nn.Dropout(layer.rate)
        case Flatten():
            return lambda x: x.permute(0, 2, 3, 1).flatten(1)
        case Dense():
            return nn.Linear(shape[0], layer.units, layer.bias)
        case Add():
            return torch.add
        case PadShortcut((down, across), extra):
            return lambda x: functional.pad(x[:, :, ::down, ::across], (0, 0, 0, 0, 0, extra))
    raise NotImplementedError(f"the twin has no {node.type} layer")


def forward_passes(model: Any, plan: Plan, batch_size: int, mode: Mode) -> Iterator[None]:
    torch._inductor.config.freezing = True  # lets the compiler treat the weights as constants
    model = mode.placed(model.eval())
    images = _noise(plan, batch_size, mode)
    with torch.no_grad(), torch.autocast(mode.device, torch.bfloat16, enabled=mode.autocast):
        while True:
            model(images)
            yield


def training_steps(model: Any, plan: Plan, batch_size: int, mode: Mode) -> Iterator[None]:
    """One step of plain SGD for each `next`, on a batch that is ready: the least that any training must do."""
    model = mode.placed(model)
    optimizer = torch.optim.SGD([weight for weight in model.parameters() if weight.requires_grad], 0.001, fused=True)
    images = _noise(plan, batch_size, mode)
    labels = torch.randint(plan.last.output[-1], (batch_size,), device=mode.device)
    # Before Ampere, bfloat16 is only emulated.
    needs_float16 = mode.device == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False)
    precision = torch.float16 if needs_float16 else torch.bfloat16
    while True:
        optimizer.zero_grad()
        with torch.autocast(mode.device, precision, enabled=mode.autocast):
            loss = functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        yield


def _noise(plan: Plan, batch_size: int, mode: Mode) -> Any:
    return torch.randn(batch_size, *plan.input.output, device=mode.device).permute(0, 3, 1, 2)
