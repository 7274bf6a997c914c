# python -m builder sweep configs/sweeps/kernel-or-depth.yaml
description: Two 3×3 convolutions see as far as one 5×5, and three as far as one 7×7. Which learns more?
models: [examples/stack]

grid:
  blocks.stage.defaults.kernel: [3, 5, 7]
  blocks.stage.defaults.depth: [1, 2, 3]

seeds: [0, 1, 2]
budget: {macs: 25M}
