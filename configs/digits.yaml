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
  epochs: 12
  batch_size: 64
  learning_rate: 0.1
  label_smoothing: 0.1
