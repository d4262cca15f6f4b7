"""From a stored job to a typed judgement: numbers and kinds, no sentences."""
