# python -m builder train resnet20
# Source: He, Zhang, Ren and Sun, "Deep Residual Learning for Image Recognition", 2015. The recipe is our own.
description: The 20-layer residual network for CIFAR-10, with zero-padded shortcuts.
input: [32, 32, 3]

blocks:
  basic:
    defaults: {stride: 1}
    layers:
      - residual:
          shortcut: pad
          activation: relu
          layers:
            - conv: {filters: $filters, stride: $stride, padding: 1, norm: batch}
            - conv: {filters: $filters, norm: batch, activation: none}

layers:
  - conv: {filters: 16, norm: batch}
  - basic: {filters: 16, repeat: 3}
  - basic: {filters: 32, repeat: 3, first: {stride: 2}}
  - basic: {filters: 64, repeat: 3, first: {stride: 2}}

head: {pool: avg}

train:
  epochs: {at_least: 10, min_steps: 700}
  batch_size: {at_most: 125, at_least: 32}
  optimizer: muon
  learning_rate: 0.07

when:
  not_regression:   # these could change a number that is to be predicted
    data:
      augment: {flip: auto, shift: 2, brightness: auto}
    train:
      label_smoothing: 0.1
