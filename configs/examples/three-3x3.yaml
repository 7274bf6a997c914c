# python -m builder summary examples/three-3x3 --explain
description: Three 3×3 layers see as far as one 7×7, with 27D² + 3D parameters.
input: [32, 32, 64]

layers:
  - conv: {filters: 64, kernel: 3, repeat: 3}

expect: {params: 110784, receptive_field: 7}
