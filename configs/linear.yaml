# python -m builder train linear
# Source: multinomial logistic regression, the baseline that every image model has to beat.
description: Softmax on the raw pixels.
input: [32, 32, 3]

layers: []

head: {pool: flatten}

train:
  epochs: 10
  batch_size: 250
  optimizer: adamw
  learning_rate: 0.0005
  weight_decay: 0.1
