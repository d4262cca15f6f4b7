"""How a job is to be recorded."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from counterd.base.errors import CounterdError
from counterd.collectors.counters.names import Event, parse_events

GpuDepth = Literal["auto", "off", "trace", "counters"]

SHORTEST_INTERVAL_S, LONGEST_INTERVAL_S = 0.001, 3600
LOWEST_RATE_HZ, HIGHEST_RATE_HZ = 0.01, 10_000


class OptionError(CounterdError):
    """An option has a value that it cannot take."""


class Options(NamedTuple):
    interval_s: float | None = None  # None: short at first, then a second
    sample_hz: float | None = None  # None: adaptive; 0: no timer samples
    events: Sequence[Event] = ()
    gpu: GpuDepth = "auto"
    shared_events: bool = True  # of the whole socket; one rank on a node is enough
    free_counters: int = 0  # left to the job's own profiler


def checked_options(
    interval: float | None, sample_rate: float | None, events: str | None, gpu: GpuDepth
) -> Options:
    if interval is not None and not SHORTEST_INTERVAL_S <= interval <= LONGEST_INTERVAL_S:
        raise OptionError(f"--interval takes {SHORTEST_INTERVAL_S} to {LONGEST_INTERVAL_S} seconds")
    if sample_rate and not LOWEST_RATE_HZ <= sample_rate <= HIGHEST_RATE_HZ:
        raise OptionError(
            f"--sample-rate takes 0, for none, or {LOWEST_RATE_HZ} to {HIGHEST_RATE_HZ}"
        )
    if gpu not in get_args(GpuDepth):
        raise OptionError(f"--gpu takes one of {', '.join(get_args(GpuDepth))}")
    try:
        return Options(interval, sample_rate, parse_events(events) if events else (), gpu)
    except ValueError as error:
        raise OptionError(f"--events: {error}") from error
