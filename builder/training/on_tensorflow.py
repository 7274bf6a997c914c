"""What training needs from TensorFlow itself."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial, reduce
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import config_pb2
from tensorflow.python.client import device_lib
from tensorflow.python.eager import context

from builder.model.cpu_layers import CpuAssembler
from builder.model.network import Assembler
from builder.runs.record import Device
from builder.support.hardware import tells_of_full_memory
from builder.support.process import Borrowed

SEED_STRIDE = 1_000_003
WIDE_BIAS_ADD = "CnnBuilderBiasAdd"
_WITHOUT_TF32 = Borrowed(
    tf.config.experimental.tensor_float_32_execution_enabled,
    tf.config.experimental.enable_tensor_float_32_execution,
    wanted=False,
)


def is_out_of_memory(error: Exception) -> bool:
    if isinstance(error, tf.errors.ResourceExhaustedError):
        return True
    return isinstance(error, tf.errors.OpError) and tells_of_full_memory(error.message)


def full_float32() -> AbstractContextManager[Any]:
    """Left alone, a newer GPU multiplies float32 with only 10 bits of precision (TF32)."""
    return _WITHOUT_TF32 if tf.config.get_visible_devices("GPU") else nullcontext()


def gpu_memory_sizes() -> list[int]:
    """The bytes that TensorFlow may use on each GPU."""
    # Without the process's own config, this would claim the hidden cards too, which TensorFlow then refuses.
    devices = device_lib.list_local_devices(context.context().config)
    return [device.memory_limit for device in devices if device.device_type == "GPU"]


def find_gpu() -> tuple[str, float | None] | None:
    """The first GPU's name and CUDA compute capability."""
    for device in tf.config.get_visible_devices("GPU"):
        details = tf.config.experimental.get_device_details(device)
        capability = details.get("compute_capability")
        return details.get("device_name", device.name), capability and capability[0] + capability[1] / 10
    return None


class SynchronizedAssembler(Assembler):
    """Batch norm takes its statistics over all devices, or each would keep moving statistics of its own."""

    batch_norm_layer = staticmethod(partial(keras.layers.BatchNormalization, synchronized=True))


def assembler(device: Device) -> Assembler:
    if device.count > 1:
        return SynchronizedAssembler(device.precision)
    has_fast_layers = device.kind == "cpu" and device.precision != "mixed_float16" and not device.xla
    return CpuAssembler(device.precision) if has_fast_layers else Assembler(device.precision)


@tf.RegisterGradient(WIDE_BIAS_ADD)
def _bias_gradient(_: Any, upstream: Any) -> tuple[Any, Any]:
    """On a CPU, TensorFlow's own adds in bfloat16, where a sum of ones stops growing at 256."""
    return upstream, tf.cast(tf.raw_ops.BiasAddGrad(out_backprop=tf.cast(upstream, tf.float32)), upstream.dtype)


def gradients(loss_of: Callable[..., tuple[Any, Any]], weights: list[Any], *rest: Any) -> tuple[list[Any], Any]:
    """The gradients of the function's first result, and its second result."""
    if tf.executing_eagerly():  # for a single picture; a training step is always traced
        with tf.GradientTape() as tape:
            tape.watch(weights)
            loss, extra = loss_of(weights, *rest)
        return tape.gradient(loss, weights), extra
    with tf.compat.v1.get_default_graph().gradient_override_map({"BiasAdd": WIDE_BIAS_ADD}):
        loss, extra = loss_of(weights, *rest)
    # Where branches meet, their gradients are added two at a time, for the reason in `_sums_as_written`.
    return tf.gradients(loss, weights, aggregation_method=tf.AggregationMethod.EXPERIMENTAL_TREE), extra


@cache
def _strategy_for(devices: tuple[str, ...]) -> Any:
    """A second one for the same devices would number its sums as the first did, and fail where their shapes differ."""
    return tf.distribute.MirroredStrategy(list(devices))


def shared_gradients(device: Device) -> Callable[..., tuple[list[Any], Any]]:
    """`gradients` of a training step, with the batch dealt out. The first device keeps the state and updates it."""
    names = keras.distribution.list_devices(device.kind)[: device.count]
    strategy = _strategy_for(tuple(names))

    def total(parts: Any) -> Any:
        with tf.device(names[0]):  # the strategy's own sum is on the host, which every GPU would wait for
            return reduce(tf.add, strategy.experimental_local_results(parts))

    def over_devices(loss_of: Callable[..., Any], weights: list[Any], others: list[Any], batch: Any) -> Any:
        def deal(replica: Any) -> Any:
            return _part_of(others, batch, replica.replica_id_in_sync_group, device.count)

        def on_one_device(*part: Any) -> Any:
            return _part_gradients(loss_of, [tf.identity(weight) for weight in weights], *part)

        dealt = strategy.experimental_distribute_values_from_function(deal)
        parts, (losses, updated) = strategy.run(on_one_device, dealt)
        *summed, loss = (total(part) for part in (*parts, losses))
        return summed, (loss, strategy.experimental_local_results(updated)[0])

    return over_devices


def gradients_by_halves(loss_of: Callable[..., Any], weights: list[Any], others: list[Any], batch: Any) -> Any:
    """`gradients` of a training step. The halves share no operation, so each has its own batch statistics."""
    first, second = (_part_gradients(loss_of, weights, *_part_of(others, batch, number, 2)) for number in range(2))
    (first_gradients, (first_loss, first_others)), (second_gradients, (second_loss, second_others)) = first, second
    updated = [
        one if one.dtype.is_integer else (one + other) / 2
        for one, other in zip(first_others, second_others, strict=True)
    ]
    return list(map(tf.add, first_gradients, second_gradients)), (first_loss + second_loss, updated)


def _part_of(others: list[Any], batch: Any, number: int, count: int) -> tuple[float, list[Any], Any]:
    """One of `count` parts of a batch: its share, the model's other variables for it, and its rows."""
    size = batch.pixels.shape[0]
    start, end = (size * edge // count for edge in (number, number + 1))
    # The whole numbers are dropout's seeds, and each part needs masks of its own.
    own = [tf.add(other, [number * SEED_STRIDE, 0]) if other.dtype.is_integer else other for other in others]
    rows = tf.nest.map_structure(lambda part: None if part is None else part[start:end], batch)
    return (end - start) / size, own, rows


def _part_gradients(loss_of: Callable[..., Any], weights: list[Any], share: float, *inputs: Any) -> Any:
    def weighted_loss(weights: list[Any]) -> tuple[Any, Any]:
        scaled, (loss, others) = loss_of(weights, *inputs)
        return share * scaled, (share * loss, others)

    return gradients(weighted_loss, weights)


def compiled_for_halves(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `compiled`, but each operation stays on one core, so that the halves never wait for each other.

    Only a session can have threads of its own. Its results are NumPy arrays.
    """
    v1, run, layout = tf.compat.v1, None, None

    def call(*arguments: Any) -> Any:
        nonlocal run, layout
        arrays = [np.asarray(leaf) for leaf in tf.nest.flatten(arguments)]
        if run is None:
            with tf.Graph().as_default() as graph:
                inputs = [v1.placeholder(array.dtype, array.shape) for array in arrays]
                layout = _traced(function, arguments, jit_compile=False)(inputs)
            threads = v1.ConfigProto(intra_op_parallelism_threads=1, device_count={"GPU": 0})
            options = config_pb2.CallableOptions(
                feed=[each.name for each in inputs], fetch=[each.name for each in tf.nest.flatten(layout)]
            )
            session = v1.Session(graph=graph, config=threads)
            run = session._make_callable_from_options(options)
        return tf.nest.pack_sequence_as(layout, run(*arrays))

    return call


def compiled(function: Callable[..., Any], device: Device) -> Callable[..., Any]:
    """For a pure function whose tensors keep their shapes from call to call; its NumPy arguments may not."""
    graphs: dict[object, Any] = {}

    def call(*arguments: Any) -> Any:
        leaves = tf.nest.flatten(arguments)
        shapes = tuple(leaf.shape for leaf in leaves if isinstance(leaf, np.ndarray))
        tensors = [tf.constant(leaf) if isinstance(leaf, np.ndarray) else leaf for leaf in leaves]
        if shapes not in graphs:
            graphs[shapes] = _traced(function, arguments, jit_compile=device.xla).get_concrete_function(tensors)
        graph = graphs[shapes]
        # Calling the tf.function itself spends milliseconds on checking a hundred tensors' types again.
        results = graph.inference_fn.call_flat(*tensors, *graph.captured_inputs)
        return tf.nest.pack_sequence_as(graph.structured_outputs, list(results))

    return call


def _traced(function: Callable[..., Any], layout: Any, *, jit_compile: bool) -> Any:
    """It takes the arguments as one flat list."""

    def of_flat(tensors: list[Any]) -> Any:
        with _sums_as_written():
            return function(*tf.nest.pack_sequence_as(layout, tensors))

    # Nothing here branches on a tensor, and AutoGraph would double the time to trace.
    return tf.function(of_flat, jit_compile=jit_compile, autograph=False)


def in_one_pass(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a chain of simple operations on large tensors, which XLA does well even on a CPU."""
    return tf.function(function, jit_compile=True, autograph=False)  # type: ignore[no-any-return]


def _sums_as_written() -> AbstractContextManager[None]:
    """While tracing, keeps TensorFlow from merging a + b + c into one operation.

    That operation adds its terms in the order that threads deliver them, so one seed would give different weights.
    The public switch turns off other rewrites too, which save time. So every operation is marked as merged already.
    """
    mark = {"_grappler_ArithmeticOptimizer_AddOpsRewriteStage": tf.compat.v1.AttrValue(b=True)}
    return tf.compat.v1.get_default_graph()._attr_scope(mark)  # type: ignore[no-any-return]
