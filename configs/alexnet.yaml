# python -m builder summary alexnet
# Source: Krizhevsky, Sutskever and Hinton, "ImageNet Classification with Deep Convolutional Neural Networks", 2012.
# Its local response normalisation, which has no weights, is left out.
description: AlexNet, with the two groups that once split it across two GPUs.
input: [227, 227, 3]
allow: [any_filters]

layers:
  - conv: {filters: 96, kernel: 11, stride: 4, padding: valid}
  - pool: {size: 3, stride: 2}
  - conv: {filters: 256, kernel: 5, groups: 2}
  - pool: {size: 3, stride: 2}
  - conv: {filters: 384}
  - conv: {filters: 384, groups: 2}
  - conv: {filters: 256, groups: 2}
  - pool: {size: 3, stride: 2}

head: {dense: [4096, 4096], dropout: 0.5, dropout_on: hidden, outputs: 1000}

data:
  source: imagenet2012
  normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}

train:
  epochs: {at_least: 90, min_steps: 700}
  batch_size: {at_most: 128, at_least: 32}
  optimizer: sgd
  learning_rate: 0.01
  schedule: {type: cosine, warmup: 0.05}
  weight_decay: 0.0005

when:
  not_regression:   # these could change a number that is to be predicted
    data:
      resize: crop
      augment: {flip: auto, shift: 16, brightness: auto}
