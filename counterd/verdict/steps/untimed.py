"""Hot functions and lines from another profiler's stacks, which have counts but no times."""

from collections import Counter
from dataclasses import replace

from counterd.classifiers.core.sampling import LEAST_SAMPLES
from counterd.store.stacks import UNTIMED
from counterd.verdict.call_tree import Frame
from counterd.verdict.host import MOST_HOTSPOTS
from counterd.verdict.judgement import Judgement
from counterd.verdict.measurements import Measurements
from counterd.verdict.parts import MOST_LINES, Hotspot, Line
from counterd.verdict.stacks import timed_stacks
from counterd.verdict.step import Stage, Step

_FEWEST_OF_ITS_OWN = 5


def add_untimed(measured: Measurements, judgement: Judgement) -> Judgement:
    if not measured.job.has(UNTIMED):
        return judgement
    functions, lines = Counter[tuple[str, str]](), Counter[Frame]()
    for stack in timed_stacks(measured.job):
        leaf = stack.frames[-1]
        functions[leaf.function, leaf.library or ""] += stack.samples
        if own := next((frame for frame in reversed(stack.frames) if frame.is_own), None):
            lines[own] += stack.samples
    if (total := functions.total()) < LEAST_SAMPLES:
        return judgement
    return replace(
        judgement,
        hotspots=tuple(Hotspot(*key, n / total) for key, n in functions.most_common(MOST_HOTSPOTS)),
        lines=tuple(
            Line(frame.file, frame.line, frame.function, count / total, "unknown")
            for frame, count in lines.most_common(MOST_LINES)
            if count >= _FEWEST_OF_ITS_OWN
        ),
    )


STEP = Step(Stage.EXPLAIN, add_untimed)
