"""Optimizers, schedules, devices, and the loop that uses them."""
