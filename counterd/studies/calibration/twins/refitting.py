"""Fitting the classifier anew, on twins that run on this processor."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from counterd.base.errors import CounterdError
from counterd.bootstrap import python_command
from counterd.classifiers.core import costs
from counterd.classifiers.core.costs import CostModel
from counterd.classifiers.core.sampling import LEAST_SAMPLES
from counterd.collectors import machine
from counterd.store.reader import read_jobs
from counterd.studies.calibration.twins import kernels
from counterd.studies.calibration.twins.fitting import Example, example_of, fit
from counterd.studies.calibration.twins.measuring import Bench

_SEED = 2  # other kernels than those that the shipped model has seen
_RECORDED_S, _MOST_UNSAMPLED, _FEWEST_FAMILIES = 0.15, 0.5, 2


def refit(count: int, usable_cache: int | None, progress: Callable[[int], None]) -> CostModel:
    """On `count` kernels, starting from the shipped model, which has also seen real code."""
    described = machine.describe()
    if described["architecture"] != "x86_64" or not machine.data_caches()[1:]:
        raise CounterdError("it needs an x86-64 processor that tells the sizes of its caches")
    examples, command = list[Example](), python_command(kernels.__name__, str(_SEED), str(count))
    with tempfile.TemporaryDirectory(prefix="counterd-") as folder, Bench(command) as bench:
        path = Path(folder, "twin.db")
        for done, program in enumerate(kernels.programs(_SEED, count)):
            progress(done)
            timings = bench.measure(program.name, path, _RECORDED_S, usable_cache=usable_cache)
            example = example_of(program, timings, read_jobs(path)[0])
            if not (example.samples or examples):
                break
            examples.append(example)
    examples = [each for each in examples if each.samples >= LEAST_SAMPLES]
    families = {each.family for each in examples}
    if len(examples) < _MOST_UNSAMPLED * count or len(families) < _FEWEST_FAMILIES:
        raise CounterdError("the kernels gave too few timer samples (`counterd doctor`)")
    return fit(examples, costs.kind_of_processor(str(described["model"])), costs.shipped())
