# python -m builder summary examples/size-kept --explain
description: Padding of (F − 1)/2 keeps the size.
input: [7, 7, 1]

layers:
  - conv: {filters: 1, kernel: 3, padding: 1, expect: {output: [7, 7, 1]}}
  - conv: {filters: 1, kernel: 5, padding: 2, expect: {output: [7, 7, 1]}}
  - conv: {filters: 1, kernel: 7, padding: 3, expect: {output: [7, 7, 1]}}
