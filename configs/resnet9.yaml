# python -m builder train resnet9
# Source: David Page, "How to Train Your ResNet", 2018.
description: A wide, shallow residual network made for short trainings.
input: [32, 32, 3]

blocks:
  down:
    - conv: {filters: $filters, norm: batch}
    - pool: max
  refine:
    - residual:
        - conv: {filters: $filters, norm: batch, repeat: 2}

layers:
  - conv: {filters: 64, norm: batch}
  - down: {filters: 128}
  - refine: {filters: 128}
  - down: {filters: 256}
  - down: {filters: 512}
  - refine: {filters: 512}

head: {pool: max, bias: false, logit_scale: 0.125}

train:
  epochs: {at_least: 24, min_steps: 700}
  batch_size: {at_most: 512, at_least: 32}
  optimizer: {type: sgd, nesterov: true}
  learning_rate: 0.4
  schedule: {type: linear, warmup: 0.2}
  weight_decay: 0.0005

when:
  not_regression:   # these could change a number that is to be predicted
    data:
      augment: {flip: auto, shift: 4, cutout: 8, brightness: auto}
