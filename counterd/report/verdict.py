"""The public verdict: a judgement, with its records put into words."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields

from counterd.base.plain import plain
from counterd.verdict.judgement import Assessment
from counterd.verdict.parts import Slowdown


class Interference(Slowdown):
    own: list[str]  # what the job did to itself


@dataclass(frozen=True, kw_only=True)
class Verdict(Assessment):
    """What counterd says of a job. docs/commands.md describes each field. None means not known."""

    evidence: tuple[str, ...]
    advice: tuple[str, ...] = ()
    not_measured: tuple[str, ...] = ()
    measure_next: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    interference: Interference
    sections: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def to_dict(self) -> dict[str, object]:
        """As `counterd classify --json` prints it."""
        return {each.name: plain(getattr(self, each.name)) for each in fields(self)}
