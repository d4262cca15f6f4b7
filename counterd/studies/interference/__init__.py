"""Measure, predict and plan round what jobs do to each other on a shared node."""
