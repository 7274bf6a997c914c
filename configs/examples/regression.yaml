# python -m builder train examples/regression --data values.csv
description: One or more numbers for each image.
extends: small

head: {task: regression, output_activation: linear, loss: huber}

data:
  augment: {flip: none, shift: 0}   # either may change the numbers

train: {label_smoothing: 0}
