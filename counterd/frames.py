"""A stored job as pandas frames."""

from functools import cached_property
from typing import Any

import pandas as pd

from counterd.base.errors import CounterdError
from counterd.report.judging import judge
from counterd.report.verdict import Verdict
from counterd.store.layout import data_columns, job_tables, views
from counterd.store.reader import Job


class JobData:
    """Each frame is read on first use. What was not measured is NaN."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def __repr__(self) -> str:
        return (
            f"<job {self.info['name']!r} of {self._job.path}: .usage, .counts, .samples, .verdict>"
        )

    @property
    def info(self) -> dict[str, Any]:
        """Name, command, host, start, elapsed time, exit code and limits."""
        return self._job.info._asdict()

    @property
    def facts(self) -> dict[str, Any]:
        """The machine, the scheduler's metadata, and the like."""
        return self._job.facts

    @cached_property
    def verdict(self) -> Verdict:
        return judge(self._job)

    @cached_property
    def usage(self) -> pd.DataFrame:
        """CPU time, waits, storage and memory: one row per tick."""
        return self.table("usage_by_time").drop(columns="name").astype(float).astype({"tick": int})

    @cached_property
    def counts(self) -> pd.DataFrame:
        """One row per event and tick."""
        return self.table("counter_values")

    @cached_property
    def samples(self) -> pd.DataFrame:
        """Timer samples per function, the hottest first."""
        return self.table("function_samples").sort_values(
            "samples", ascending=False, ignore_index=True
        )

    def table(self, name: str) -> pd.DataFrame:
        """This job's rows of any table or view of the file format."""
        known = sorted(job_tables() + views())
        if name not in known:
            raise CounterdError(f"a job file has no table {name!r}; it has {', '.join(known)}")
        rows = self._job.table(name)
        return pd.DataFrame.from_records(rows, columns=data_columns(name), coerce_float=True)
