"""The quietest earlier runs of each command, to compare a new run with.

They are copied into the new job's file, so that its verdict is the same wherever it is read. The
history holds hashes of each command and of its surroundings, and a few totals.
"""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from counterd.base.paths import data_folder
from counterd.store.facts import MACHINE
from counterd.store.history import EARLIER_RUNS, HistoryEntry, read_history, write_history
from counterd.store.reader import Job
from counterd.store.service import RANK
from counterd.store.writer import JobWriter
from counterd.verdict.counters import Counters
from counterd.verdict.node_activity import NodeActivity
from counterd.verdict.surroundings import have_changed, surroundings

_SHORTEST_S = 0.3
_MOST_RUNS, _OLDEST_S = 8, 90 * 86400
_CROWD_STEP = 0.25  # of a CPU; among runs that were about as quiet, the recent ones are kept
_MOST_INPUT_NAMES, _KEY_DIGITS = 200, 24
# Commands share 4,096 files, so that the history stays small with nobody to prune it.
_NAME_DIGITS, _MOST_IN_FILE = 3, 32


def update_history(writer: JobWriter, argv: Sequence[str], folder: Path | None = None) -> None:
    """Give a job that has ended its earlier runs, and add it to them."""
    job = writer.job()
    is_wanted = os.environ.get("COUNTERD_HISTORY", "").lower() not in ("0", "no", "off")
    has_failed = job.info.exit_code or job.info.ended == "out-of-memory"
    if not is_wanted or has_failed or (job.info.elapsed_s or 0) < _SHORTEST_S:
        return
    node = NodeActivity(job, Counters(job))
    if not node.spans:
        return
    run, now = node.run(), time.time()
    with suppress(OSError):  # Without a home there is no history, and the verdict says so.
        key = _key(job, argv, max(span.cpus for span in node.spans))
        path = (folder or data_folder() / "history") / f"{key[:_NAME_DIGITS]}.json"
        entries = [entry for entry in read_history(path) if now - entry.at < _OLDEST_S]
        own = [entry for entry in entries if entry.key == key]
        around = surroundings(_words(argv[1:]), job.info.started_at or now, path.parent)
        alike = [entry for entry in own if not have_changed(entry.surroundings, around)]
        writer.set_fact(EARLIER_RUNS, [entry.run for entry in alike])
        others = [entry for entry in own if entry not in alike]
        own = sorted([*alike, HistoryEntry(key, now, run, around)], key=_quiet_then_recent) + others
        kept = [entry for entry in entries if entry.key != key] + own[:_MOST_RUNS]
        write_history(path, kept[-_MOST_IN_FILE:])


def _quiet_then_recent(entry: HistoryEntry) -> tuple[int, float]:
    disk_steps = 1 if entry.run.disk_crowded else 0
    return int(entry.run.work.crowd / _CROWD_STEP) + disk_steps, -entry.at


def _key(job: Job, argv: Sequence[str], cpus: int) -> str:
    info, machine = job.info, job.fact(MACHINE)
    model = machine.model if machine else None
    place = [info.user, os.fspath(Path.cwd()), model, cpus, job.fact(RANK)]
    stamps = list(_input_stamps(argv, info.started_at or time.time()))
    return hashlib.sha256(json.dumps([list(argv), place, stamps]).encode()).hexdigest()[
        :_KEY_DIGITS
    ]


def _words(arguments: Sequence[str]) -> list[str]:
    words = [word.rpartition("=")[2] for argument in arguments for word in argument.split()]
    return words[:_MOST_INPUT_NAMES]


def _input_stamps(argv: Sequence[str], started_at: float) -> Iterator[tuple[int, float]]:
    """A new build or an edited input is other work. Files that the job wrote are no input."""
    for name in [*map(shutil.which, argv[:1]), *_words(argv[1:])]:
        with suppress(OSError, ValueError):
            if name and Path(name).is_file() and (file := Path(name).stat()).st_mtime < started_at:
                yield file.st_size, file.st_mtime
