description: A thin, depthwise network of the kind that microcontrollers need. 5.5 M MACs.
input: [32, 32, 3]
allow: [any_filters]

blocks:
  mix:
    - residual:
        - depthwise: {norm: batch}
        - conv: {filters: 2 * $filters, kernel: 1, norm: batch}
        - conv: {filters: $filters, kernel: 1, norm: batch, activation: none}

layers:
  - conv: {filters: 16, norm: batch}
  - conv: {filters: 32, stride: 2, norm: batch}
  - mix: {filters: 32}
  - conv: {filters: 48, stride: 2, norm: batch}
  - mix: {filters: 48, repeat: 2}
  - separable: {filters: 64, stride: 2, norm: batch}
  - mix: {filters: 64, repeat: 2}

head: {pool: avg}

data: {augment: {flip: alternate, shift: 2}}

train: {epochs: 50, batch_size: 250, optimizer: muon, learning_rate: 0.04, label_smoothing: 0.1}
