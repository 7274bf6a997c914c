# python -m builder predict mobilenet-v2 photo.jpg
# Source: Sandler, Howard, Zhu, Zhmoginov and Chen, "MobileNetV2: Inverted Residuals and Linear Bottlenecks", 2018.
description: MobileNetV2 at width 1.0, from depthwise convolutions.
extends: resnet18   # for the input and the recipe
allow: [any_filters]

blocks:
  inverted:
    - conv: {filters: 6 * $from, kernel: 1, norm: batch, activation: relu6}
    - depthwise: {stride: $stride, padding: 1, norm: batch, activation: relu6}
    - conv: {filters: $to, kernel: 1, norm: batch, activation: none}
  stage:
    - inverted: {from: $from, to: $to, stride: $stride}
    - residual:
        repeat: $residuals
        layers:
          - inverted: {from: $to, to: $to, stride: 1}

layers:
  - conv: {filters: 32, stride: 2, padding: 1, norm: batch, activation: relu6}
  - depthwise: {norm: batch, activation: relu6}
  - conv: {filters: 16, kernel: 1, norm: batch, activation: none}
  - stage: {from: 16, to: 24, stride: 2, residuals: 1}
  - stage: {from: 24, to: 32, stride: 2, residuals: 2}
  - stage: {from: 32, to: 64, stride: 2, residuals: 3}
  - stage: {from: 64, to: 96, stride: 1, residuals: 2}
  - stage: {from: 96, to: 160, stride: 2, residuals: 2}
  - inverted: {from: 160, to: 320, stride: 1}
  - conv: {filters: 1280, kernel: 1, norm: batch, activation: relu6}

head: {pool: avg, dropout: 0.2, outputs: 1000}

when:
  from_scratch:
    train: {epochs: {at_least: 150}, learning_rate: 0.05, weight_decay: 0.00004}
