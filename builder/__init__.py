"""Describe a convolutional network in YAML, then calculate, check, train and export it."""
