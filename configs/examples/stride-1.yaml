# python -m builder summary examples/stride-1 --explain
description: A 3×3 window on 7×7, one pixel at a time.
input: [7, 7, 1]

layers:
  - conv: {filters: 1, kernel: 3, padding: 0, stride: 1, expect: {output: [5, 5, 1]}}
