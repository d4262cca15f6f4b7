"""What the daemon and `setup` say, as terminal text."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from counterd.base.words import duration, plural, size
from counterd.report.text import fields, printable, table

_COLUMNS = ("job", "user", "state", "time", "CPUs", "busy", "label", "confidence")


def status_text(status: Mapping[str, Any]) -> str:
    rows = [
        (
            *(job["id"], job["user"], job["state"], duration(job["elapsed_s"]), job["cpus"]),
            None if job["cpus_used"] is None else f"{job['cpus_used']:.1f}",
            *(job["label"], job["confidence"]),
        )
        for job in status["jobs"]
    ]
    own, others, paused_s = status["daemon"], status["other_jobs"], status["paused_s"]
    cost = (
        f"{own['core_share']:.3%} of a core over {duration(own['uptime_s'])}",
        f"{size(own['resident_bytes'])} resident",
        plural(own["descriptors"], "descriptor"),
        f"worker {duration(own['worker_cpu_seconds'])} of CPU",
    )
    lines = [
        ("Neighbours", f"{plural(others, 'job')} of other users" if others else ""),
        ("Paused", f"the whole node, for {duration(paused_s)} more" if paused_s else ""),
        ("Daemon", " | ".join(cost)),
        ("Problems", status["problems"]),
    ]
    nothing = "None of your jobs is running here." if others else "No job is running here."
    return f"{table(_COLUMNS, rows) if rows else nothing}\n\n{fields(lines)}"


def pause_text(answer: Mapping[str, Any]) -> str:
    what = "the node" if answer["node"] else printable(f"job {', '.join(answer['jobs'])}")
    if answer["seconds"]:
        return f"Paused {what} for {duration(answer['seconds'])}; `counterd resume` ends it sooner."
    held = printable(f" Another pause still holds job {', '.join(answer['held'])}.")
    return f"Resumed {what}.{held if answer['held'] else ''}"


def setup_text(steps: Sequence[str], notes: Sequence[str], *, dry_run: bool) -> str:
    lines = [f"{'would ' if dry_run else ''}{step}" for step in steps] or ["nothing to do"]
    paragraphs = [
        "\n".join(
            line if line[:1] == " " else textwrap.fill(line, 96, break_on_hyphens=False)
            for line in note.splitlines()
        )
        for note in notes
    ]
    return "\n\n".join(["\n".join(lines), *paragraphs])
