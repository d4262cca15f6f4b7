"""The user's lines that waited while a library's threads or worker processes did their work."""

from bisect import bisect_left
from collections import Counter, defaultdict

from counterd.store.queries.stacks import looks_at_callers
from counterd.store.reader import Job
from counterd.verdict.call_tree import CallTree, Frame
from counterd.verdict.stack_times import Pool


class Callers:
    def __init__(self, job: Job, tree: CallTree) -> None:
        self._looks = defaultdict[str, list[tuple[int, Frame]]](list)  # by program, with ticks
        for tick, stack, looks in looks_at_callers(job):
            if (chain := tree.chains[stack]).own:
                self._looks[chain.program] += [(tick, chain.own)] * looks

    def during(self, pool: Pool, program: str) -> dict[Frame, float]:
        """By their looks. Between two looks, only a line that both found."""
        looks = self._looks.get(program, [])
        first, stop = (
            bisect_left(looks, tick, key=lambda look: look[0])
            for tick in (pool.windows[0].first_tick, pool.windows[-1].stop_tick)
        )
        if first == stop and 0 < first < len(looks) and looks[first - 1][1] == looks[first][1]:
            stop += 1
        return dict(Counter(frame for _, frame in looks[first:stop]))
