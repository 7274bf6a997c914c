# python -m builder summary resnet50
# Source: He, Zhang, Ren and Sun, "Deep Residual Learning for Image Recognition", 2015.
# As in torchvision and timm, the stride is on the 3×3 convolution.
description: The 50-layer residual network for ImageNet, with bottleneck blocks.
extends: resnet18   # for the input, the head and the recipe

blocks:
  bottleneck:
    defaults: {stride: 1}
    layers:
      - residual:
          shortcut: project
          activation: relu
          layers:
            - conv: {filters: $width, kernel: 1, norm: batch}
            - conv: {filters: $width, stride: $stride, padding: 1, norm: batch}
            - conv: {filters: 4 * $width, kernel: 1, norm: batch, activation: none}

layers:
  - conv: {filters: 64, kernel: 7, stride: 2, padding: 3, norm: batch}
  - pool: {size: 3, stride: 2, padding: 1}
  - bottleneck: {width: 64, repeat: 3}
  - bottleneck: {width: 128, repeat: 4, first: {stride: 2}}
  - bottleneck: {width: 256, repeat: 6, first: {stride: 2}}
  - bottleneck: {width: 512, repeat: 3, first: {stride: 2}}
