"""The ways to choose the next configurations."""
