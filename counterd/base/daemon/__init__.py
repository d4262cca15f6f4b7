"""What the daemon's clients need: its settings, and the way to ask it."""
