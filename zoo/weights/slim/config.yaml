name: slim
description: Found by a search from small. Under half of its MACs, and under a third of its parameters.
input: [32, 32, 3]
allow: []
layers:
- conv:
    repeat: 1
    activation: none
    bias: false
    init: glorot_uniform
    kernel: [3, 3]
    stride: [1, 1]
    padding: same
    pad_mode: zero
    dilation: [1, 1]
    frozen: false
    bias_epochs: 0
    filters: 32
    groups: 1
- pool:
    repeat: 1
    type: max
    size: [2, 2]
    padding: valid
    ceil: false
- norm: {type: batch, momentum: 0.9, epsilon: 1.0e-05, scale: true, center: true, repeat: 1, activation: relu}
- conv:
    repeat: 1
    activation: relu
    norm: {type: batch, momentum: 0.9, epsilon: 1.0e-05, scale: true, center: true}
    init: glorot_uniform
    kernel: [3, 3]
    stride: [1, 1]
    padding: same
    pad_mode: zero
    dilation: [1, 1]
    frozen: false
    bias_epochs: 0
    filters: 32
    groups: 1
- conv:
    repeat: 1
    activation: none
    bias: false
    init: glorot_uniform
    kernel: [3, 3]
    stride: [1, 1]
    padding: same
    pad_mode: zero
    dilation: [1, 1]
    frozen: false
    bias_epochs: 0
    filters: 32
    groups: 1
- pool:
    repeat: 1
    type: max
    size: [2, 2]
    padding: valid
    ceil: false
- norm: {type: batch, momentum: 0.9, epsilon: 1.0e-05, scale: true, center: true, repeat: 1, activation: relu}
- conv:
    repeat: 1
    activation: relu
    norm: {type: batch, momentum: 0.9, epsilon: 1.0e-05, scale: true, center: true}
    init: glorot_uniform
    kernel: [3, 3]
    stride: [1, 1]
    padding: same
    pad_mode: zero
    dilation: [1, 1]
    frozen: false
    bias_epochs: 0
    filters: 32
    groups: 1
- conv:
    repeat: 1
    activation: none
    bias: false
    init: glorot_uniform
    kernel: [3, 3]
    stride: [1, 1]
    padding: same
    pad_mode: zero
    dilation: [1, 1]
    frozen: false
    bias_epochs: 0
    filters: 64
    groups: 1
- pool:
    repeat: 1
    type: max
    size: [2, 2]
    padding: valid
    ceil: false
- norm: {type: batch, momentum: 0.9, epsilon: 1.0e-05, scale: true, center: true, repeat: 1, activation: relu}
- conv:
    repeat: 1
    activation: relu
    norm: {type: batch, momentum: 0.9, epsilon: 1.0e-05, scale: true, center: true}
    init: glorot_uniform
    kernel: [3, 3]
    stride: [1, 1]
    padding: same
    pad_mode: zero
    dilation: [1, 1]
    frozen: false
    bias_epochs: 0
    filters: 64
    groups: 1
head:
  pool: avg
  dense: []
  activation: relu
  dropout: 0.1
  dropout_on: all
  output_layer: true
  outputs: 10
  task: multiclass
  output_activation: null
  loss: null
  bias: true
  init: glorot_uniform
  logit_scale: 1.0
  expect: null
expect: null
data:
  source: cifar10
  validation: 0.1
  min_validation: 200
  test: 0.2
  seed: 0
  resize: stretch
  columns: []
  positive: null
  skip_unreadable: false
  layout: null
  group: null
  pixel_range: measure
  rules: 2
  normalize: null
  augment:
    flip: alternate
    flip_targets: []
    shift: 1
    cutout: 0
    flip_vertical: false
    crop: 1.0
    rotate: 0.0
    brightness: 0.0
    contrast: 0.0
    colour: 0.0
    mixup: 0.0
    cutmix: 0.0
    aliasing: 0.5
train:
  epochs: {at_least: 6, min_steps: 1050}
  batch_size: {at_most: 250, at_least: 32}
  optimizer: {type: muon, momentum: 0.6, others: adam, bias_rate: null, output_rate: null}
  learning_rate: 0.1
  schedule: {type: linear, warmup: 0.0}
  grow:
    sizes: [0.75, 0.75, 0.75, 1.0]
    min_images: 10000
  weight_decay: 0.0
  label_smoothing: 0.1
  patience: null
  tensorboard: false
  class_weights: none
  start_from: null
  freeze_body: false
  keep_head: true
  fit_head: false
  tuned_share: 1.0
  first_layer_rate: 1.0
  teacher: null
  calibrate: true
  test_time_augmentation: false
  seed: 0
  device: auto
  devices: 1
  precision: auto
decision:
  accuracy: null
  recall: null
  find: []
  familiar: null
