"""What waiting for data and mispredicted branches cost the whole job."""

from dataclasses import replace

from counterd.classifiers.core.sampling import costs_of
from counterd.verdict.judgement import Judgement
from counterd.verdict.machine import caches_of, cost_model_of
from counterd.verdict.measurements import Measurements
from counterd.verdict.step import Stage, Step


def add_costs(measured: Measurements, judgement: Judgement) -> Judgement:
    job, time = measured.job, measured.whole.time
    if not (time.user_cpu_s and caches_of(job)):
        return judgement
    user_share = time.user_cpu_s / (time.user_cpu_s + time.system_cpu_s)
    found = costs_of(measured.whole.samples, cost_model_of(job), user_share)
    return replace(judgement, costs=found)


STEP = Step(Stage.MEASURE, add_costs)
