"""What was not measured, and remarks on what was, in sentences."""

from typing import assert_never

from counterd.store.rows import Note
from counterd.verdict import statements as said
from counterd.verdict.statements import Caveat, Topic, Unmeasured

_MOST_EVENTS = 5
_UNMEASURED = {
    Unmeasured.END_OF_JOB: (
        "the end of the job: it is still running, or its recording was cut short"
    ),
    Unmeasured.KERNEL_MODE_COUNTS: "the kernel's part of the counts: only user mode was counted",
    Unmeasured.GENERATED_NAMES: (
        "functions in generated code: node names them under --perf-basic-prof, and Java under"
        " -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"
    ),
    Unmeasured.GPU_KERNEL_DURATIONS: "kernels' durations: every launch was given the same weight",
    Unmeasured.GPU_KERNEL_USE: "the use of compute and memory: ncu's default sections give both",
    Unmeasured.GPU_KERNEL_LIMITS: "what limits the kernels: there were no GPU counters",
    Unmeasured.SHARED_GPU_TIME: "how busy the job kept its GPU: others used the same GPU",
    Unmeasured.UNREPORTED_GPU_TIME: "how busy the job kept its GPU: this GPU does not report it",
}
_WHY_ABSENT = {
    "unsupported": "not supported on this machine",
    "denied": "not permitted at this kernel.perf_event_paranoid",
    "not-counted": "not counted",
    "invalid": "impossible values, so left out",
}
_TOPICS = {
    Topic.CACHE_MISSES: "last-level cache misses",
    Topic.BRANCH_MISSES: "branch misses",
    Topic.TOP_DOWN: "top-down shares",
    Topic.BANDWIDTH: "memory bandwidth",
}
_CAVEATS = {
    said.Caveat.PYTHON_UNREAD: (
        "for Python's lines, start it with `counterd run`, in CPython 3.9 to 3.14 with its GIL"
    ),
    Caveat.GPU_REPLAYED: (
        "ncu replayed launches 1, 3, 10, 30... of each kernel, which slowed the job;"
        " launch counts, totals and shares are estimates, good to a factor of two"
    ),
}


def gap_sentence(gap: said.Gap) -> str:
    match gap:
        case Note():
            return gap.text
        case Unmeasured():
            return _UNMEASURED[gap]
        case said.WithoutLines(program, has_changed, lacks_reader):
            if lacks_reader:
                return f"lines in {program}: counterd needs `pip install symbolic` to read them"
            if has_changed:
                return f"lines in {program}: it was rebuilt or removed before the job ended"
            return f"lines in {program}: compile it with -g, and without -gsplit-dwarf"
        case said.WithoutNames(library):
            return f"functions in {library}: install its debug symbols, or compile it with -g"
        case said.AbsentEvents(state, events):
            named = events if len(events) <= _MOST_EVENTS else events[: _MOST_EVENTS - 1]
            more = f" and {len(events) - len(named)} more" if named != events else ""
            return f"{', '.join(named)}{more}: {_WHY_ABSENT[state]}"
        case said.DeadSignals(signals):
            dead = ", ".join(signals).replace("_", " ")
            return f"{dead}: their counters read 0 throughout, so they did not work"
        case said.FailedSignals(signals):
            failed = ", ".join(signals).replace("_", " ")
            return f"{failed}: left out, as `counterd doctor --verify` found wrong counts"
        case said.UncountedTopics(topics):
            lacking = ", ".join(_TOPICS[topic] for topic in topics)
            return f"{lacking}: no such event was counted"
        case said.UnseenSpinning(kind):
            return (
                f"whether some {kind}s spin while they wait for others: there are no timer samples"
            )
    assert_never(gap)


def remark_sentence(remark: said.Remark) -> str:
    return remark.text if isinstance(remark, Note) else _CAVEATS[remark]
