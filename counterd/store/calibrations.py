"""Calibrations on disk. The recorder reads them, so this needs the standard library only."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NotRequired, TypedDict

from counterd.base.atomic import write_whole
from counterd.base.decoding import Range
from counterd.base.errors import CounterdError
from counterd.base.paths import data_folder
from counterd.store.facts import Amount, Count, Fact, Positive

VERSION = 1

Trait = Annotated[float, Range(-1e30, 1e30)]  # its square must stay finite


class MeasuredCache(TypedDict):
    level: Count
    size: Count  # the bytes that a program can use
    advertised: Count
    latency_ns: Amount


class Peaks(TypedDict):
    one_thread: Amount
    all_threads: Amount


class PackedReference(TypedDict):
    name: str
    title: str
    variant: str
    values: Sequence[Trait | None]  # one for each of the calibration's `traits`
    spreads: NotRequired[Sequence[Trait | None]]


class Calibration(TypedDict):
    """A dict, because `counterd.calibrate` returns it as one."""

    version: int
    processor: str
    model: str
    measured_at: Amount  # Unix time
    threads: Positive
    caches: Sequence[MeasuredCache]
    memory_latency_ns: Amount
    bandwidth_gbs: Peaks
    peak_gflops: Peaks
    remarks: Sequence[str]
    traits: Sequence[str]
    references: Sequence[PackedReference]
    cost_model: NotRequired[object]  # a `CostModel`, if this version of counterd can use it


CALIBRATION = Fact[Calibration]("calibration")


def calibration_path(model: str) -> Path:
    """One file for each processor model, since the nodes of a cluster share a home folder."""
    return data_folder() / f"calibration-{model}.json"


def load(model: str) -> Calibration | None:
    """This user's calibration of that processor model, if there is a sound one."""
    try:
        calibration = CALIBRATION.decode(json.loads(calibration_path(model).read_bytes()))
    except (OSError, ValueError):
        return None
    return calibration if calibration["version"] == VERSION else None


def save(calibration: Calibration) -> Path:
    path = calibration_path(calibration["model"])
    write_whole(path, json.dumps(calibration, indent=1))
    return path


def check_writable() -> None:
    """To be called before minutes are spent on measuring."""
    data_folder().mkdir(parents=True, exist_ok=True)
    if not os.access(data_folder(), os.W_OK):
        raise CounterdError(f"cannot write to {data_folder()}; set XDG_DATA_HOME to another folder")
