"""Measure a job and learn what limits it. docs/python.md describes these names.

Each is imported on first use, so that the recorder and the hooks load none of the analysis.
"""

import importlib

TYPE_CHECKING = False  # importing `typing` would double the start-up of a hook
if TYPE_CHECKING:
    from typing import Any

_MODULES = {
    "MixtureGroups": "counterd.classifiers.clusters.mixture",
    "CorrelationFilter": "counterd.classifiers.clusters.redundancy",
    "import_files": "counterd.inputs.merging",
    "cluster": "counterd.studies.cluster.study",
    "Comparison": "counterd.studies.compare.study",
    "compare": "counterd.studies.compare.study",
    "export": "counterd.studies.export.study",
    "Verdict": "counterd.report.verdict",
    "classify": "counterd.api",
    "classify_all": "counterd.api",
    "record": "counterd.jobs",
    "load": "counterd.api",
    "write_report": "counterd.report.write",
    "write_fleet_report": "counterd.studies.fleet.view",
    "fleet": "counterd.studies.fleet.summary",
    "Fleet": "counterd.studies.fleet.summary",
    "Executor": "counterd.studies.runner.executor",
    "run_dwarfs": "counterd.studies.dwarfs.study",
    "dwarf_devices": "counterd.studies.dwarfs.discovery",
    "calibrate": "counterd.studies.calibration.calibrate",
    "add_reference": "counterd.studies.calibration.references",
    "remove_reference": "counterd.store.references",
    "run_npb": "counterd.studies.calibration.suite",
    "CounterdError": "counterd.base.errors",
    "Exploration": "counterd.studies.explore.exploration",
    "explore_space": "counterd.studies.explore.exploration",
    "compare_samplers": "counterd.studies.explore.contest",
    "Replay": "counterd.studies.explore.replay",
    "Command": "counterd.studies.explore.sources",
    "Space": "counterd.studies.explore.space",
    "Study": "counterd.studies.explore.study",
    "study_groups": "counterd.studies.groups.study",
    "measure_interference": "counterd.studies.interference.measurement",
    "plan_interference": "counterd.studies.interference.planning",
    "predict_interference": "counterd.studies.interference.prediction",
    "read_measurements": "counterd.studies.measurements",
    "Tuning": "counterd.studies.tune.study",
    "tune": "counterd.studies.tune.study",
    "WorstCase": "counterd.studies.pwcet.study",
    "worst_case": "counterd.studies.pwcet.study",
    "Scaling": "counterd.studies.scaling.study",
    "model": "counterd.studies.scaling.study",
    "read_table": "counterd.inputs.tables.files",
}
__all__ = sorted([*_MODULES, "recording"])


def __getattr__(name: str) -> "Any":
    if name == "recording":  # a package that can be called
        return importlib.import_module("counterd.recording")
    if name not in _MODULES:
        raise AttributeError(f"module 'counterd' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
