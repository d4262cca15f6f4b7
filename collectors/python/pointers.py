"""Which of a sample's registers and stack slots points at the current instruction.

Several may point into bytecode, since earlier instructions leave their pointers behind. The
compiler gives the live one a home, which nearly always holds a pointer, and agrees best with the
frames that we read. Some builds use several homes. But reads, though too late for any one sample,
find each line as often as samples should: so a line that has fallen behind its reads goes first.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import TypeVar

_Key = TypeVar("_Key")

_WEIGHT_OF_A_DECISION = 4  # against that of merely holding a pointer
_LEAST_OF_THE_BEST = 0.25
_STANDARD_ERRORS_BEHIND = 0.5
_SAMPLES_REMEMBERED = 1024


class LivePointer:
    def __init__(self) -> None:
        self._scores = defaultdict[int, float](float)  # by position
        self._reads = defaultdict[Hashable, float](float)  # by line, as is the next
        self._chosen = defaultdict[Hashable, float](float)
        self._samples = 0

    def choose(self, candidates: Mapping[int, Hashable], read: Hashable) -> int | None:
        """The position to trust, given the line that each points to and the line that was read."""
        self._samples += 1
        if self._samples % _SAMPLES_REMEMBERED == 0:
            self._scores = _halved(self._scores)
            self._reads, self._chosen = _halved(self._reads), _halved(self._chosen)
        self._reads[read] += 1
        lines, scores = set(candidates.values()), self._scores
        decision = _WEIGHT_OF_A_DECISION if len(lines) > 1 and read in lines else 0
        for position, line in candidates.items():
            scores[position] += 1 + (decision if line == read else -decision)
        best = max(candidates, key=scores.__getitem__, default=None)
        if best is not None and len(lines) > 1:
            best = self._unless_another_is_behind(best, candidates)
        elif best is not None and scores[best] < _LEAST_OF_THE_BEST * max(scores.values()):
            best = None
        self._chosen[read if best is None else candidates[best]] += 1
        return best

    def _unless_another_is_behind(self, home: int, candidates: Mapping[int, Hashable]) -> int:
        reads, chosen = self._reads, self._chosen
        behind = {position: reads[line] - chosen[line] for position, line in candidates.items()}
        other = max(behind, key=behind.__getitem__)
        counts = sum(reads[candidates[each]] + chosen[candidates[each]] for each in (home, other))
        is_clear = behind[other] - behind[home] > _STANDARD_ERRORS_BEHIND * math.sqrt(counts)
        return other if is_clear else home


def _halved(counts: Mapping[_Key, float]) -> defaultdict[_Key, float]:
    return defaultdict(float, {key: count / 2 for key, count in counts.items() if abs(count) > 1})
