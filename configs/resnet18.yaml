# python -m builder summary resnet18
# Source: He, Zhang, Ren and Sun, "Deep Residual Learning for Image Recognition", 2015, as in torchvision and timm.
description: The 18-layer residual network for ImageNet.
input: [224, 224, 3]

blocks:
  basic:
    defaults: {stride: 1}
    layers:
      - residual:
          shortcut: project
          activation: relu
          layers:
            - conv: {filters: $filters, stride: $stride, padding: 1, norm: batch}
            - conv: {filters: $filters, norm: batch, activation: none}

layers:
  - conv: {filters: 64, kernel: 7, stride: 2, padding: 3, norm: batch}
  - pool: {size: 3, stride: 2, padding: 1}
  - basic: {filters: 64, repeat: 2}
  - basic: {filters: 128, repeat: 2, first: {stride: 2}}
  - basic: {filters: 256, repeat: 2, first: {stride: 2}}
  - basic: {filters: 512, repeat: 2, first: {stride: 2}}

head: {pool: avg, outputs: 1000}

data:
  normalize: {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}

when:
  from_scratch:
    data: {source: imagenet2012}
    train:
      epochs: {at_least: 90, min_steps: 700}
      batch_size: {at_most: 256, at_least: 32}
      optimizer: sgd
      learning_rate: 0.1
      schedule: {type: cosine, warmup: 0.05}
      weight_decay: 0.0001
    when:
      not_regression:
        data: {resize: crop, augment: {flip: auto, shift: 16, brightness: auto}}
  fine_tuning:
    data: {source: yours}
    train:
      epochs: {at_least: 3, min_steps: 100}
      batch_size: 32
      optimizer: adamw
      learning_rate: 0.0003
      schedule: {type: linear, warmup: 0.1}
      weight_decay: 0.01
    when:
      plain_head:   # it learns 30 times as fast as the body, which should change only gently
        head: {init: zeros, logit_scale: 30}
      not_regression:
        data: {resize: crop, augment: {flip: auto, shift: 8, brightness: auto}}
        train: {label_smoothing: 0.1}
