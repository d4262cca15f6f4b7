"""The subprocess that talks to the driver. Its arguments are `SECONDS [pm]`.

It prints a JSON line for each sample or problem, and ends when its standard input closes.
"""

import json
import os
import select
import sys
import time
from contextlib import suppress
from typing import Any

_PAUSE = "`counterd pause` or `dcgmi profile --pause` releases the counters"


def _say(**message: object) -> None:
    sys.stdout.write(json.dumps(message, separators=(",", ":")) + "\n")
    sys.stdout.flush()


class _PmSamplers:
    """Holds a card's profiling lock only while something runs on it, and gives up on a failure."""

    def __init__(self) -> None:
        self._samplers: dict[str, Any] = {}
        self._failed: set[str] = set()

    def add_values(self, device: dict[str, Any]) -> None:
        from counterd.collectors.gpu.pm_sampling import PmSampler

        uuid = device["uuid"]
        if device["has_gpm"] or device["instance"] is not None or uuid in self._failed:
            return
        try:
            if not device["processes"]:
                self._release(uuid)
            elif uuid in self._samplers:
                device["values"].update(self._samplers[uuid].read())
            else:
                self._samplers[uuid] = PmSampler(uuid)
        except Exception as error:
            self._failed.add(uuid)
            self._release(uuid)
            state, reason = _explain_pm(error)
            _say(state=state, text=f"GPU counters from PM sampling: {reason}")

    def _release(self, uuid: str) -> None:
        """Closing one ends CUPTI's profiling in the whole process, so the others start anew."""
        if uuid in self._samplers or uuid in self._failed:
            while self._samplers:
                with suppress(Exception):
                    self._samplers.popitem()[1].close()


def _explain_pm(error: Exception) -> tuple[str, str]:
    if isinstance(error, ImportError):
        return "unsupported", "cupti-python is missing; install counterd[cupti]"
    if isinstance(error, PermissionError):
        return "denied", "they are restricted to administrators (`counterd doctor`)"
    if "already enabled" in str(error) or "HARDWARE_BUSY" in str(error):
        return "busy", f"another profiler holds them; {_PAUSE}"
    return "failed", f"{type(error).__name__}: {error}"


def main(interval_s: float, use_pm: bool) -> None:
    import pynvml

    from counterd.collectors.gpu.nvml import Cards

    try:
        cards = Cards()
    except pynvml.NVMLError as error:
        denied = error.value == pynvml.NVML_ERROR_NO_PERMISSION
        text = f"GPU activity: NVML did not start ({error}); see `counterd doctor`"
        _say(state="denied" if denied else "unsupported", text=text)
        return
    pm = _PmSamplers() if use_pm else None
    before, has_told = time.monotonic(), False
    while True:
        devices = cards.read()
        if cards.has_dead_counters and not has_told:
            has_told = True
            _say(state="invalid", text="GPU counters: they read 0 on a busy card, so are left out")
        for device in devices:
            device["processes"] = [pair for pair in device["processes"] if pair[0] != os.getpid()]
            if pm:
                pm.add_values(device)
        now = time.monotonic()
        _say(at=now, span_s=now - before, devices=devices)
        before = now
        if select.select([sys.stdin], [], [], interval_s)[0]:
            return


if __name__ == "__main__":
    with suppress(BrokenPipeError):
        try:
            main(float(sys.argv[1]), "pm" in sys.argv[2:])
        except Exception as error:
            _say(state="failed", text=f"GPU activity: {type(error).__name__}: {error}")
