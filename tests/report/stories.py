"""Jobs whose story is written here, so that the truth is known."""

from counterd.report.judging import store_verdict
from counterd.store.counters import EventRow, Reading
from counterd.store.facts import Fact
from counterd.store.files import JobFile
from counterd.store.node import NodeRow
from counterd.store.rows import JobInfo, TickEnd, Usage

HOUR = 3600
ALONE, CROWDED, ASLEEP = (1.0, 0.0), (0.5, 0.5), (0.0, 0.0)


def tell(store, name="solver", ticks=(ALONE,) * 10, *, tick_s=360, facts=(), rates=(), **info):
    """Each tick is the share of it that the job ran, and that it waited while others ran."""
    known = {"origin": "run", "host": "node", "user": "ann", "started_at": 1e9, "cpus": 1}
    known |= {"elapsed_s": len(ticks) * tick_s, "exit_code": 0, "finished": True}
    writer, us = store.add_job(JobInfo(name, **known | info)), round(tick_s * 1e6)
    writer.append("events", [EventRow(group, 0, event) for group, event in enumerate(rates)])
    for tick, (ran, waited) in enumerate(ticks):
        used = Usage(tick, round(ran * us), 0, round(waited * us), 0, 0, 0, 0, memory_kb=50_000)
        writer.append("ticks", [TickEnd(tick, (tick + 1) * us)])
        writer.append("usage", [used])
        writer.append("node", [NodeRow(tick, 1, round((ran + waited) * us), 0, 0, 0, 0)])
        counts = [rate * tick_s for rate in dict(rates).values()]
        writer.append("readings", [Reading(g, tick, None, None, n) for g, n in enumerate(counts)])
    for key, value in dict(facts).items():
        writer.set_fact(Fact[object](key), value)
    return writer


def write(path, *story, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with JobFile.create(path, overwrite=True) as file:
        store_verdict(tell(file, *story, **options))
    return path
