# python -m builder train fast
# Source: the method of Keller Jordan's airbench94 (arXiv:2404.00498), in its later form with Muon.
description: The speed-run recipe, made for a GPU. A whitening stem, three wide stages, eight epochs.
input: [32, 32, 3]
allow: [any_filters, uneven_stride]   # the stem has 24 filters, and leaves 31 rows to pool

blocks:
  stage:
    # Starting as the identity, a new layer does no harm. The norm has no scale, as Muon bounds the kernel's.
    - conv: {filters: $filters, init: identity, bias: false, activation: none}
    - pool: {type: max, size: 2}
    - norm: &norm {type: batch, scale: false, momentum: 0.6, epsilon: 1.0e-12}
    - activation: gelu
    - conv: {filters: $filters, init: identity, norm: *norm, activation: gelu}

layers:
  # Decorrelated patches let the first stage learn from all directions at once.
  - conv: {filters: 24, kernel: 2, padding: valid, init: whiten, frozen: true, bias_epochs: 3, activation: gelu}
  - stage: {filters: 64}
  - stage: {filters: 256, repeat: 2}

head: {pool: max, bias: false, init: unit_normal, logit_scale: 0.00390625}   # 1/256

data:
  source: cifar10
  validation: 0.04
  min_validation: 200

train:
  epochs: {at_least: 8, min_steps: 190}
  batch_size: {at_most: 2000, at_least: 32}
  # The method's 0.053 and 0.67 are for a summed loss. Ours is a mean, so they are multiplied by the batch size.
  optimizer: {type: muon, momentum: 0.6, others: sgd, bias_rate: 106, output_rate: 1340}
  learning_rate: 0.24
  schedule: linear
  weight_decay: 0.0167   # times the learning rate, 0.004

when:
  not_regression:   # these could change a number that is to be predicted
    data:
      augment: {flip: auto, shift: 2, brightness: auto}
    train:
      label_smoothing: 0.2
