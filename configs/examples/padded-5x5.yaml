# python -m builder summary examples/padded-5x5 --explain
description: Padding changes the output, and not the parameters.
input: [32, 32, 3]
allow: [any_filters]

layers:
  - conv: {filters: 6, kernel: 5, padding: 2, expect: {output: [32, 32, 6], params: 456}}
