"""What Slurm's controller runs, as its own user: the text of a job's mail, and its comment.

The installed scripts run `python -I -m counterd.service.controller TASK FOLDER SECONDS [SUBJECT]`.
It reads only the daemons' summaries, and no job's name is in those.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from counterd.base.decoding import decode
from counterd.base.words import plural
from counterd.report.briefs import Brief, by_attempt, whole_job
from counterd.report.one_line import one_line
from counterd.report.terminal import ending, headline
from counterd.report.text import fields
from counterd.report.verdict import Verdict
from counterd.report.wording.findings import finding_in_words
from counterd.report.wording.request import next_lines, use_lines
from counterd.service import archive
from counterd.store.allocation import FINAL_STATES
from counterd.verdict.requests import Request, as_array, outcome_of, weighed
from counterd.verdict.reservations import unused_in

_PAUSE_S, _PAUSE_SHARE = 0.2, 0.1
_SPARE_SHARE = 0.12  # of the time, for starting and for writing the answer
_RECENT_S = 600  # an older summary is that of another job with this id
_OF_WHOLE_ARRAY = "Slurm Array Summary"
_TOO_LATE = 3  # an exit status, which the scripts log


class Summaries:
    """Those of the job that the environment names."""

    def __init__(self, folder: Path, env: Mapping[str, str]) -> None:
        self._folder, self._env = folder, env
        self._uid, self.job = int(env["SLURM_JOB_UID"]), str(int(env["SLURM_JOB_ID"]))
        self._read: dict[tuple[Path, float], Brief] = {}

    def of_job(self) -> Verdict | None:
        """Once every node has told."""
        attempt = int(self._env.get("SLURM_JOB_RESTART_COUNT", 0)) + 1
        for verdict, is_whole in reversed(self._runs(self.job, time.time() - _RECENT_S)):
            told = verdict.request and verdict.request.allocation
            if told and told.job == self.job and told.attempt in (None, attempt):
                return verdict if is_whole else None
        return None

    def of_array(self) -> list[Verdict]:
        """The last attempt of each task."""
        runs = self._runs(str(int(self._env["SLURM_ARRAY_JOB_ID"])), 0)
        tasks = {
            v.request.allocation.spoken_id: v for v, is_whole in runs if v.request and is_whole
        }
        return [task for task in tasks.values() if task.request and task.request.allocation.array]

    def _runs(self, job: str, since: float) -> list[tuple[Verdict, bool]]:
        briefs, cluster = [], self._env.get("SLURM_CLUSTER_NAME")
        with suppress(PermissionError):  # a new folder gets its access list a moment later
            for path in archive.find_files(self._folder, job, self._uid, ".*.json"):
                if (key := (path, path.stat().st_mtime))[1] >= since:
                    if key not in self._read:
                        self._read[key] = decode(Brief, json.loads(path.read_bytes()))
                    request = self._read[key].verdict.request
                    if request and (not cluster or request.allocation.cluster in (None, cluster)):
                        briefs.append(self._read[key])
        runs = [(whole_job(nodes), len(nodes)) for nodes in by_attempt(briefs)]
        return [
            (v, found >= ((v.request and v.request.allocation.nodes) or 1)) for v, found in runs
        ]


def mail_text(folder: Path, env: Mapping[str, str], subject: str, deadline: float) -> str:
    """Of a job that has ended. Empty if its summaries do not come in time."""
    summaries = Summaries(folder, env)
    if subject.startswith(_OF_WHOLE_ARRAY):
        count = int(env.get("SLURM_ARRAY_TASK_COUNT", 1))
        _wait(lambda: sum(map(_has_state, summaries.of_array())) >= count, deadline)
        return _array_text(summaries.of_array(), count)
    _wait(lambda: bool(summaries.of_job()), deadline)
    verdict = summaries.of_job()
    return _job_text(_in_state(verdict, env.get("SLURM_JOB_STATE"))) if verdict else ""


def write_comment(folder: Path, env: Mapping[str, str], deadline: float) -> bool:
    """Put the verdict's line in the job's AdminComment, if that is empty. False if time ran out."""
    summaries, cluster = Summaries(folder, env), env["SLURM_CLUSTER_NAME"]
    if not _wait(lambda: bool(summaries.of_job()), deadline):
        return False
    verdict = summaries.of_job()
    assert verdict and verdict.request
    # The id of an array's last task is the array's too, and would name every task.
    name = verdict.request.allocation.spoken_id
    if "SLURM_ARRAY_TASK_ID" in env:
        name = f"{int(env['SLURM_ARRAY_JOB_ID'])}_{int(env['SLURM_ARRAY_TASK_ID'])}"
    query = [
        "sacct",
        "-XnP",
        f"--clusters={cluster}",
        f"--jobs={name}",
        "--format=State,AdminComment",
    ]
    while time.monotonic() < deadline:
        state, _, comment = _run(query).partition("|")
        state = state.partition(" ")[0]
        if state in FINAL_STATES:
            if state != "REQUEUED" and not comment.strip():
                line = one_line(_in_state(verdict, state), name)
                where = ["where", f"jobid={name}", f"cluster={cluster}"]
                _run(
                    [
                        "sacctmgr",
                        "--immediate",
                        "modify",
                        "job",
                        *where,
                        "set",
                        f"AdminComment={line}",
                    ]
                )
            return True
        time.sleep(5 * _PAUSE_S)  # the controller has yet to tell the database
    return False


def _wait(condition: Callable[[], bool], deadline: float) -> bool:
    """Ever more patiently, since a controller may run many of us."""
    began = time.monotonic()
    while not (holds := condition()) and (now := time.monotonic()) + _PAUSE_S < deadline:
        time.sleep(min(max(_PAUSE_S, _PAUSE_SHARE * (now - began)), deadline - now))
    return holds


def _run(command: list[str]) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def _has_state(task: Verdict) -> bool:
    return bool(task.request and task.request.allocation.state)


def _in_state(verdict: Verdict, state: str | None) -> Verdict:
    """The controller knows how a job ended before the nodes do."""
    if verdict.request is None or state not in FINAL_STATES:
        return verdict
    allocation = verdict.request.allocation._replace(state=state)
    ended, code = allocation.ending or verdict.ended, allocation.true_exit_code(verdict.exit_code)
    outcome = outcome_of(state, ended, code, finished=True)
    request = weighed(verdict.request._replace(allocation=allocation, outcome=outcome))
    return replace(verdict, ended=ended, exit_code=code, request=request)


def _fixes(request: Request) -> list[str]:
    return [finding_in_words(found).in_full for found in unused_in(request)]


def _job_text(verdict: Verdict) -> str:
    assert verdict.request
    lines = [
        ("Ended", ending(verdict) or ""),
        ("Verdict", headline(verdict)),
        ("Asked for", list(use_lines(verdict.request))),
        ("Next time", list(next_lines(verdict.request))),
        ("Fix", _fixes(verdict.request)),
        ("More", f"counterd classify --job {verdict.request.allocation.spoken_id}"),
    ]
    return f"{fields(lines)}\n\n{one_line(verdict)}"


def _array_text(tasks: list[Verdict], count: int) -> str:
    if not tasks:
        return ""
    tasks = sorted(tasks, key=lambda task: -(task.elapsed_s or 0))
    longest = as_array([task.request for task in tasks if task.request])[0]
    lines = [
        ("Array", f"{len(tasks):,} of its {plural(count, 'task')} were recorded. The longest:"),
        ("Verdict", headline(tasks[0])),
        ("Asked for", list(use_lines(longest))),
        ("Next time", list(next_lines(longest))),
        ("Fix", _fixes(longest)),
        ("More", f"counterd classify --job {longest.allocation.array}"),
    ]
    return fields(lines)


def _age_s() -> float:
    """Of this process. Its imports count towards the time that it is allowed."""
    started = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19])
    return time.clock_gettime(time.CLOCK_BOOTTIME) - started / os.sysconf("SC_CLK_TCK")


if __name__ == "__main__":
    task, place, seconds, *subjects = sys.argv[1:]
    until = time.monotonic() - _age_s() + (1 - _SPARE_SHARE) * float(seconds)
    if task == "mail":
        is_done = sys.stdout.write(mail_text(Path(place), os.environ, "".join(subjects), until)) > 0
    else:
        is_done = write_comment(Path(place), os.environ, until)
    sys.exit(0 if is_done else _TOO_LATE)
