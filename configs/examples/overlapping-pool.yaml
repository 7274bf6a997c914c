# python -m builder summary examples/overlapping-pool --explain
description: AlexNet's pooling windows overlap.
input: [55, 55, 96]

layers:
  - pool: {size: 3, stride: 2, expect: {output: [27, 27, 96], params: 0}}
