# python -m builder train wrn28-10
# Source: Zagoruyko and Komodakis, "Wide Residual Networks", 2016.
description: A pre-activation residual network of depth 28, ten times as wide.
input: [32, 32, 3]
allow: [any_filters]

blocks:
  pair:
    - conv: {filters: $filters, stride: $stride, padding: 1, bias: false, activation: none, init: he_normal}
    - norm: {activation: relu}
    - conv: {filters: $filters, bias: false, activation: none, init: he_normal}
  group:
    - norm: {activation: relu}   # outside the block, so that the projection sees it too
    - residual:
        shortcut: project
        layers:
          - pair: {filters: $filters, stride: $stride}
    - residual:
        repeat: 3
        layers:
          - norm: {activation: relu}
          - pair: {filters: $filters, stride: 1}

layers:
  - conv: {filters: 16, bias: false, activation: none}
  - group: {filters: 160, stride: 1}
  - group: {filters: 320, stride: 2}
  - group: {filters: 640, stride: 2}
  - norm: {activation: relu}

head: {pool: avg}

train:
  epochs: {at_least: 200, min_steps: 700}
  batch_size: {at_most: 128, at_least: 32}
  optimizer: {type: sgd, nesterov: true}
  learning_rate: 0.1
  schedule: {type: step, at: [0.3, 0.6, 0.8], factor: 0.2}
  weight_decay: 0.0005

when:
  not_regression:   # these could change a number that is to be predicted
    data:
      augment: {flip: auto, shift: 4, brightness: auto}
