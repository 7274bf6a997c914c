# python -m builder train photos --data my_photos/
# Source: ConvNeXt-T with Meta's ImageNet-22k weights, as in timm. The recipe is our own.
description: The most accurate model for your own photographs.
extends: convnext-tiny

head: {init: zeros}

data:
  resize: stretch   # so that nothing at the picture's edge is lost

train:
  start_from: timm/convnext_tiny.fb_in22k
  fit_head: true            # the epochs after it count only if validation says that they are better
  tuned_share: 0.6
  first_layer_rate: 0.2
  epochs: {at_least: 3, min_steps: 100}
  batch_size: 16
  optimizer: adamw
  learning_rate: 0.0002
  schedule: {type: cosine, warmup: 0.1}
  weight_decay: 0.05

when:
  not_regression:   # these could change a number that is to be predicted
    data:
      augment: {flip: auto, shift: 0, crop: 0.6, rotate: 15, brightness: auto, contrast: 0.2, colour: 0.2}
    train:
      label_smoothing: 0.1
