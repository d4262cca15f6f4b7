"""What to say of a job's memory: that it was killed for want of it, or soon may be."""

from dataclasses import replace

from counterd.store.facts import MACHINE
from counterd.store.service import SEGMENTS
from counterd.verdict.judgement import Judgement
from counterd.verdict.measurements import Measurements
from counterd.verdict.statements import OutOfMemory, Remedy
from counterd.verdict.step import Stage, Step

# A peak well over the limit is that of a format 1 file, in which shared pages count many times.
_NEAR_LIMIT, _OVER_LIMIT = 0.9, 1.1


def add_memory(measured: Measurements, judgement: Judgement) -> Judgement:
    job, peak, limit = measured.job, judgement.peak_memory, judgement.memory_limit
    judgement = replace(judgement, segments=job.fact(SEGMENTS) or {})
    if judgement.ended == "out-of-memory":
        machine = job.fact(MACHINE)
        is_the_nodes = bool(limit and machine and limit >= machine.memory)
        killed = OutOfMemory(peak, limit, is_the_nodes)
        return replace(judgement, out_of_memory=killed, advice=(killed, *judgement.advice))
    if peak and limit and _NEAR_LIMIT * limit < peak < _OVER_LIMIT * limit:
        return replace(judgement, advice=(*judgement.advice, Remedy.MORE_MEMORY))
    return judgement


STEP = Step(Stage.EXPLAIN, add_memory)
