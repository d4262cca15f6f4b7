"""For `doctor`: the service's settings, and those of Slurm that it depends on."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from glob import glob
from pathlib import Path
from typing import NamedTuple

from counterd.base.daemon.client import ask
from counterd.base.daemon.config import DEFAULT_CONFIG, Config, load_config, service_uid, socket_of
from counterd.base.errors import CounterdError
from counterd.base.words import plural
from counterd.service.publishing import Audience

_PATIENCE_S = 20
_LEAST_JOB_AGE_S = 60
_HOOKS = "/etc/counterd/hooks"
_UNIT = Path("/etc/systemd/system/counterd.service")
_PARANOID_FIX = (
    "`sysctl kernel.perf_event_paranoid=2` and `systemctl restart counterd`, or keep the level and"
    " run `counterd setup --cap-sys-admin`"
)
_LONGEST_SCRIPT = 1 << 20
_MISS = ": no verdict in its "  # as the controller's hooks log it


class Finding(NamedTuple):
    name: str
    state: str
    detail: str
    fix: str | None = None


def site_checks() -> Iterator[Finding]:
    """Nothing where there is neither the service nor Slurm."""
    config = None
    if DEFAULT_CONFIG.exists():
        try:
            config = load_config()
        except CounterdError as error:
            yield Finding(
                "settings", "failed", str(error), "mend it, then `systemctl reload counterd`"
            )
        else:
            yield from service_checks(config) if _UNIT.exists() else ()
            yield _publish_folder(config)
            yield from missing_names(config)
            yield from missed_verdicts() if config.summary_user else ()
    if shutil.which("scontrol"):
        try:
            text = subprocess.check_output(
                ["scontrol", "show", "config"],
                text=True,
                timeout=_PATIENCE_S,
                stderr=subprocess.STDOUT,
            )
        except subprocess.SubprocessError:
            yield Finding(
                "Slurm", "unknown", "its controller does not answer", "see `scontrol ping`"
            )
        else:
            yield from slurm_checks(dict(re.findall(r"(?m)^(\S+) += (.*)$", text)), config)


def service_checks(config: Config) -> Iterator[Finding]:
    """The daemon's own word, since its rights are not those of whoever runs `doctor`."""
    try:
        problems = ask(socket_of(config), {"do": "status"})["problems"]
    except CounterdError as error:
        detail, _, fix = str(error).partition("; ")
        yield Finding("service", "failed", detail, fix or None)
        return
    for problem in problems:
        detail = re.sub(r"[;.] [sS]ee `counterd doctor`$", "", problem)
        if "perf_event_paranoid" in problem:
            yield Finding("service", "denied", f"it takes no samples: {detail}", _PARANOID_FIX)
        else:
            yield Finding("service", "failed", detail, "see `journalctl -u counterd`")
    if not problems:
        yield Finding("service", "ok", "it runs, and reports no problem")


def missing_names(config: Config) -> Iterator[Finding]:
    """What the settings name, and this machine lacks."""
    for audience in (
        Audience.named(config.staff_group, ""),
        Audience.named("", config.summary_user),
    ):
        if audience.problem:
            detail, _, fix = audience.problem.rpartition("; ")
            yield Finding("readers", "failed", detail, f"add it here, or {fix}")
    program = config.mail_program
    if program != Config().mail_program and not shutil.which(program):
        yield _no_mail_program(program)


def _no_mail_program(program: Path) -> Finding:
    detail = f"there is no program {program}, so no mail goes out from here"
    fix = "on the controller, and where `notify` runs, install it or mend `mail.program`"
    return Finding("mail program", "failed", detail, fix)


def slurm_checks(slurm: Mapping[str, str], config: Config | None) -> Iterator[Finding]:
    """`config` is None where the service is not installed."""

    def check(name: str, holds: bool, good: str, bad: str, fix: str) -> Finding:
        return Finding(name, "ok", good) if holds else Finding(name, "failed", bad, fix)

    has_database = "slurmdbd" in slurm.get("AccountingStorageType", "")
    yield check(
        "Slurm accounting",
        has_database
        and "jobacct_gather/"
        in slurm.get("JobAcctGatherType", "").replace("jobacct_gather/none", ""),
        "sacct knows what jobs used",
        "sacct does not know what jobs used",
        "run slurmdbd, and set JobAcctGatherType=jobacct_gather/cgroup",
    )
    if config is None:
        return
    yield check(
        "Slurm cgroups",
        "cgroup" in slurm.get("ProctrackType", ""),
        "each job has one",
        "jobs have none, so the daemon finds none",
        "set ProctrackType=proctrack/cgroup",
    )
    yield check(
        "Slurm nodes",
        "contain" in slurm.get("PrologFlags", "").lower(),
        "a job has a cgroup on all its nodes, for all its time",
        "a node is watched only while a step runs there, and ssh sessions are not",
        "set PrologFlags=Contain",
    )
    yield check(
        "Slurm cores",
        slurm.get("ConstrainCores") == "yes" and "cgroup" in slurm.get("TaskPlugin", ""),
        "jobs keep to their own",
        "jobs may take each other's, and every job's counters are opened on all",
        "set TaskPlugin=task/cgroup, and ConstrainCores=yes in cgroup.conf",
    )
    for key in ("Prolog", "Epilog"):
        hook = f"{_HOOKS}/slurm-{key.lower()}"
        bad = "it does not seem to run counterd's hook"
        yield check(
            f"Slurm {key}",
            _runs(slurm, key, hook),
            "it runs counterd's hook",
            bad,
            f"set {key}={hook}, or call that from the site's own",
        )
    if config.ask_slurm:
        age = re.match(r"\d+", slurm.get("MinJobAge", ""))
        yield check(
            "Slurm states",
            "jobs" not in slurm.get("PrivateData", "")
            and not (age and 0 < int(age[0]) < _LEAST_JOB_AGE_S),
            "squeue tells the daemon what a job asked for and how it ended",
            "PrivateData or MinJobAge hides jobs from the daemon, so only sacct tells",
            f"set MinJobAge to {_LEAST_JOB_AGE_S} or more; under PrivateData=jobs, make the user"
            " counterd an Operator",
        )
    for key, hook, what in (
        ("MailProg", "slurm-mail", "mail"),
        ("EpilogSlurmctld", "slurm-comment", "comments"),
    ):
        if _runs(slurm, key, f"{_HOOKS}/{hook}"):
            user = slurm.get("SlurmUser", "slurm").partition("(")[0]
            yield check(
                f"Slurm {what}",
                bool(config.publish_dir) and config.summary_user == user,
                "they carry the verdict, if it comes in time",
                "the controller can read no verdict",
                f'set `publish_dir` and summary_user = "{user}" on every node, and run setup again',
            )
    usual = Config().mail_program  # which matters only to a site that has turned the mail on
    has_mail = config.mail_program == usual and _runs(slurm, "MailProg", f"{_HOOKS}/slurm-mail")
    if has_mail and not shutil.which(usual):
        yield _no_mail_program(usual)


def missed_verdicts() -> Iterator[Finding]:
    """On the controller, for those who may read its journal."""
    command = ["journalctl", "--quiet", "--identifier=counterd", "--since=-1d", "--output=cat"]
    with suppress(OSError, subprocess.SubprocessError):
        said = subprocess.check_output(
            command, errors="replace", timeout=_PATIENCE_S, stderr=subprocess.DEVNULL
        )
        if misses := [line for line in said.splitlines() if _MISS in line]:
            yield Finding(
                "missed verdicts",
                "failed",
                f"{plural(len(misses), 'time')} in the last day; lastly {misses[-1]}",
                "`journalctl -t counterd` names the jobs. Unless they never started, see"
                " `counterd status` and the load on their nodes",
            )


def _runs(slurm: Mapping[str, str], key: str, hook: str) -> bool:
    """By name, through a link, or from a script. From Slurm 24.05 on there may be several."""
    patterns = [text for name, text in slurm.items() if name.partition("[")[0] == key]
    for script in (Path(path) for pattern in patterns for path in glob(pattern) or [pattern]):  # noqa: PTH207
        if os.path.realpath(script) == hook:
            return True
        with suppress(OSError), script.open("rb") as file:
            if hook.encode() in file.read(_LONGEST_SCRIPT):
                return True
    return False


def _publish_folder(config: Config) -> Finding:
    name, folder = "shared folder", config.publish_dir
    if folder is None:
        return Finding(
            name, "unknown", "there is none, so login nodes see only sacct", "set `publish_dir`"
        )
    try:
        owner = folder.stat().st_uid
    except OSError as error:
        return Finding(name, "failed", f"{folder}: {error.strerror}", "mount it, or make it")
    if (own := service_uid()) not in (None, owner):
        detail = f"{folder} belongs to uid {owner}, and counterd has {own} here"
        return Finding(name, "failed", detail, "give it to counterd, with one uid on all nodes")
    return Finding(name, "ok", str(folder))
