# python -m builder summary examples/pool --explain
description: Pooling halves the map and has no parameters.
input: [224, 224, 64]

layers:
  - pool: {size: 2, stride: 2, expect: {output: [112, 112, 64], params: 0}}
