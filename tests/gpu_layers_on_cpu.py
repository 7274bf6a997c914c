"""Under JAX: holds the GPU's layers against stock ones, in outputs, gradients and statistics."""

import jax
import numpy as np

import builder
from builder.model.gpu_layers import GpuAssembler
from builder.model.network import build_model

LAYERS = [
    "norm: batch",
    "norm: {scale: false, center: false, momentum: 0.4, epsilon: 1e-12}",
    "pool: max",
    "pool: {type: max, size: 3, stride: 2}",
    "activation: gelu",
]


def results(model, images):
    weights = [variable.value for variable in model.trainable_variables]
    others = [variable.value for variable in model.non_trainable_variables]

    def loss_of(weights, images):
        outputs, statistics = model.stateless_call(weights, others, images, training=True)
        outputs = outputs.astype("float32")
        return (outputs * np.random.default_rng(1).normal(size=outputs.shape)).sum(), (outputs, statistics)

    found = jax.jit(jax.grad(loss_of, (0, 1), has_aux=True))(weights, images)
    return [np.asarray(each, np.float32) for each in jax.tree.leaves([found, model(images)])]


for layer in LAYERS:
    for size in ((6, 4), (7, 5)):
        plan = builder.load(f"input: [{size[0]}, {size[1]}, 3]\nallow: [uneven_stride]\nlayers: [{{{layer}}}]")
        # Exact in bfloat16, and with many ties for the pool.
        images = (np.random.default_rng(0).integers(-6, 10, (50, *size, 3)) / 2).astype("float32")
        expected = results(build_model(plan), images)
        for precision, tolerance in (("float32", 2e-5), ("mixed_bfloat16", 2e-2)):
            for ours, stock in zip(results(GpuAssembler(precision).model(plan, None), images), expected, strict=True):
                np.testing.assert_allclose(ours, stock, atol=tolerance * np.abs(stock).max(), err_msg=layer)
