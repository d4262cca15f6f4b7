"""What each reason of the GPU's rule means, and what usually helps."""

from counterd.classifiers.core.gpu import Reason

MEANINGS: dict[Reason, str] = {
    "saturated_compute": "a compute unit is near its peak",
    "saturated_memory": "memory is near its peak",
    "compute": "compute is busier than memory",
    "memory": "memory is busier than compute",
    "balanced": "compute and memory are about as busy",
    "latency": "neither is busy, so its warps mostly wait",
    "small_grid": "it has too few blocks to fill the GPU",
}

_LESS_WORK = (
    "do less arithmetic, or cheaper: single or half precision, tensor cores, a tuned library"
)
_FEWER_BYTES = "move fewer bytes: fuse kernels, coalesce accesses, and reuse data in shared memory"

ADVICE: dict[Reason, tuple[str, ...]] = {
    "saturated_compute": (_LESS_WORK,),
    "saturated_memory": (_FEWER_BYTES,),
    "compute": (_LESS_WORK,),
    "memory": (_FEWER_BYTES,),
    "balanced": (_FEWER_BYTES, _LESS_WORK),
    "latency": ("give the GPU more to overlap: raise occupancy, and cut barriers and atomics",),
    "small_grid": (
        "launch more blocks at once: use larger batches, or run kernels in several streams",
    ),
}
FEED_THE_GPU = (
    "keep the GPU fed: prepare input in other threads, synchronise less often, and use larger"
    " batches or CUDA graphs"
)
COPY_LESS = "keep data on the GPU between kernels, and overlap copies from pinned memory with them"
