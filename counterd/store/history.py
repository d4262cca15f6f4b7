"""The earlier runs of its command that a job carries, to be compared with."""

from collections.abc import Sequence

from counterd.classifiers.core.same_work import Run
from counterd.store.facts import Fact

EARLIER_RUNS = Fact[Sequence[Run]]("earlier_runs")
