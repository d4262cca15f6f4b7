"""Calibrations on disk. The recorder reads them, so this needs the standard library only."""

import json
import os
from pathlib import Path
from typing import Any

from counterd.base.errors import CounterdError
from counterd.base.paths import data_folder, write_whole

VERSION = 1


def calibration_path(model: str) -> Path:
    """One file for each processor model, since the nodes of a cluster share a home folder."""
    return data_folder() / f"calibration-{model}.json"


def load(model: str) -> dict[str, Any] | None:
    """This user's calibration of that processor model, if there is a sound one."""
    try:
        calibration = json.loads(calibration_path(model).read_bytes())
    except (OSError, ValueError):
        return None
    is_known = isinstance(calibration, dict) and calibration.get("version") == VERSION
    return calibration if is_known else None


def save(calibration: dict[str, Any]) -> Path:
    path = calibration_path(calibration["model"])
    write_whole(path, json.dumps(calibration, indent=1))
    return path


def check_writable() -> None:
    """Before minutes of measuring."""
    data_folder().mkdir(parents=True, exist_ok=True)
    if not os.access(data_folder(), os.W_OK):
        raise CounterdError(f"cannot write to {data_folder()}; set XDG_DATA_HOME to another folder")
