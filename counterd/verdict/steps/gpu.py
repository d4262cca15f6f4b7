"""A job that used a GPU is judged by it."""

from dataclasses import replace

from counterd.classifiers.core.sampling import LEAST_SAMPLES
from counterd.store.queries.coverage import has_gpu
from counterd.verdict import statements as said
from counterd.verdict.judgement import Judgement
from counterd.verdict.measurements import Measurements
from counterd.verdict.step import Stage, Step

_POLLING_SHARE = 0.5  # of the host's samples


def add_gpu(measured: Measurements, host: Judgement) -> Judgement:
    job, samples, judgement = measured.job, measured.whole.samples, host
    if has_gpu(job):
        from counterd.verdict.gpu import with_gpu  # most jobs need none of its imports

        judgement = with_gpu(job, host)
    if judgement.basis == "gpu":
        return judgement
    if host.label == "idle" and _is_gpu_unseen(measured, judgement):
        asleep = said.SleepsOnUnseenGpu(host.time.asleep or 0.0)
        return _waiting(judgement, asleep, said.HostWaits.PERHAPS_FOR_GPU)
    if (
        host.label != "idle"
        and samples.samples >= LEAST_SAMPLES
        and samples.share("gpu") >= _POLLING_SHARE
    ):
        return _waiting(judgement, said.InGpuDriver(samples.share("gpu")), said.HostWaits.FOR_GPU)
    return judgement


def _is_gpu_unseen(measured: Measurements, judgement: Judgement) -> bool:
    """Whether it held a GPU whose use was not reported, or the node's GPUs could not be read."""
    if judgement.gpu:
        return judgement.gpu.idle is None
    return any(note.source == "gpu" and note.state != "invalid" for note in measured.job.notes)


def _waiting(host: Judgement, reason: said.GpuEvidence, state: said.HostWaits) -> Judgement:
    """The host's own label would describe the wait, and not what limits the job."""
    return replace(
        host,
        label="unknown",
        confidence=0.0,
        evidence=(reason, *(e for e in host.evidence if isinstance(e, said.GpuEvidence))),
        phases=tuple(
            phase._replace(label="unknown", confidence=0.0) if phase.label == host.label else phase
            for phase in host.phases
        ),
        measure_next=(said.Experiment.GPU_TRACE,),
        highlights=(state,),
    )


STEP = Step(Stage.MEASURE, add_gpu)
