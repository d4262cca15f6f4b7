"""A roofline's names, and how it was measured."""

from counterd.base.words import plural
from counterd.report.wording.gpu import short_name
from counterd.verdict.roofline import Point, Roof, Roofline, Traffic

_TRAFFIC: dict[Traffic, str] = {
    "dram_gb_s": "Bytes are those of the memory controllers, other jobs' included.",
    "fill_gb_s": "Bytes are the lines that the last-level cache fetched, without write-backs.",
    "gpu": (
        "The GPU's single- and double-precision FLOPs, without tensor cores, against DRAM bytes."
    ),
}
_CALIBRATED = "The roofs are double-precision multiply-adds and a triad, from `counterd calibrate`."
_UNCALIBRATED = "This machine's peaks are not known: `counterd calibrate` on it measures the roofs."


def point_name(point: Point) -> str:
    return "the job" if point.kernel is None else short_name(point.kernel)


def roof_name(roof: Roof) -> str:
    return "GPU" if roof.threads is None else plural(roof.threads, "thread")


def method_of(roofline: Roofline) -> str:
    counted = _TRAFFIC[roofline.traffic]
    if roofline.traffic != "gpu":
        return f"{counted} {_CALIBRATED if roofline.roofs else _UNCALIBRATED}"
    if any(roof.gflops and roof.gb_s for roof in roofline.roofs):
        return counted
    return f"{counted} A roof that the profiler did not give is left out."
