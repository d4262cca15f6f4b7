"""Who did the work: the shares of the job's CPU time by program and by thread."""

from dataclasses import replace

from counterd.store.stacks import WORKERS
from counterd.verdict.judgement import Judgement
from counterd.verdict.measurements import Measurements
from counterd.verdict.parts import ProcessShare, ThreadShare
from counterd.verdict.step import Stage, Step

_LEAST_SHARE = 0.005


def add_workers(measured: Measurements, judgement: Judgement) -> Judgement:
    workers = measured.job.fact(WORKERS)
    if workers is None or not judgement.cpu_seconds:
        return judgement
    total_s = max(judgement.cpu_seconds, sum(workers.programs.values()))
    programs = (ProcessShare(name, s / total_s, s) for name, s in workers.programs.items())
    threads = (ThreadShare(*each[:3], each.cpu_s / total_s, each.cpu_s) for each in workers.threads)
    return replace(
        judgement,
        processes=tuple(each for each in programs if each.share >= _LEAST_SHARE),
        threads=tuple(each for each in threads if each.share >= _LEAST_SHARE),
    )


STEP = Step(Stage.EXPLAIN, add_workers)
