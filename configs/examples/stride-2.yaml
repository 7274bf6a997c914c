# python -m builder summary examples/stride-2 --explain
description: A 3×3 window on 7×7 with stride 2. Stride 3 would not fit; try it.
input: [7, 7, 1]

layers:
  - conv: {filters: 1, kernel: 3, padding: 0, stride: 2, expect: {output: [3, 3, 1]}}
