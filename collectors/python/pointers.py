"""Which of a sample's registers and stack slots points at the current instruction.

Several may point into bytecode, since earlier instructions leave their pointers behind. The
compiler gives the live one a home, which nearly always holds a pointer, and agrees best with the
frames that we read.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping

_WEIGHT_OF_A_DECISION = 4  # against that of merely holding a pointer
_LEAST_OF_THE_BEST = 0.25
_SAMPLES_REMEMBERED = 1024


class PointerHomes:
    def __init__(self) -> None:
        self._scores = defaultdict[int, float](float)  # by position
        self._samples = 0

    def choose(self, candidates: Mapping[int, Hashable], read: Hashable) -> int | None:
        """The position to trust, given the line that each points to and the line that was read."""
        scores, lines = self._scores, set(candidates.values())
        self._samples += 1
        if self._samples % _SAMPLES_REMEMBERED == 0:
            for position in scores:
                scores[position] /= 2
        decision = _WEIGHT_OF_A_DECISION if len(lines) > 1 and read in lines else 0
        for position, line in candidates.items():
            scores[position] += 1 + (decision if line == read else -decision)
        best = max(candidates, key=scores.__getitem__, default=None)
        if best is None or scores[best] < _LEAST_OF_THE_BEST * max(scores.values()):
            return None
        rivals = (line for position, line in candidates.items() if scores[position] == scores[best])
        return best if len(set(rivals)) == 1 else None
