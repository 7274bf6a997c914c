# python -m builder summary examples/dense --explain
description: A dense layer has a weight for every pixel value and every output.
input: [32, 32, 3]

layers: []

head: {pool: flatten, outputs: 10, expect: {params: 30730}}
