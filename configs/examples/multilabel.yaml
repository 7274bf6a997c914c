# python -m builder train examples/multilabel --data tags.csv
description: Any number of tags for each image, from one sigmoid a tag.
extends: small

head: {task: multilabel, pool: max}   # a tag may show in just one corner

data:
  augment: {flip: none}   # add one if a mirrored image keeps its tags

train: {label_smoothing: 0}
