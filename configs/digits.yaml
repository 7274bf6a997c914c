# python -m builder train digits
description: A two-stage network for scikit-learn's 8×8 digits. Needs no download.
input: [8, 8, 1]

layers:
  - conv: {filters: 16, norm: batch}
  - conv: {filters: 32, norm: batch}
  - pool: {type: max, size: 2}
  - conv: {filters: 64, norm: batch}

head:
  pool: avg
  dropout: 0.1

data:
  source: digits

train:
  epochs: {at_least: 12, min_steps: 240}
  batch_size: {at_most: 64, at_least: 32}
  learning_rate: 0.1

when:
  not_regression:
    train:
      label_smoothing: 0.1
