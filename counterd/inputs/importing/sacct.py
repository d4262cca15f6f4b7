"""Writes the jobs of sacct's output."""

from collections import Counter

from counterd.collectors.formats.result import FormatError
from counterd.collectors.formats.source import Source
from counterd.inputs.importing.jobs import MAX_JOBS, ImportedJobs
from counterd.inputs.sacct.table import AccountedJob, read_source
from counterd.store.allocation import ACCOUNTED, ALLOCATION, FINAL_STATES
from counterd.store.rows import JobInfo, ending_of


def import_accounting(source: Source, jobs: ImportedJobs) -> None:
    table = read_source(jobs.path, source)
    rows = [row for row in range(len(table)) if table.has_run(row)]
    if not rows:
        raise FormatError("sacct lists no job that has started; ask again once one has")
    if len(rows) > MAX_JOBS:
        raise FormatError(
            f"it holds {len(rows):,} jobs; add them up with `counterd report --fleet`"
        )
    # Before Slurm 24.05, only its earlier rows tell that a job was requeued.
    requeues = Counter[object]()
    for job in map(table.job, rows):
        allocation = job.allocation
        key = allocation.cluster, allocation.job
        if allocation.attempt is None and (requeues[key] or allocation.state == "REQUEUED"):
            allocation = allocation._replace(attempt=requeues[key] + 1)
        requeues[key] += allocation.state == "REQUEUED"
        info = _info(job)
        writer = jobs.new(info, "sacct", repr(allocation).encode())
        writer.update(finished=allocation.state in (None, *FINAL_STATES))
        writer.set_fact(ALLOCATION, allocation)
        writer.set_fact(ACCOUNTED, job.used)
    jobs.keeps_names = True


def _info(job: AccountedJob) -> JobInfo:
    allocation = job.allocation
    exit_code = allocation.true_exit_code(job.exit_code)
    nodes, is_killed = allocation.nodes or 1, allocation.ending == "out-of-memory"
    limit = allocation.memory and allocation.memory // nodes
    return JobInfo(
        allocation.name or f"job_{allocation.spoken_id}".rstrip("_"),
        origin="sacct",
        user=job.user,
        started_at=allocation.started_at,
        elapsed_s=allocation.elapsed_s,
        exit_code=exit_code,
        cpus=allocation.cpus,
        memory_limit=limit if nodes == 1 or is_killed else None,
        peak_memory=job.used.memory,
        ended=allocation.ending or ending_of(exit_code),
    )
