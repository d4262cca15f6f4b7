"""The quietest earlier runs of each command, to compare a new run with.

They are copied into the new job's file, so that its verdict is the same wherever it is read. The
history holds a hash of each command and a few totals.
"""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from counterd.base.paths import data_folder, write_whole
from counterd.base.plain import plain
from counterd.classifiers.core.same_work import Run, Work
from counterd.store.reader import Job
from counterd.store.writer import JobWriter
from counterd.verdict.node_activity import Surroundings

_FACT = "earlier_runs"
_SHORTEST_S = 0.3
_MOST_RUNS, _MOST_DAYS = 8, 90
# Commands share 4,096 files, so that the history stays small with nobody to prune it.
_NAME_DIGITS, _MOST_IN_FILE = 3, 32


def update_history(writer: JobWriter, argv: Sequence[str], folder: Path | None = None) -> None:
    """Give a job that has ended its earlier runs, and add it to them."""
    job = writer.job()
    is_wanted = os.environ.get("COUNTERD_HISTORY", "").lower() not in ("0", "no", "off")
    if not is_wanted or job.info.exit_code or (job.info.elapsed_s or 0) < _SHORTEST_S:
        return
    around = Surroundings(job)
    if not around.coarse:
        return
    run, now, entries = around.run(), time.time(), []
    with suppress(OSError):  # Without a home there is no history, and the verdict says so.
        key = _key(job, argv, max(span.cpus for span in around.coarse))
        path = (folder or data_folder() / "history") / f"{key[:_NAME_DIGITS]}.json"
        with suppress(FileNotFoundError, ValueError):
            entries = json.loads(path.read_text(encoding="utf-8"))
        entries = [entry for entry in entries if now - entry["at"] < _MOST_DAYS * 86400]
        own = [entry for entry in entries if entry["key"] == key]
        writer.set_fact(_FACT, [entry["run"] for entry in own])
        own = sorted([*own, {"key": key, "at": now, "run": plain(run)}], key=_quiet_then_recent)
        kept = [entry for entry in entries if entry["key"] != key] + own[:_MOST_RUNS]
        write_whole(path, json.dumps(kept[-_MOST_IN_FILE:]))


def earlier_runs(job: Job) -> list[Run]:
    return [Run(**{**run, "work": Work(**run["work"])}) for run in job.facts.get(_FACT, ())]


def _quiet_then_recent(entry: dict[str, Any]) -> tuple[int, float]:
    run = entry["run"]
    return int(4 * run["work"]["crowd"]) + run["disk_crowded"], -entry["at"]


def _key(job: Job, argv: Sequence[str], cpus: int) -> str:
    info, machine = job.info, job.facts.get("machine", {})
    place = [info.user, os.fspath(Path.cwd()), machine.get("model"), cpus, job.facts.get("rank")]
    stamps = list(_input_stamps(argv, info.started_at or time.time()))
    return hashlib.sha256(json.dumps([list(argv), place, stamps]).encode()).hexdigest()[:24]


def _input_stamps(argv: Sequence[str], started_at: float) -> Iterator[tuple[int, float]]:
    """A new build or an edited input is other work. Files that the job wrote are no input."""
    words = [word.rpartition("=")[2] for argument in argv[1:] for word in argument.split()]
    for name in [*map(shutil.which, argv[:1]), *words[:200]]:
        with suppress(OSError, ValueError):
            if name and Path(name).is_file() and (file := Path(name).stat()).st_mtime < started_at:
                yield file.st_size, file.st_mtime
