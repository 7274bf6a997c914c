# python -m builder train configs/small.yaml
# Source: our own.
description: Six 3×3 convolutions in three stages. Trains in under a minute on two cores.
input: [32, 32, 3]

layers:
  # Each stage pools before its first norm and ReLU, which then have a quarter of the work.
  - conv: {filters: 32, kernel: 3, stride: 1, padding: same, bias: false, activation: none}
  - pool: {type: max, size: 2}
  - norm: {type: batch, activation: relu}
  - conv: {filters: 32, norm: batch, activation: relu}    # 16×16×32

  - conv: {filters: 64, bias: false, activation: none}
  - pool: {type: max, size: 2}
  - norm: {type: batch, activation: relu}
  - conv: {filters: 64, norm: batch, activation: relu}    # 8×8×64

  - conv: {filters: 128, bias: false, activation: none}
  - pool: {type: max, size: 2}
  - norm: {type: batch, activation: relu}
  - conv: {filters: 128, norm: batch, activation: relu}   # 4×4×128

head:
  pool: avg
  dropout: 0.1

data:
  source: cifar10

train:
  # On little data, smaller batches and then more epochs make up the steps. A plain number is used as it is.
  epochs: {at_least: 4, min_steps: 700}
  batch_size: {at_most: 250, at_least: 32}
  grow: {sizes: [0.75, 1], min_images: 10000}   # the first half trains on 24×24 images
  optimizer: muon
  learning_rate: 0.1
  schedule: linear

when:
  not_regression:   # these could change a number that is to be predicted
    data:
      augment: {flip: auto, shift: 1, brightness: auto}   # auto: only where the data shows that labels survive it
    train:
      label_smoothing: 0.1
