# python -m builder summary vgg16
# Source: Simonyan and Zisserman, "Very Deep Convolutional Networks for Large-Scale Image Recognition", 2014.
description: VGG-16, thirteen 3×3 convolutions and three dense layers.
input: [224, 224, 3]

blocks:
  stage:
    - conv: {filters: $filters, init: he_normal, repeat: $depth}
    - pool: max

layers:
  - stage: {filters: 64, depth: 2}
  - stage: {filters: 128, depth: 2}
  - stage: {filters: 256, depth: 3}
  - stage: {filters: 512, depth: 3, repeat: 2}

head: {dense: [4096, 4096], dropout: 0.5, dropout_on: hidden, outputs: 1000}

data:
  source: imagenet2012
  normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}

train:
  epochs: {at_least: 74, min_steps: 700}
  batch_size: {at_most: 256, at_least: 32}
  optimizer: sgd
  learning_rate: 0.01
  schedule: {type: cosine, warmup: 0.05}
  weight_decay: 0.0005

when:
  not_regression:   # these could change a number that is to be predicted
    data:
      resize: crop
      augment: {flip: auto, shift: 16, brightness: auto}
