"""The one runner under everything that measures: launch, pin, repeat, time out, resume."""
