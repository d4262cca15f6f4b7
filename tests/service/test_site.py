"""What a site runs beside the daemon. The guests' test has the same under a real Slurm."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import counterd
from benchmarks.node_rig import until
from counterd import doctor
from counterd.base.daemon.config import Config, load_config
from counterd.base.plain import plain
from counterd.report.briefs import brief_of
from counterd.service import archive, retention
from counterd.service.checks import missed_verdicts, missing_names, service_checks, slurm_checks
from counterd.service.hooks import describe
from counterd.service.install import template
from counterd.store.allocation import from_details
from tests.report.scheduled import GIB, accounting, recorded, rows

SUBJECT = "Slurm Job_id=7 Name=$(touch ran) `touch ran` Ended"
JOB = {"SLURM_JOB_ID": "7", "SLURM_JOB_UID": "1000", "SLURM_JOB_MAIL_TYPE": "Ended"}


def script(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


@pytest.fixture
def summary(tmp_path):
    job = recorded(tmp_path / "jobs", 7, cpus=8, name="secret")
    path = archive.summary_path(job)
    path.write_text(json.dumps(plain(brief_of(counterd.classify(job), "node"))))
    return path


def mail(folder, seconds, python=sys.executable, **env):
    """What the site's own program gets."""
    text = template("mail.sh").replace("seconds=4.8", f"seconds={seconds}")
    logger = script(folder / "logger", '#!/bin/sh\necho "$@" >> logged\n')
    text = text.replace("1 /usr/bin/logger", f"100 {logger}")
    own = script(folder / "own", '#!/bin/sh\nprintf "%s\\n" "$@"; /bin/cat\n')
    for mark, value in {
        "MAIL_PROGRAM": own,
        "PUBLISH_DIR": folder / "jobs",
        "PYTHON": python,
    }.items():
        text = text.replace(f"@{mark}@", str(value))
    command = [script(folder / "mail", text), "-s", SUBJECT, "ann"]
    return subprocess.check_output(command, env=JOB | env, cwd=folder, input="", text=True)


def test_the_mail_gets_the_verdict_and_no_name(tmp_path, summary):
    option, subject, address, body = mail(tmp_path, 100, SLURM_JOB_STATE="COMPLETED").split("\n", 3)
    assert (option, subject, address) == ("-s", SUBJECT, "ann")
    assert "--cpus-per-task=1" in body and "It kept 1.0 of its 8 CPUs busy" in body
    assert "secret" not in body + summary.read_text() and not (tmp_path / "ran").exists()
    assert not (tmp_path / "logged").exists()


@pytest.mark.parametrize("fault", ["damaged", "missing", "hangs", "no python", "began"])
def test_after_any_fault_the_mail_goes_out_unchanged(tmp_path, summary, fault):
    options = {
        "hangs": {
            "python": script(tmp_path / "hang", "#!/bin/sh\necho half; exec /bin/sleep 999\n")
        },
        "no python": {"python": tmp_path / "none"},
        "began": {"SLURM_JOB_MAIL_TYPE": "Began"},
    }.get(fault, {})
    if fault == "damaged":
        summary.write_text("{")
    elif fault == "missing":
        summary.unlink()
    seconds = 1 if fault in ("hangs", "missing") else 100
    assert mail(tmp_path, seconds, **options) == f"-s\n{SUBJECT}\nann\n"
    logged = "".join(path.read_text() for path in tmp_path.glob("logged"))
    assert ("job 7: no verdict in its mail: " in logged) == (fault != "began")
    assert ("status 127" in logged) == (fault == "no python")


def test_a_comment_that_is_missed_is_logged_and_doctor_counts_it(tmp_path, monkeypatch):
    text = template("comment.sh").replace("seconds=60", "seconds=1")
    path = f"{tmp_path}:{os.environ['PATH']}"
    marks = {"PUBLISH_DIR": tmp_path, "PYTHON": sys.executable, "SLURM_PATH": path}
    for mark, value in marks.items():
        text = text.replace(f"@{mark}@", str(value))
    script(tmp_path / "logger", f'#!/bin/sh\necho "$5" > {tmp_path}/logged\n')
    script(tmp_path / "journalctl", f"#!/bin/sh\ncat {tmp_path}/logged\n")
    monkeypatch.setenv("PATH", path)
    assert not list(missed_verdicts())
    subprocess.run(
        [script(tmp_path / "hook", text)], env=JOB | {"SLURM_CLUSTER_NAME": "c"}, check=True
    )
    (found,) = until(lambda: list(missed_verdicts()))
    assert "1 time in the last day; lastly job 7: no verdict in its comment" in found.detail


def test_a_login_node_joins_the_shared_folder_and_sacct(tmp_path, cli, monkeypatch):
    recorded(tmp_path / "jobs", 7, state=None, cpus=None, memory=None)
    (tmp_path / "jobs/1000").rename(tmp_path / f"jobs/{os.geteuid()}")
    saved = accounting(tmp_path / "saved", rows(7, state="TIMEOUT"), rows(8))
    own = f'case "$*" in *jobs=7*) /bin/grep -v ^8 {saved};; *) /bin/cat {saved};; esac'
    script(tmp_path / "sacct", f"#!/bin/sh\n{own}\n")
    (tmp_path / "site.toml").write_text(
        f'publish_dir = "{tmp_path}/jobs"\nstate_dir = "{tmp_path}"'
    )
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def answer(*words):
        return json.loads(cli(*words, "--config", "site.toml", "--json").stdout)["jobs"]

    for command in ("classify", "report"):
        (job,) = answer(command, "--job", "7")
        assert (job["ended"], job["request"]["source"]) == ("timeout", "daemon")
        assert job["request"]["efficiency"]["cpus"] == 1 / 8
    assert "--cpus-per-task=1" in (tmp_path / "job-7.html").read_text()
    assert [job["request"]["source"] for job in answer("jobs")] == ["daemon", "sacct"]
    assert answer("report", "--since", "2001-01-01") == 2
    (tmp_path / "jobs").rename(tmp_path / "unmounted")
    alone = cli("classify", "--job", "7", "--config", "site.toml")
    assert "TIMEOUT" in alone.stdout and f"cannot read {tmp_path}/jobs" in alone.stderr


@pytest.mark.parametrize("has_asked", [True, False])
def test_a_node_that_never_learnt_the_owner_is_no_second_job(tmp_path, has_asked):
    asked = {"nodes": 2, "cpus": 2, "tasks": 2}
    unknown = dict.fromkeys(["cluster", "attempt", "nodes", "cpus", "memory", "tasks", "state"])
    recorded(tmp_path, 9, host="a", info={"user": "bob"}, **asked)
    recorded(tmp_path, 9, host="b", info={"user": "root"}, **asked if has_asked else unknown)
    recorded(tmp_path, 9, host="b", info={"user": "root"}, start=1e9 + 40_000)  # the id, reused
    assert counterd.fleet(tmp_path, sacct=False).jobs == 2
    own = counterd.fleet(tmp_path, sacct=False, user=["bob"])
    assert (own.jobs, own.core_hours) == (1, 2)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become another user")
@pytest.mark.parametrize("closed", ["jobs/1000", "jobs/1000/7/*.db"])
def test_a_report_that_could_read_no_record_says_so(tmp_path, closed):
    recorded(tmp_path / "jobs", 7)
    accounting(tmp_path / "saved", rows(7))
    for path in tmp_path.glob(closed):
        path.chmod(0)

    def report(*words):
        """Without these rights root is refused, as a squashed one is."""
        squashed = "setpriv", "--bounding-set=-dac_override,-dac_read_search"
        command = [*squashed, sys.executable, "-m", "counterd", "report", "--fleet", "jobs", *words]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        return " ".join((done.stderr if done.returncode else done.stdout).split())

    for text in (report("saved"), report("saved", "--user", "nobody")):
        assert "no record was read" in text and "`staff_group`" in text
    assert "`staff_group`" in report()


def test_run_takes_the_request_from_its_environment(cli, perf_events, tmp_path):
    told = {"ID": "9", "NUM_NODES": "1", "CPUS_PER_NODE": "16", "ACCOUNT": "physics"}
    env = {f"SLURM_JOB_{key}": text for key, text in told.items()} | {"SLURM_MEM_PER_CPU": "1024"}
    work = "import time\nwhile time.process_time() < 0.5: pass"
    cli("run", "-q", "-o", "a.db", "--", sys.executable, "-c", work, env=os.environ | env)
    request = counterd.classify(tmp_path / "a.db").request
    told = request.allocation
    assert (told.job, told.account, told.cpus, told.memory) == ("9", "physics", 16, 16 * GIB)


def test_an_epilogs_end_time_is_no_time_limit():
    env = JOB | {"SLURM_JOB_START_TIME": "1000", "SLURM_JOB_END_TIME": "1600"}
    told = [describe(hook, [], env)["details"] for hook in ("slurm-prolog", "slurm-epilog")]
    assert [from_details("slurm", "7", each).time_limit_s for each in told] == [600, None]


def test_retention_drops_published_records_first_and_counts_the_others(tmp_path):
    state = archive.State(tmp_path)
    for job, days, roots in (("waits", 40, 2), ("new", 1, 1), ("also", 2, 2)):
        for root in (state.jobs, state.outbox)[:roots]:
            (root / "5" / job).mkdir(parents=True)
            (path := root / "5" / job / "x.db").write_bytes(bytes(100_000))
            os.utime(path, (0, path.stat().st_mtime - days * 86400))
    assert retention.expire(state, 30, 0.25)[1:] == ([], 0)
    assert sorted(path.name for path in state.jobs.glob("5/*")) == ["also", "waits"]
    assert retention.expire(state, 30, 0.15)[1:] == (["5/waits/x.db"], 1)
    assert retention.expire(state, 30, 0.15)[1:] == ([], 1)


def test_prune_removes_only_the_daemons_old_files(tmp_path, cli, summary):
    (old,), new = summary.parent.glob("*.db"), recorded(tmp_path / "jobs", 8)
    (foreign := new.with_name("notes.txt")).touch()
    for path in (old, summary, foreign):
        os.utime(path, (0, 0))
    (tmp_path / "site.toml").write_text(f'publish_dir = "{tmp_path}/jobs"')
    command = "prune", "--older-than", "30d", "--config", "site.toml"
    assert "Would remove 1 job file" in cli(*command, "--dry-run").stdout and old.exists()
    cli(*command)
    assert not old.parent.exists() and new.exists() and foreign.exists()


def test_doctor_names_each_setting_to_change():
    text = Path(__file__).with_name("slurm-22.05").joinpath("config.txt").read_text()
    slurm = dict(re.findall(r"(?m)^(\S+) += (.*)$", text))
    slurm |= {key: f"/etc/counterd/hooks/slurm-{key.lower()}" for key in ("Prolog", "Epilog")}
    slurm |= {"PrologFlags": "Alloc,Contain"}

    def fixes(**changes):
        return [each.fix for each in slurm_checks(slurm | changes, Config()) if each.fix]

    assert fixes() == []
    assert fixes(PrologFlags="(null)") == ["set PrologFlags=Contain"]
    assert "Operator" in fixes(PrivateData="jobs,usage")[0]
    assert "summary_user" in fixes(MailProg="/etc/counterd/hooks/slurm-mail")[0]


def test_doctor_names_what_the_settings_name_and_the_machine_lacks(tmp_path):
    config = Config(staff_group="no-staff", summary_user="no-one", mail_program=tmp_path / "send")
    details = [each.detail for each in missing_names(config)]
    for name, detail in zip(["no-staff", "no-one", f"{tmp_path}/send"], details, strict=True):
        assert name in detail
    script(tmp_path / "send", "#!/bin/sh\n")
    assert not list(missing_names(config._replace(staff_group="root", summary_user="root")))


def test_doctor_gives_the_services_own_word(rig):
    rig.start('staff_group = "no-staff"')
    config = load_config(rig.config)
    assert any("no group no-staff" in each.detail for each in service_checks(config))
    rig.stop()
    (found,) = service_checks(config)
    assert found.state == "failed" and "systemctl start counterd" in found.fix


def test_doctor_does_not_take_roots_samples_for_everybodys(tmp_path, monkeypatch):
    problem = "kernel.perf_event_paranoid is 3, which forbids counting; see `counterd doctor`"
    monkeypatch.setattr("counterd.service.checks.ask", lambda *_: {"problems": [problem]})
    (found,) = service_checks(Config())
    assert (
        found.state == "denied" and "--cap-sys-admin" in found.fix and "doctor" not in found.detail
    )
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(doctor, "_PARANOID", level := tmp_path / "level")
    for number in (2, 3):
        level.write_text(f"{number}\n")
        check = doctor._for_whom(doctor.Check("timer samples", "ok", "hot functions"))
        assert ("for root" in check.detail) == bool(check.fix) == (number == 3)


@pytest.mark.parametrize("job_is_whole", [True, False])
def test_the_pbs_hook_tells_the_request_and_always_accepts(monkeypatch, job_is_whole):
    """Against a stand-in for PBS's module."""
    limits = SimpleNamespace(ncpus=4, mem="2gb", walltime="01:00:00")
    job = SimpleNamespace(
        id="12[3].server", euser="ann", egroup="lab", Job_Name="sim", queue="main"
    )
    if job_is_whole:
        vars(job).update(Resource_List=limits, run_count=2, Account_Name=None, Exit_status=-29)
        job.exec_host2 = "a:15002/0+a:15002/1+b:15002/0*2"
    accepted, calls = [], []
    event = SimpleNamespace(job=job, type="end", accept=lambda: accepted.append(True))
    pbs = SimpleNamespace(event=lambda: event, EXECJOB_BEGIN="begin", LOG_DEBUG=0, logmsg=print)
    monkeypatch.setitem(sys.modules, "pbs", pbs)
    monkeypatch.setattr(subprocess, "run", lambda command, **_: calls.append(command))
    exec(template("pbs-execjob.py.in"), {})
    assert accepted == [True] and len(calls) == job_is_whole
    for hook, *arguments in calls:
        said = describe(Path(hook).name, arguments, {})
        told = from_details("pbs", said["job"], said["details"])
        assert (told.cpus, told.nodes, told.memory, told.time_limit_s) == (4, 2, 2 * GIB, 3600)
        assert (told.state, told.attempt, told.array, told.task) == ("TIMEOUT", 2, "12", 3)
