# python -m builder summary examples/two-5x5 --explain
description: Without padding, each 5×5 layer takes four pixels off.
input: [32, 32, 3]
allow: [any_filters]

layers:
  - conv: {filters: 6, kernel: 5, padding: 0, expect: {output: [28, 28, 6], params: 456}}
  - conv: {filters: 10, kernel: 5, padding: 0, expect: {output: [24, 24, 10], params: 1510}}
