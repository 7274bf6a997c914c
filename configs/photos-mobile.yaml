# python -m builder train photos-mobile --data my_photos/
# Source: MobileNetV4 with timm's ImageNet weights. The recipe is our own.
description: The most accurate model for your own photographs that is under 3 MB as int8.
extends: mobilenet-v4-small

head: {init: zeros, dropout: 0.1}

data:
  resize: stretch   # so that nothing at the picture's edge is lost

train:
  start_from: timm/mobilenetv4_conv_small.e2400_r224_in1k
  teacher: photos-quick
  fit_head: true
  first_layer_rate: 0.1
  epochs: {at_least: 10, min_steps: 300}
  batch_size: 32
  optimizer: adamw
  learning_rate: 0.0006
  schedule: {type: cosine, warmup: 0.1}
  weight_decay: 0.05

when:
  not_regression:   # these could change a number that is to be predicted
    data:
      augment: {flip: auto, shift: 0, crop: 0.6, rotate: 15, brightness: 0.45, contrast: 0.2, colour: 0.2}
    train:
      label_smoothing: 0.1
