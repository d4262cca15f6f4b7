"""Groups that take turns on one type of core: the choice in `turns`, led by the live verdict."""

from collections.abc import Mapping, Sequence

from counterd.classifiers.core.counter_rules import relevance
from counterd.classifiers.core.metrics import Processor, compute_metrics
from counterd.classifiers.core.signals import compute_signals, find_recipes, parse_name
from counterd.collectors.counters.tables import Table, formulas
from counterd.recording import turns


class Rotation:
    """Knows the groups by their events' names, and nothing of the kernel."""

    def __init__(self, table: Table, always: Sequence[str], groups: Sequence[Sequence[str]]):
        self._always, self._groups = always, groups
        self._processor = Processor(table.width, table.peaks)
        names = [*always, *(name for group in groups for name in group)]
        self._recipes = find_recipes(formulas(table), {parse_name(n).key: n for n in names})
        self._feeds = [
            [signal for signal, recipe in self._recipes.items() if recipe.keys() & group]
            for group in groups
        ]
        self.search, self.turns = turns.choose(turns.new_search(len(groups)), [1.0] * len(groups))

    def advance(
        self, seconds: float, always: Sequence[float], counts: Mapping[int, Sequence[float]]
    ) -> None:
        """Plan the next tick from the last one's counts, which are scaled to the whole tick."""
        totals = dict(zip(self._always, always, strict=True))
        signals = compute_signals([self._recipes], totals)
        cycles, instructions = signals.get("cycles"), signals.get("instructions")
        if not cycles or not instructions:
            # Switching is wasted on a job that sleeps; the search goes on when it wakes.
            self.turns = self.turns[-1:]
            return
        search = turns.observe(self.search, seconds, cycles, instructions, counts)
        for names, trends in zip(self._groups, search.trends, strict=True):
            totals |= {name: t.per_cycle * cycles for name, t in zip(names, trends, strict=False)}
        measured = compute_metrics(compute_signals([self._recipes], totals), self._processor)
        weights = relevance(measured.metrics, self._processor)
        wanted = [max((weights.get(s, 1.0) for s in fed), default=1.0) for fed in self._feeds]
        self.search, self.turns = turns.choose(search, wanted)
