# python -m builder train slim
# Source: python -m builder search small --budget macs=8700544 params=96547 --minutes 45
description: Found by a search from small. Under half of its MACs, and under a third of its parameters.
input: [32, 32, 3]

layers:
  - conv: {filters: 32, kernel: 3, bias: false, activation: none}
  - pool: {type: max, size: 2}
  - norm: {type: batch, activation: relu}
  - conv: {filters: 32, kernel: 3, norm: batch}   # 16×16×32

  - conv: {filters: 32, kernel: 3, bias: false, activation: none}
  - pool: {type: max, size: 2}
  - norm: {type: batch, activation: relu}
  - conv: {filters: 32, kernel: 3, norm: batch}   # 8×8×32

  - conv: {filters: 64, kernel: 3, bias: false, activation: none}
  - pool: {type: max, size: 2}
  - norm: {type: batch, activation: relu}
  - conv: {filters: 64, kernel: 3, norm: batch}   # 4×4×64

head: {pool: avg, dropout: 0.1}

data:
  source: cifar10

train:
  epochs: {at_least: 6, min_steps: 1050}
  batch_size: {at_most: 250, at_least: 32}
  grow: {sizes: [0.75, 0.75, 0.75, 1], min_images: 10000}   # only the last quarter trains at full size
  optimizer: muon
  learning_rate: 0.1
  schedule: linear

when:
  not_regression:   # these could change a number that is to be predicted
    data:
      augment: {flip: auto, shift: 1, brightness: auto}
    train:
      label_smoothing: 0.1
