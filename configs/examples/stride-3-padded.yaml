# python -m builder summary examples/stride-3-padded --explain
description: One pixel of padding makes stride 3 fit.
input: [7, 7, 1]

layers:
  - conv: {filters: 1, kernel: 3, padding: 1, stride: 3, expect: {output: [3, 3, 1]}}
