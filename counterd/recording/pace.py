"""How often the daemon looks at a job between its ticks."""

import math
from typing import NamedTuple


class Pace(NamedTuple):
    share_of_age: float
    shortest_s: float
    longest_s: float

    def period_s(self, age_s: float) -> float:
        """A power of two, so that one wake-up serves all jobs."""
        wanted_s = min(max(self.share_of_age * age_s, self.shortest_s), self.longest_s)
        return 2.0 ** math.floor(math.log2(wanted_s))
