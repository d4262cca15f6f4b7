"""A judgement, with its records put into words."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from counterd.report.wording.findings import Finding
from counterd.verdict.judgement import Assessment
from counterd.verdict.parts import Slowdown


class Interference(Slowdown):
    own: list[str]  # what the job did to itself


@dataclass(frozen=True, kw_only=True)
class WordedVerdict(Assessment):
    """The fields of a `Verdict`, for the modules by which it shows itself."""

    evidence: tuple[str, ...]
    findings: tuple[Finding, ...] = ()
    advice: tuple[str, ...] = ()
    not_measured: tuple[str, ...] = ()
    measure_next: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    interference: Interference
    sections: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
