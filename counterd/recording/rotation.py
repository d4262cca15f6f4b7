"""Which groups of one core type to switch on. The kernel rotates them, every few milliseconds.

It gives each group an equal turn, so a group gets more by having spare copies. Those of the groups
that decide the verdict so far are on, and the rest are off.
"""

from collections.abc import Mapping, Sequence

from counterd.classifiers.core.counter_rules import DECIDING, deciding_signals
from counterd.classifiers.core.metrics import Processor, compute_metrics
from counterd.classifiers.core.signals import compute_signals, find_recipes, parse_name
from counterd.collectors.counters.tables import Table, formulas

_MOST_SPARES = 2  # of one group: each makes a new thread dearer, on or off
_EXTRA_TURNS = 2 / 3  # over the number of groups: more would starve the others
_REMEMBERED = 0.7  # of the counts so far, at each tick


class Rotation:
    """Knows the groups by their events' names, and nothing of the kernel.

    `copies` gives the group of each copy, in the order in which to open them, and `on` the copies
    to switch on. All are on at first: one that is off loses its place in the kernel's order.
    """

    def __init__(
        self,
        table: Table,
        always: Sequence[str],
        groups: Sequence[Sequence[str]],
        *,
        has_spares: bool = True,
    ) -> None:
        self._always, self._groups = always, groups
        self._processor = Processor(table.width, table.peaks)
        names = [*always, *(name for group in groups for name in group)]
        self._recipes = find_recipes(formulas(table), {parse_name(n).key: n for n in names})
        self._sums: dict[str, tuple[float, float]] = {}  # an event's count, and the cycles in it
        spares = [0] * len(groups)
        for signals in DECIDING.values() if has_spares else ():
            for group, wanted in self._spares_for(signals).items():
                spares[group] = max(spares[group], wanted)
        # A group's copies are spread evenly round the ring.
        places = [
            ((group / len(groups) + copy / (extra + 1)) % 1, group, copy)
            for group, extra in enumerate(spares)
            for copy in range(extra + 1)
        ]
        self._ring = [place[1:] for place in sorted(places)]
        self.copies = [group for group, _ in self._ring]
        self.on = set(range(len(self._ring)))

    def feeding(self, signals: Sequence[str]) -> list[int]:
        """The groups that these signals need."""
        recipes = [self._recipes[signal] for signal in signals if signal in self._recipes]
        events = {name for recipe in recipes for name in recipe.events}
        return [number for number, group in enumerate(self._groups) if events.intersection(group)]

    def _spares_for(self, signals: Sequence[str]) -> dict[int, int]:
        groups = self.feeding(signals)
        if not 0 < len(groups) < len(self._groups):
            return {}
        each = min(int(_EXTRA_TURNS * len(self._groups) / len(groups)), _MOST_SPARES)
        return dict.fromkeys(groups, each)

    def advance(self, always: Sequence[float], counts: Mapping[int, Sequence[float]]) -> None:
        """Choose the next tick's copies from the last one's counts, scaled to the whole tick."""
        totals = dict(zip(self._always, always, strict=True))
        cycles = compute_signals([self._recipes], totals).get("cycles")
        if not cycles or len(self.copies) == len(self._groups):
            return
        for group, values in counts.items():
            totals |= zip(self._groups[group], values, strict=True)
        for name, count in totals.items():
            earlier, clock = self._sums.get(name, (0.0, 0.0))
            self._sums[name] = (_REMEMBERED * earlier + count, _REMEMBERED * clock + cycles)
        rates = {name: cycles * count / clock for name, (count, clock) in self._sums.items()}
        measured = compute_metrics(compute_signals([self._recipes], rates), self._processor)
        spares = self._spares_for(deciding_signals(measured.metrics, self._processor))
        self.on = {n for n, (group, copy) in enumerate(self._ring) if copy <= spares.get(group, 0)}
