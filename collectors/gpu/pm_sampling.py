"""CUPTI's PM sampling: real counters for cards without GPM, at the price of the profiling lock."""

import ctypes
import uuid
from typing import Any

from counterd.collectors.gpu.libraries import cupti_folders
from counterd.collectors.gpu.nvml import share
from counterd.collectors.gpu.signals import ELAPSED

_SM = {"sm__cycles_active": "sm_active", "sm__inst_executed_realtime": "issue"}
_DRAM = {"dram__read_throughput": "dram", "dram__write_throughput": "dram"}
_TURING_DRAM = {"dramc__read_throughput": "dram", "dramc__write_throughput": "dram"}
_WARPS = {"sm__warps_active_realtime": "occupancy"}
_TENSOR = {"sm__pipe_tensor_cycles_active_realtime": "tensor"}

# A set must fit one pass. In order, these do from Ampere to GB100, on GB20x, and on Turing.
METRIC_SETS = (_SM | _DRAM | _WARPS | _TENSOR, _SM | _DRAM | _TENSOR, _SM | _TURING_DRAM | _WARPS)

_INTERVAL_CYCLES = 1 << 24  # about 10 ms; Turing and A100 take no interval in time
_BUFFER_BYTES = 32 << 20
_MOST_SAMPLES = 2048


class PmSampler:
    """One card's counters. They are released when the process ends."""

    def __init__(self, card_uuid: str) -> None:
        for folder in cupti_folders():  # CUPTI looks for these by bare name
            if (folder / "libcupti.so.13").exists():
                for library in sorted(folder.glob("libnvperf_[ht]*.so")):
                    ctypes.CDLL(str(library))
                break
        from cupti import pm_sampling

        self._collector = pm_sampling.Collector(device_index=_cuda_index(card_uuid))
        self._collector.enable()
        try:
            self._metrics = self._configure(pm_sampling.TriggerMode.GPU_SYSCLK_INTERVAL)
            self._collector.start()
        except Exception:
            self.close()
            raise

    def read(self) -> dict[str, float]:
        """Mean shares since the last read."""
        totals = dict.fromkeys(self._metrics.values(), 0.0)
        span = 0
        for sample in self._collector.decode(max_samples=_MOST_SAMPLES):
            length = sample.end_timestamp - sample.start_timestamp
            if length > 0:
                span += length
                for name, value in zip(self._metrics.values(), sample.metric_values, strict=True):
                    totals[name] += value * length
        means = {name: share(total / span) for name, total in totals.items() if span}
        return {name: value for name, value in means.items() if value is not None}

    def close(self) -> None:
        self._collector.disable()

    def _configure(self, trigger_mode: Any) -> dict[str, str]:
        for metrics in METRIC_SETS:
            try:
                self._collector.configure(
                    metrics=[name + ELAPSED for name in metrics],
                    hardware_buffer_size=_BUFFER_BYTES,
                    sampling_interval=_INTERVAL_CYCLES,
                    trigger_mode=trigger_mode,
                )
            except Exception:  # an unknown metric and too many passes raise unrelated types
                if metrics is METRIC_SETS[-1]:
                    raise
            else:
                break
        return metrics


def _cuda_index(card_uuid: str) -> int:
    """CUDA and NVML number cards differently. No context is made, so no memory is taken."""
    cuda = ctypes.CDLL("libcuda.so.1")
    count, device, raw = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16)
    if status := cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
        raise RuntimeError(f"CUDA did not start (error {status})")
    for index in range(count.value):
        failed = cuda.cuDeviceGet(ctypes.byref(device), index) or cuda.cuDeviceGetUuid(raw, device)
        if not failed and f"GPU-{uuid.UUID(bytes=raw.raw)}" == card_uuid:
            return index
    raise RuntimeError("CUDA does not see this card")
