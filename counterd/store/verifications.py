"""What `doctor --verify` found, on disk and in a job file. It names no host and no user."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from counterd.base.decoding import decode
from counterd.base.paths import NoHomeError, data_folder
from counterd.store.facts import Amount, Fact

VERSION = 1
SITE_FOLDER = Path("/etc/counterd")  # which the daemon and every user can read

State = Literal["passed", "failed", "not checked"]


class Trial(NamedTuple):
    """One kernel: what a run of it is known to do, and what each event counted in a run."""

    kernel: str
    kind: str
    core_type: str = ""
    problem: str | None = None  # why it could not run
    instructions: Amount = 0
    operations: Amount = 0
    amount: Amount = 0  # FLOPs, or bytes
    seconds: Amount = 0
    counts: Mapping[str, float] = {}
    sibling_busy: bool = False
    machine_busy: bool = False


class Comparison(NamedTuple):
    kernel: str
    state: State
    low: float | None = None
    high: float | None = None
    counted: float | None = None
    reason: str = ""  # why it was not checked


class Outcome(NamedTuple):
    signal: str
    state: State
    comparisons: Sequence[Comparison]


class Stamp(NamedTuple):
    """A result holds only while all of these stay the same."""

    model: str
    kernel: str
    table_digest: str


class Standing(NamedTuple):
    """A signal stays failed until it passes."""

    passed: Sequence[str] = ()
    failed: Sequence[str] = ()

    def then(self, later: "Standing") -> "Standing":
        failed = {*self.failed}.difference(later.passed).union(later.failed)
        return Standing(sorted({*self.passed, *later.passed} - failed), sorted(failed))


class Summary(NamedTuple):
    """The keys of a Verification that a recording reads."""

    version: int
    measured_at: Amount
    stamp: Stamp
    table: str | None
    standing: Standing


class Verification(NamedTuple):
    version: int
    measured_at: Amount  # Unix time
    stamp: Stamp
    table: str | None  # None without a working PMU
    standing: Standing
    processor: str
    virtual: bool
    remarks: Sequence[str]
    codes: Mapping[str, str]  # of the events that the table encodes
    units: Mapping[str, str]
    trials: Sequence[Trial]
    outcomes: Sequence[Outcome]


VERIFIED = Fact[Standing]("verified")


def file_name(model: str) -> str:
    return f"verification-{model}.json"


def summaries(model: str) -> list[Summary]:
    """The site's and this user's, the older first."""
    folders, found = [SITE_FOLDER], []
    with suppress(NoHomeError):
        folders.append(data_folder())
    for folder in folders:
        with suppress(OSError, ValueError):
            found.append(decode(Summary, json.loads((folder / file_name(model)).read_bytes())))
    return sorted((s for s in found if s.version == VERSION), key=lambda s: s.measured_at)
