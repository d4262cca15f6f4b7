"""A job that used a GPU is judged by it."""

from counterd.store.queries.coverage import has_gpu
from counterd.verdict.judgement import Judgement
from counterd.verdict.measurements import Measurements
from counterd.verdict.step import Stage, Step


def add_gpu(measured: Measurements, host: Judgement) -> Judgement:
    if not has_gpu(measured.job):
        return host
    from counterd.verdict.gpu import with_gpu  # most jobs need none of its imports

    return with_gpu(measured.job, host)


STEP = Step(Stage.MEASURE, add_gpu)
