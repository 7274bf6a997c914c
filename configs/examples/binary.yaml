# python -m builder train examples/binary --data two_classes/
description: Yes or no, from one sigmoid, for two classes of uneven size.
extends: small

head: {task: binary}

train: {class_weights: balanced}
