import math
from typing import NamedTuple

import pytest

from counterd.inputs.importing.files import import_file
from counterd.store.counters import EventRow
from counterd.store.reader import Job
from counterd.store.writer import Store


class Imported(NamedTuple):
    job: Job
    counts: dict  # as the file's own view gives them; of a doubled event, the first
    events: dict


def _imported(job):
    counts, events = {}, {}
    for event in job.rows("events", EventRow):
        query = f"SELECT v{event.slot} FROM readings WHERE job = ?1 AND grp = ?2"
        values = [value for (value,) in job.query(query, event.grp) if value is not None]
        total = math.fsum(values) / (len(values) if event.unit == "%" else 1) if values else None
        counts.setdefault(event.name, total)
        events.setdefault(event.name, event)
    return Imported(job, counts, events)


@pytest.fixture(scope="session")
def load(tmp_path_factory):
    """Import a file, or text or bytes as a file, and read its jobs back from the store."""
    scratch = tmp_path_factory.mktemp("input") / "input.txt"

    def run(content):
        path = content
        if isinstance(content, str | bytes):
            path = scratch
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        store = Store(path)
        import_file(path, store)
        return [_imported(job) for job in store.jobs()]

    return run
