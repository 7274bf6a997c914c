# python -m builder summary examples/many-filters --explain
description: The number of filters is the output's depth.
input: [32, 32, 3]
allow: [any_filters]

layers:
  - conv: {filters: 96, kernel: 3, padding: 0, expect: {output: [30, 30, 96], params: 2688}}
