# python -m builder summary examples/inception --explain
description: An Inception module looks at several scales and joins the results.
input: [28, 28, 192]
allow: [any_filters]

layers:
  - concat:
      expect: {output: [28, 28, 256]}
      branches:
        - [conv: {filters: 64, kernel: 1}]
        - [conv: {filters: 96, kernel: 1}, conv: {filters: 128, kernel: 3}]
        - [conv: {filters: 16, kernel: 1}, conv: {filters: 32, kernel: 5}]
        - [pool: {size: 3, stride: 1, padding: same}, conv: {filters: 32, kernel: 1}]
