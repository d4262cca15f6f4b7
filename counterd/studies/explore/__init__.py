"""Adaptive sampling of a space of configurations."""
