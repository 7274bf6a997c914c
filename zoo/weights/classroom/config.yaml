name: classroom
description: Three convolutions and a dense head, trained with plain SGD, as in the course.
input: [32, 32, 3]
allow: []
layers:
- conv:
    repeat: 1
    kernel: [3, 3]
    stride: [1, 1]
    padding: [1, 1]
    pad_mode: zero
    dilation: [1, 1]
    activation: relu
    init: fan_in_uniform
    frozen: false
    bias_epochs: 0
    filters: 16
    groups: 1
- pool:
    repeat: 1
    type: max
    size: [2, 2]
    padding: valid
- conv:
    repeat: 1
    kernel: [3, 3]
    stride: [1, 1]
    padding: [1, 1]
    pad_mode: zero
    dilation: [1, 1]
    activation: relu
    init: fan_in_uniform
    frozen: false
    bias_epochs: 0
    filters: 32
    groups: 1
- pool:
    repeat: 1
    type: max
    size: [2, 2]
    padding: valid
- conv:
    repeat: 1
    kernel: [3, 3]
    stride: [1, 1]
    padding: [1, 1]
    pad_mode: zero
    dilation: [1, 1]
    activation: relu
    init: fan_in_uniform
    frozen: false
    bias_epochs: 0
    filters: 64
    groups: 1
- pool:
    repeat: 1
    type: max
    size: [2, 2]
    padding: valid
head:
  pool: flatten
  dense: [500]
  activation: relu
  dropout: 0.25
  outputs: 10
  task: multiclass
  output_activation: null
  loss: null
  bias: true
  init: fan_in_uniform
  logit_scale: 1.0
  expect: null
expect: null
data:
  source: cifar10
  validation: 0.2
  test: 0.2
  seed: 0
  resize: stretch
  columns: []
  positive: null
  skip_unreadable: false
  normalize:
    mean: [0.5]
    std: [0.5]
  augment:
    flip: none
    flip_targets: []
    shift: 0
    cutout: 0
train:
  epochs: 30
  batch_size: 20
  optimizer: {type: sgd, momentum: 0.0, nesterov: false}
  learning_rate: 0.01
  schedule: {type: constant, warmup: 0.0}
  weight_decay: 0.0
  label_smoothing: 0.0
  patience: null
  tensorboard: false
  class_weights: none
  start_from: null
  freeze_body: false
  test_time_augmentation: false
  seed: 0
  device: auto
  devices: 1
  precision: auto
