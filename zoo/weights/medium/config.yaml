name: medium
description: The speed-run recipe, sized for a CPU.
input: [32, 32, 3]
allow: [any_filters, uneven_stride]
layers:
- conv:
    repeat: 1
    kernel: [2, 2]
    stride: [1, 1]
    padding: valid
    pad_mode: zero
    dilation: [1, 1]
    activation: gelu
    init: whiten
    frozen: true
    bias_epochs: 0
    filters: 24
    groups: 1
- sequence:
    repeat: 1
    name: stage
    layers:
    - conv:
        repeat: 1
        kernel: [3, 3]
        stride: [1, 1]
        padding: same
        pad_mode: zero
        dilation: [1, 1]
        activation: none
        bias: false
        init: identity
        frozen: false
        bias_epochs: 0
        filters: 32
        groups: 1
    - pool:
        repeat: 1
        type: max
        size: [2, 2]
        padding: valid
    - norm: {type: batch, momentum: 0.6, epsilon: 1.0e-12, scale: false, repeat: 1, activation: none}
    - activation: {repeat: 1, type: gelu}
    - conv:
        repeat: 1
        kernel: [3, 3]
        stride: [1, 1]
        padding: same
        pad_mode: zero
        dilation: [1, 1]
        norm: {type: batch, momentum: 0.6, epsilon: 1.0e-12, scale: false}
        activation: gelu
        init: identity
        frozen: false
        bias_epochs: 0
        filters: 32
        groups: 1
- sequence:
    repeat: 2
    name: stage
    layers:
    - conv:
        repeat: 1
        kernel: [3, 3]
        stride: [1, 1]
        padding: same
        pad_mode: zero
        dilation: [1, 1]
        activation: none
        bias: false
        init: identity
        frozen: false
        bias_epochs: 0
        filters: 128
        groups: 1
    - pool:
        repeat: 1
        type: max
        size: [2, 2]
        padding: valid
    - norm: {type: batch, momentum: 0.6, epsilon: 1.0e-12, scale: false, repeat: 1, activation: none}
    - activation: {repeat: 1, type: gelu}
    - conv:
        repeat: 1
        kernel: [3, 3]
        stride: [1, 1]
        padding: same
        pad_mode: zero
        dilation: [1, 1]
        norm: {type: batch, momentum: 0.6, epsilon: 1.0e-12, scale: false}
        activation: gelu
        init: identity
        frozen: false
        bias_epochs: 0
        filters: 128
        groups: 1
head:
  pool: max
  dense: []
  activation: relu
  dropout: 0.0
  outputs: 10
  task: multiclass
  output_activation: null
  loss: null
  bias: false
  init: unit_normal
  logit_scale: 0.0078125
  expect: null
expect: null
data:
  source: cifar10
  validation: 0.04
  test: 0.2
  seed: 0
  resize: stretch
  columns: []
  positive: null
  skip_unreadable: false
  normalize: null
  augment:
    flip: alternate
    flip_targets: []
    shift: 2
    cutout: 0
train:
  epochs: 8
  batch_size: 500
  optimizer: {type: muon, momentum: 0.6, others: sgd, bias_rate: 26.0, output_rate: 335.0}
  learning_rate: 0.15
  schedule: {type: linear, warmup: 0.0}
  weight_decay: 0.00667
  label_smoothing: 0.2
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
