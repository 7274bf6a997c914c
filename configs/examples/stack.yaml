# python -m builder summary examples/stack
description: Two stages whose kernel size and depth are each one value, for sweeps/kernel-or-depth.
input: [32, 32, 3]

blocks:
  stage:
    defaults: {kernel: 3, depth: 1}
    layers:
      - conv: {filters: $filters, kernel: $kernel, norm: batch, repeat: $depth}

layers:
  - conv: {filters: 32, bias: false, activation: none}
  - pool: {type: max, size: 2}
  - norm: {type: batch, activation: relu}
  - stage: {filters: 32}   # 16×16
  - pool: {type: max, size: 2}
  - stage: {filters: 64}   # 8×8

head: {pool: avg}

train:
  epochs: 3
  batch_size: 250

when:
  not_regression:   # these could change a number that is to be predicted
    data:
      augment: {flip: auto, shift: 2, brightness: auto}
    train:
      label_smoothing: 0.1
