"""The plan as a Keras functional model, and the check that the two agree."""
