# python -m builder summary examples/7x7-then-5x5 --explain
description: A filter is as deep as its input.
input: [32, 32, 3]
allow: [any_filters]

layers:
  - conv: {filters: 10, kernel: 7, padding: 0, expect: {output: [26, 26, 10], params: 1480}}
  - conv: {filters: 2, kernel: 5, padding: 0, expect: {output: [22, 22, 2], params: 502}}
