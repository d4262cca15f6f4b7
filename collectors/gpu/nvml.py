"""Reading every card and MIG instance through NVML. Only the sampling subprocess imports this."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import pynvml

_GPM_METRICS = {
    "busy": pynvml.NVML_GPM_METRIC_GRAPHICS_UTIL,
    "sm_active": pynvml.NVML_GPM_METRIC_SM_UTIL,
    "occupancy": pynvml.NVML_GPM_METRIC_SM_OCCUPANCY,
    "integer_math": pynvml.NVML_GPM_METRIC_INTEGER_UTIL,
    "tensor": pynvml.NVML_GPM_METRIC_ANY_TENSOR_UTIL,
    "dram": pynvml.NVML_GPM_METRIC_DRAM_BW_UTIL,
    "fp64": pynvml.NVML_GPM_METRIC_FP64_UTIL,
    "fp32": pynvml.NVML_GPM_METRIC_FP32_UTIL,
    "fp16": pynvml.NVML_GPM_METRIC_FP16_UTIL,
}
_MOST_MILLIWATTS = 10_000_000
_MOST_BYTES = 1 << 46
_CLEARLY_BUSY, _LASTING_CONTRADICTIONS = 0.3, 3


def share(percent: float | None) -> float | None:
    """Drivers say "no value" with -1, NaN, or numbers near 2**31, 2**47 and 2**63."""
    if percent is None or not 0 <= percent <= 105:
        return None
    return round(min(percent, 100) / 100, 4)


def _ask(function: Callable[..., Any], *arguments: object) -> Any:
    """None for what this card, driver or user cannot tell."""
    try:
        return function(*arguments)
    except pynvml.NVMLError:
        return None


class Cards:
    """Devices are listed anew on each read, since MIG instances come and go between jobs."""

    def __init__(self) -> None:
        pynvml.nvmlInit()
        self._gpm_samples: dict[tuple[str, int | None], Any] = {}
        self._contradictions = Counter[str]()  # in a row, by card

    def read(self) -> list[dict[str, Any]]:
        earlier, self._gpm_samples = self._gpm_samples, {}
        devices = []
        for index in range(pynvml.nvmlDeviceGetCount()):
            card = _ask(pynvml.nvmlDeviceGetHandleByIndex, index)
            uuid = card and _ask(pynvml.nvmlDeviceGetUUID, card)
            if not uuid:  # hidden by the devices cgroup, or fallen off the bus
                continue
            support = _ask(pynvml.nvmlGpmQueryDeviceSupport, card)
            has_gpm = bool(support and support.isSupportedDevice)
            for instance, handles in _instances(card).items():
                values = {} if instance is not None else _card_values(card)
                processes = dict(pair for handle in handles for pair in _processes(handle))
                if has_gpm and processes:
                    counted = self._gpm(card, (uuid, instance), earlier.get((uuid, instance)))
                    values.update(self._unless_contradicted(counted, values.get("busy"), uuid))
                devices.append(
                    {
                        "uuid": uuid,
                        "instance": instance,
                        "name": _ask(pynvml.nvmlDeviceGetName, card),
                        "has_gpm": has_gpm,
                        "processes": list(processes.items()),
                        "values": values,
                    }
                )
        for sample in earlier.values():
            _ask(pynvml.nvmlGpmSampleFree, sample)
        return devices

    def _unless_contradicted(
        self, counted: dict[str, float], busy: float | None, uuid: str
    ) -> dict[str, float]:
        """Some drivers give 0 for every counter of a card whose own utilisation says it is busy."""
        if counted and not any(counted.values()) and (busy or 0) >= _CLEARLY_BUSY:
            self._contradictions[uuid] += 1
            return {}
        self._contradictions.pop(uuid, None)
        return counted

    @property
    def has_dead_counters(self) -> bool:
        """One contradiction may be a kernel that ended between the two readings."""
        return max(self._contradictions.values(), default=0) >= _LASTING_CONTRADICTIONS

    def _gpm(self, card: Any, key: tuple[str, int | None], before: Any) -> dict[str, float]:
        sample = _ask(pynvml.nvmlGpmSampleAlloc)
        if not sample:
            return {}
        if key[1] is None:
            taken = _ask(pynvml.nvmlGpmSampleGet, card, sample)
        else:
            taken = _ask(pynvml.nvmlGpmMigSampleGet, card, key[1], sample)
        if not taken:
            _ask(pynvml.nvmlGpmSampleFree, sample)
            return {}
        self._gpm_samples[key] = sample
        if not before:
            return {}
        request = pynvml.c_nvmlGpmMetricsGet_t()
        request.version = pynvml.NVML_GPM_METRICS_GET_VERSION
        request.numMetrics = len(_GPM_METRICS)
        request.sample1, request.sample2 = before, sample
        for slot, metric in enumerate(_GPM_METRICS.values()):
            request.metrics[slot].metricId = metric
        if _ask(pynvml.nvmlGpmMetricsGet, request) is None:
            return {}
        return {
            name: value
            for name, metric in zip(_GPM_METRICS, request.metrics, strict=False)
            if metric.nvmlReturn == pynvml.NVML_SUCCESS
            and (value := share(metric.value)) is not None
        }


def _instances(card: Any) -> dict[int | None, list[Any]]:
    """The handles of each GPU instance. Its compute instances share the counters."""
    mode = _ask(pynvml.nvmlDeviceGetMigMode, card)
    if not mode or mode[0] != pynvml.NVML_DEVICE_MIG_ENABLE:
        return {None: [card]}
    instances: dict[int | None, list[Any]] = {}
    for index in range(_ask(pynvml.nvmlDeviceGetMaxMigDeviceCount, card) or 0):
        handle = _ask(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, card, index)
        instance = _ask(pynvml.nvmlDeviceGetGpuInstanceId, handle) if handle else None
        if instance is not None:
            instances.setdefault(instance, []).append(handle)
    return instances


def _card_values(card: Any) -> dict[str, float]:
    values = {}
    rates = _ask(pynvml.nvmlDeviceGetUtilizationRates, card)
    if rates and (busy := share(rates.gpu)) is not None:
        values["busy"] = busy
    milliwatts = _ask(pynvml.nvmlDeviceGetPowerUsage, card)
    if milliwatts and milliwatts < _MOST_MILLIWATTS:
        values["power_w"] = milliwatts / 1000
    return values


def _processes(handle: Any) -> Iterator[tuple[int, int | None]]:
    # The names without a version raise an error of another family where the driver lacks them.
    for listing in (
        pynvml.nvmlDeviceGetComputeRunningProcesses_v3,
        pynvml.nvmlDeviceGetMPSComputeRunningProcesses_v3,
    ):
        for process in _ask(listing, handle) or ():
            used = process.usedGpuMemory
            yield process.pid, used if used is not None and used < _MOST_BYTES else None
