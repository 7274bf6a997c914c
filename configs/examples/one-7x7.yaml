# python -m builder summary examples/one-7x7 --explain
description: One 7×7 layer has 49D² + D parameters.
input: [32, 32, 64]

layers:
  - conv: {filters: 64, kernel: 7}

expect: {params: 200768, receptive_field: 7}
