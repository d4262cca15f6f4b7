"""Each sampler by its name, with the sizes of its batches."""

import pkgutil
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np

    from counterd.studies.explore.samplers.history import History
    from counterd.studies.factors import Floats

    Choose = Callable[[History, np.random.Generator, int], Floats]


class Sampler(NamedTuple):
    function: str  # named, not imported, so that `--help` can list the samplers at once
    least_batch: int = 10
    growth: float = 0.2  # a batch's size as a share of all the runs before it
    first_batch: int = 30
    adaptive: bool = True
    blind_share: float = 0.0  # of each batch: drawn at random, to test the model fairly

    def load(self) -> "Choose":
        choose: Choose = pkgutil.resolve_name(f"{__package__}.{self.function}")
        return choose


SAMPLERS = {
    "auto": Sampler("guided:surprise", blind_share=0.2),
    "random": Sampler("blind:random", adaptive=False),
    "latin": Sampler("blind:latin", adaptive=False),
    "hvs": Sampler("hvs:hvs", least_batch=50, growth=0.03, first_batch=50),
    "hvs-relative": Sampler("hvs:hvs_relative", least_batch=50, growth=0.03, first_batch=50),
    "amart": Sampler("committee:amart", least_batch=50, growth=0.1, first_batch=50),
    "gp": Sampler("guided:process_variance"),
}
# What `auto` means when the goal is the best configuration.
SEARCH = Sampler("guided:improvement", least_batch=1, growth=0.1, first_batch=10)
