"""The one list of sources: each module here, for `run` and for the daemon alike.

A module has `open_source(job: Subject) -> Source | None`, and gives None where it does not apply.
A source is opened and read after those that its module names in `AFTER`.
"""
