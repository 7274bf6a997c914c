# python -m builder train mlp
# Source: our own. Set it beside `small` to see what convolution buys.
description: A multi-layer perceptron with two hidden layers and no convolution.
input: [32, 32, 3]

layers: []

head:
  pool: flatten
  dense: [512, 256]
  dropout: 0.1

train:
  epochs: {at_least: 15, min_steps: 700}
  batch_size: {at_most: 250, at_least: 32}
  optimizer: adamw
  learning_rate: 0.001
  weight_decay: 0.05

when:
  not_regression:   # these could change a number that is to be predicted
    data:
      augment: {flip: auto, shift: 2, brightness: auto}
