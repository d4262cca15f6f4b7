"""The frames of a CPython process, from its memory alone. Nothing here stops or traces it."""
