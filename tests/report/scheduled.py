"""A cluster's day whose story is written here: the daemon's records, and sacct's rows."""

from counterd.base.plain import plain
from counterd.store.allocation import Allocation
from counterd.store.service import Part
from tests.report.stories import ALONE, HOUR, write

GIB = 2**30
HEADER = (
    "JobID|User|Account|Partition|State|Start|ElapsedRaw|AllocTRES|NTasks|TotalCPU|MaxRSS"
    "|TRESUsageInTot|JobName"
)


def recorded(
    archive, job, ticks=(ALONE,) * 10, *, host="node", start=1e9, info=(), more=(), **asked
):
    """One node's file, of an hour, where the daemon puts it."""
    usual = {"cluster": "c", "account": "physics", "partition": "main", "state": "COMPLETED"}
    usual |= {"attempt": 1, "started_at": start, "elapsed_s": HOUR, "nodes": 1, "tasks": 1}
    told = Allocation("slurm", str(job), **usual | {"cpus": 1, "memory": GIB // 10} | asked)
    facts = {"allocation": plain(told), "part": Part(f"slurm {job}", "node", size=told.nodes)}
    known = {"origin": "daemon", "host": host, "started_at": start, "cpus": 64, "ended": "exit"}
    known |= {"peak_memory": GIB // 16, "facts": facts | dict(more)}
    path = archive / f"1000/{job}/{job}.{host}.{start:.0f}.db"
    return write(path, "solver", ticks, **known | dict(info))


def rows(job, user="bob", cpus=8, busy=1.0, gib=16, peak=12, gpus=0, gpu_busy=0, **more):
    """Of a job of an hour, and its batch step."""
    told = {"state": "COMPLETED", "start": 10**9, "name": "sim", "account": "chem"} | more
    given = f"cpu={cpus},mem={gib}G,node=1" + f",gres/gpu={gpus}" * bool(gpus)
    when, cpu = f"{told['state']}|{told['start']}|{HOUR}|{given}", f"0:{busy * HOUR}"
    used = f"gres/gpuutil={100 * gpu_busy}" * bool(gpus)
    return (
        f"{job}|{user}|{told['account']}|{'gpu' if gpus else 'main'}|{when}||{cpu}|||{told['name']}\n"
        f"{job}.batch||||{when}|1|{cpu}|{peak}G|{used}|batch\n"
    )


def accounting(path, *jobs):
    path.write_text(f"{HEADER}\n{''.join(jobs)}")
    return path
