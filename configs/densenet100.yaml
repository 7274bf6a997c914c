# python -m builder train densenet100
# Source: Huang, Liu, van der Maaten and Weinberger, "Densely Connected Convolutional Networks", 2017.
description: DenseNet-BC of depth 100, with a growth rate of 12.
input: [32, 32, 3]
allow: [any_filters]

blocks:
  preactivated:
    - norm: {activation: relu}
    - conv: {filters: $filters, kernel: $kernel, bias: false, activation: none, init: he_normal}
  grow:
    - concat:
        - []   # the input itself
        - - preactivated: {filters: 4 * $growth, kernel: 1}
          - preactivated: {filters: $growth, kernel: 3}
  transition:
    - preactivated: {filters: $filters, kernel: 1}
    - pool: avg

layers:
  - conv: {filters: 24, bias: false, activation: none}
  - grow: {growth: 12, repeat: 16}
  - transition: {filters: 108}   # half of 24 + 16·12
  - grow: {growth: 12, repeat: 16}
  - transition: {filters: 150}
  - grow: {growth: 12, repeat: 16}
  - norm: {activation: relu}

head: {pool: avg}

train:
  epochs: {at_least: 300, min_steps: 700}
  batch_size: {at_most: 64, at_least: 32}
  optimizer: {type: sgd, nesterov: true}
  learning_rate: 0.1
  schedule: {type: step, at: [0.5, 0.75]}
  weight_decay: 0.0001

when:
  not_regression:   # these could change a number that is to be predicted
    data:
      augment: {flip: auto, shift: 4, brightness: auto}
