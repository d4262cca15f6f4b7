"""Earlier runs of a command: those that a job carries, and the user's history of them."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from counterd.base.atomic import write_whole
from counterd.base.decoding import decode
from counterd.base.plain import plain
from counterd.classifiers.core.same_work import Run
from counterd.store.facts import Fact

EARLIER_RUNS = Fact[Sequence[Run]]("earlier_runs")


class HistoryEntry(NamedTuple):
    key: str  # a hash of the command, its inputs and the machine
    at: float  # Unix time
    run: Run
    surroundings: str = ""  # hashes of what else it may have read


def read_history(path: Path) -> list[HistoryEntry]:
    """A history only sharpens verdicts, so one that is absent or damaged starts again."""
    try:
        return decode(list[HistoryEntry], json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError):
        return []


def write_history(path: Path, entries: Sequence[HistoryEntry]) -> None:
    write_whole(path, json.dumps(plain(entries)))
