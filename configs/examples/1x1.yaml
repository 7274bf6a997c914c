# python -m builder summary examples/1x1 --explain
description: A 1×1 filter mixes the channels of each pixel.
input: [32, 32, 128]

layers:
  - conv: {filters: 1, kernel: 1, expect: {output: [32, 32, 1], params: 129}}
