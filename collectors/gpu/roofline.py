"""A kernel's floating-point rate, its traffic and the GPU's peaks, from ncu or nvprof."""

from collections.abc import Mapping
from typing import NamedTuple

from counterd.collectors.gpu.signals import signals

_OPERATIONS = {"add": 1, "mul": 1, "fma": 2}
_PRECISIONS = {"f": "sp", "d": "dp"}  # ncu's letter, and nvprof's
_TRANSACTION_BYTES = 32


class Rates(NamedTuple):
    """Per second. `peak_flops` is that of the precision which the kernel used most."""

    seconds: float
    flops: float
    dram_bytes: float
    peak_flops: float | None
    peak_dram_bytes: float | None


def rates(metrics: Mapping[tuple[str, str], float]) -> Rates | None:
    """None unless both were measured, and above zero. Tensor cores are in neither tool's FLOPs."""
    found = signals(metrics)
    values = {name: value for (name, _), value in metrics.items()}
    if not (seconds := found.get("duration_ns", 0.0) / 1e9):
        return None
    each = [_flops(values, letter, seconds) for letter in _PRECISIONS]
    flops, traffic = sum(rate for rate, _ in each), _dram_bytes(values) / seconds
    traffic = traffic or found.get("dram_bytes_per_s", 0.0)
    if not (flops > 0 and traffic > 0):
        return None
    bus = values.get("dram__bytes.sum.peak_sustained", 0) * _hertz(values, "dram")
    return Rates(seconds, flops, traffic, max(each)[1] or None, bus or None)


def _flops(values: Mapping[str, float], letter: str, seconds: float) -> tuple[float, float]:
    """The rate and the peak of one precision; 0 for what is not given."""
    if count := values.get(f"flop_count_{_PRECISIONS[letter]}"):
        percent = values.get(f"flop_{_PRECISIONS[letter]}_efficiency")
        return count / seconds, 100 * count / seconds / percent if percent else 0.0
    rate = 0.0
    for operation, weight in _OPERATIONS.items():
        name = f"__sass_thread_inst_executed_op_{letter}{operation}_pred_on.sum"
        per_cycle = values.get(f"smsp{name}.per_cycle_elapsed", 0.0)
        count = values.get(f"smsp{name}") or values.get(f"sm{name}", 0.0)
        rate += weight * (count / seconds or per_cycle * _hertz(values, "smsp"))
    peak = values.get(f"sm__sass_thread_inst_executed_op_{letter}fma_pred_on.sum.peak_sustained", 0)
    return rate, 2 * peak * _hertz(values, "sm")


def _dram_bytes(values: Mapping[str, float]) -> float:
    def both(name: str) -> float:
        parts = [values.get(name.format(way)) for way in ("read", "write")]
        return 0.0 if None in parts else sum(filter(None, parts))

    return (
        values.get("dram__bytes.sum")
        or both("dram__bytes_{}.sum")
        or both("dram__bytes_op_{}.sum")
        or both("dram_{}_transactions") * _TRANSACTION_BYTES
    )


def _hertz(values: Mapping[str, float], unit: str) -> float:
    return values.get(f"{unit}__cycles_elapsed.avg.per_second", 0.0)
