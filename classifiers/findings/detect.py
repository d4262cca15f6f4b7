"""All findings of a job."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType

from counterd.classifiers.core.limits import Time
from counterd.classifiers.findings import kinds
from counterd.classifiers.findings.found import Found
from counterd.classifiers.findings.profile import Profile, is_most

SHORTEST_S = 0.3  # nobody gains from tuning less


@cache
def detectors() -> dict[str, ModuleType]:
    names = sorted(module.name for module in iter_modules(kinds.__path__))
    return {name.replace("_", "-"): import_module(f"{kinds.__name__}.{name}") for name in names}


def is_too_short(time: Time) -> bool:
    """Threads that wait for each other's CPU leave a job little time of its own."""
    return not time.own or max(time.own, time.user_cpu_s + time.system_cpu_s) < SHORTEST_S


def findings_of(job: Profile) -> list[Found]:
    """The one that concerns most time first."""
    if is_too_short(job.time):
        return []
    found = {name: each for name, module in detectors().items() if (each := module.find(job))}
    kept = [
        each._replace(id=name)
        for name, each in found.items()
        if not any(
            other in found and is_most(found[other].share, each.share)
            for other in getattr(detectors()[name], "UNLESS", ())
        )
    ]
    return sorted(kept, key=lambda each: -each.share)
