"""What each label means, and what usually helps."""

from counterd.classifiers.core.finding import Label

HEADLINES: dict[Label, str] = {
    "compute": "Limited by computation",
    "memory-bandwidth": "Limited by memory bandwidth",
    "memory-latency": "Limited by memory latency",
    "memory": "Limited by main memory",
    "cache": "Limited by the shared cache",
    "branch": "Limited by mispredicted branches",
    "frontend": "Limited by fetching and decoding instructions",
    "sync": "Limited by threads waiting for each other",
    "communication": "Limited by MPI communication",
    "kernel": "Limited by work in the kernel",
    "io": "Limited by input and output",
    "idle": "Mostly asleep",
    "gpu-compute": "Limited by computation on the GPU",
    "gpu-memory": "Limited by the GPU's memory",
    "gpu-latency": "Limited by latency on the GPU",
    "mixed": "No single limit",
    "unknown": "Not known",
}

ADVICE: dict[Label, tuple[str, ...]] = {
    "compute": (
        "work on the hottest functions: a better algorithm, a tuned library, vector instructions",
        "more cores should help, if the work can be split",
    ),
    "memory-bandwidth": (
        "move fewer bytes: fuse loops, avoid temporary arrays, use smaller types",
        "spread threads over sockets or nodes; more threads on one socket soon stop helping",
    ),
    "memory-latency": (
        "sort or block the accesses, and keep what is used together in compact arrays",
        "try huge pages, or more threads, so that the waits overlap",
    ),
    "memory": ("reuse data while it is in the cache: block loops, and use compact types",),
    "cache": (
        "block the work to fit a core's own cache",
        "avoid sharing a socket with jobs that stream through memory",
    ),
    "branch": ("sort or group the data, or replace unpredictable tests with arithmetic",),
    "frontend": ("shrink the hot code: try profile-guided and link-time optimisation",),
    "sync": ("balance the work between threads, synchronise less often, or use fewer threads",),
    "communication": ("balance the work between ranks, send fewer messages, or use fewer ranks",),
    "kernel": ("make fewer, larger system calls, and reuse memory rather than allocating it anew",),
    "io": ("read and write in larger blocks, sync less often, or use node-local storage",),
    "idle": ("find what it waits for (a timer, a lock, input, a server), or ask for fewer CPUs",),
    "mixed": ("take the phases one at a time, the longest first",),
}

MEASURE_NEXT: dict[Label, str] = {
    "compute": "a run on twice the cores, to see whether it scales",
    "memory-bandwidth": "a run on half the threads: if it takes as long, the memory bus is full",
    "memory-latency": "a run on an input that fits the cache, to see what locality would gain",
    "memory": "a run on half the threads: a bandwidth-bound job takes nearly as long",
    "cache": "`counterd interference measure`, to see how much a neighbour would cost",
    "branch": "a run on sorted input, to see what the mispredictions cost",
    "frontend": "a build with profile-guided optimisation, beside this run in `counterd compare`",
    "sync": "a run on one thread, to separate the cost of locks from that of waiting",
    "communication": "each rank alone (`mpirun counterd run -o DIR -- app`), to find imbalance",
    "kernel": "`strace -c -f`, to see which system calls take the time",
    "io": "a run with its files in /dev/shm, to see what faster storage would gain",
    "idle": "`strace -f -T`, to see which call it sleeps in",
    "mixed": "the longest phase alone, by `counterd run --pid` while it lasts",
    "unknown": "a run of a second or more, where `counterd doctor` finds timer samples or counters",
}
