"""One module for each id, with `find(job: Profile) -> Found | None`.

`UNLESS` names the ids that explain the same time better.
"""
