"""What to try and what to measure next, in sentences."""

from typing import assert_never

from counterd.base.words import percent
from counterd.classifiers.core.labels import LABELS
from counterd.report.wording.gpu import REASONS
from counterd.report.wording.memory import more_memory_advice
from counterd.report.wording.neighbours import CAUSES
from counterd.verdict import statements as said
from counterd.verdict.statements import Experiment, Remedy

_REMEDIES = {
    Remedy.MORE_MEMORY: (
        "its memory came within a tenth of the limit: ask for more before it is killed"
    ),
    Remedy.FEED_THE_GPU: (
        "keep the GPU fed: prepare input in other threads, synchronise less often, and use larger"
        " batches or CUDA graphs"
    ),
    Remedy.COPY_LESS: (
        "keep data on the GPU between kernels, and overlap copies from pinned memory with them"
    ),
}
_EXPERIMENTS = {
    Experiment.GPU_COUNTERS: "`counterd run --gpu counters`, to see what limits each kernel",
    Experiment.GPU_TRACE: (
        "`counterd run --gpu trace`, for the real time of each launch and the gaps between"
    ),
    Experiment.QUIET_NODE: "one run on a quiet node, to tell whether neighbours take its cache",
    Experiment.HALF_THE_RANKS: "a run on half the ranks, to see what the other half gains",
    Experiment.MORE_EVENTS: "`counterd run`, or `perf stat -d`, which count the cache's misses too",
    Experiment.RECORD_IT: "`counterd run -- COMMAND`, which finds its limit and what to change",
    Experiment.MORE_SAMPLES: "a longer run, or `counterd run --sample-rate 100`, which costs more",
}


def advice_sentences(advice: said.Advice) -> tuple[str, ...]:
    match advice:
        case Remedy():
            return (_REMEDIES[advice],)
        case said.UsualForKernel(reason):
            return REASONS[reason].advice
        case said.OutOfMemory():
            return (more_memory_advice(advice),)
        case said.AvoidNeighbour(cause):
            return (CAUSES[cause].advice,)
        case said.FewerThreads(spinning, variables, threads):
            settings = " ".join(f"{name}={threads}" for name in variables)
            return (
                f"while it shares its CPUs, set `{settings}`: its threads spend {percent(spinning)}"
                " of their time spinning for each other. `counterd tune` tries such settings",
            )
    assert_never(advice)


def next_step_sentence(step: said.NextStep) -> str | None:
    return _EXPERIMENTS[step] if isinstance(step, Experiment) else LABELS[step.label].measure_next
