"""Studies of many runs or jobs. Each holds its own view, and is used only from above."""
