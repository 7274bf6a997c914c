input: [32, 32, 3]
layers:
  - conv: {filters: 32, activation: none, bias: false}
  - pool: {type: max, size: 2}
  - norm: {activation: relu}
  - conv: {filters: 32, norm: batch}
  - conv: {filters: 64, activation: none, bias: false}
  - pool: {type: max, size: 2}
  - norm: {activation: relu}
  - conv: {filters: 64, norm: batch}
  - conv: {filters: 128, activation: none, bias: false}
  - pool: {type: max, size: 2}
  - norm: {activation: relu}
  - conv: {filters: 128, norm: batch}
head: {pool: avg, dropout: 0.1}
data:
  augment: {flip: alternate, shift: 2}
train:
  epochs: 4
  batch_size: 250
  label_smoothing: 0.1
