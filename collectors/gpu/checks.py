"""What `doctor` says of GPUs. The driver is asked only through the subprocess."""

import os
import re
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from counterd.collectors import gpu
from counterd.collectors.gpu.libraries import cupti_folders, find_ncu
from counterd.collectors.gpu.monitor import Monitor
from counterd.collectors.gpu.ncu import refusal
from counterd.collectors.gpu.trace import find_compiler

_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"
_CAP_SYS_ADMIN, _CAP_PERFMON = 21, 38
_PATIENCE_S = 10.0


class Check(NamedTuple):
    name: str
    state: str  # ok, unsupported, denied or failed
    detail: str
    advice: str | None = None


def check_gpus(root: Path = Path("/")) -> Iterator[Check]:
    if not gpu.present():
        yield _without_driver(root)
        return
    yield _activity()
    yield _trace()
    yield _counters(root)


def _without_driver(root: Path) -> Check:
    if (root / "proc/driver/nvidia").exists():
        detail = f"the driver is loaded, but {gpu.CONTROL_DEVICE} is missing"
        advice = "run nvidia-smi once as root; start a container with --gpus all or --nv"
        return Check("GPU", "failed", detail, advice)
    for device in root.glob("sys/bus/pci/devices/*"):
        vendor, kind = ((device / name).read_text() for name in ("vendor", "class"))
        if vendor.startswith(_NVIDIA) and kind.startswith(_DISPLAY_CLASS):
            detail = "there is an NVIDIA card, but NVIDIA's driver is not loaded"
            return Check("GPU", "failed", detail, "install the driver, then run `modprobe nvidia`")
    return Check("GPU", "unsupported", "there is no NVIDIA card or driver")


def _activity() -> Check:
    monitor, deadline = Monitor(), time.monotonic() + _PATIENCE_S
    while not (monitor.samples or monitor.problems) and time.monotonic() < deadline:
        monitor.update()
        time.sleep(0.02)
    monitor.stop()
    name, advice = (
        "GPU activity",
        "`nvidia-smi` must work for this user; reboot after a driver update",
    )
    if monitor.problems:
        state, text = monitor.problems[0]
        return Check(name, state, text.partition(": ")[2].partition("; see")[0], advice)
    if not monitor.samples:
        return Check(name, "failed", f"the driver gave no answer in {_PATIENCE_S:.0f} s", advice)
    devices = monitor.samples[0].devices
    if not devices:
        return Check(name, "denied", "no GPU is visible", "ask the scheduler for one (--gpus 1)")
    cards = f"{len(devices)} x {', '.join(dict.fromkeys(str(d.device.name) for d in devices))}"
    if all(device.has_gpm for device in devices):
        return Check(name, "ok", f"{cards}, with counters from GPM")
    extra = "" if find_spec("cupti") else "install counterd[cupti] and "
    advice = f"for counters, {extra}set gpu_pm_sampling in the daemon's configuration"
    return Check(name, "ok", f"{cards}: busy or idle only, as GPM needs Hopper or later", advice)


def _trace() -> Check:
    name = "GPU trace"
    if not find_compiler():
        return Check(name, "unsupported", "there is no C compiler", "install gcc, or set CC")
    if folders := cupti_folders():
        return Check(name, "ok", f"CUPTI is in {folders[0]}")
    detail = "CUPTI was not found, so only jobs that bring it, like PyTorch, can be traced"
    return Check(name, "unsupported", detail, "set CUDA_HOME, or install nvidia-cuda-cupti")


def _counters(root: Path) -> Check:
    name, parameters = "GPU counters", root / "proc/driver/nvidia/params"
    text = parameters.read_text() if os.access(parameters, os.R_OK) else ""
    restricted = re.search(r"^RmProfilingAdminOnly: *(\d)", text, re.MULTILINE)
    status = (root / "proc/self/status").read_text()
    capabilities = int(status.partition("CapEff:")[2].split()[0], 16)
    privileged = capabilities & (1 << _CAP_SYS_ADMIN | 1 << _CAP_PERFMON)
    if restricted and restricted[1] != "0" and not privileged:
        advice = (
            "as root, put `options nvidia NVreg_RestrictProfilingToAdminUsers=0` in"
            " /etc/modprobe.d/nvidia-profiling.conf, and reboot"
        )
        return Check(name, "denied", "only administrators may read them (ERR_NVGPUCTRPERM)", advice)
    if not (ncu := find_ncu()):
        return Check(name, "unsupported", "ncu is not on PATH", "install Nsight Compute")
    if problem := refusal(ncu):
        advice = "use a Nsight Compute from 2023 or later that suits this driver"
        return Check(name, "failed", f"{ncu}: {problem}", advice)
    return Check(name, "ok", ncu + ("" if restricted else "; the permission could not be read"))
