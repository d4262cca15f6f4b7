"""The parts of the service that need no daemon."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterd.base.daemon.config import KEYS, Config, load_config
from counterd.base.errors import CounterdError
from counterd.collectors.samples.maps import parse_maps
from counterd.service import archive, hooks, install, layouts, publishing, retention
from counterd.service.code_unit import CodeAccess
from counterd.service.discovery import Discovery

SCOPE = "system.slice/slurmstepd.scope"


@pytest.mark.parametrize(
    ("hierarchy", "folder", "expected"),
    [
        ("", f"{SCOPE}/job_12", ("slurm", "12", None)),
        ("", "hpc.slice/n01_slurmstepd.scope/job_12", ("slurm", "12", None)),
        ("", f"{SCOPE}/sEKNKTV3WPV500", ("slurm", "sEKNKTV3WPV500", None)),
        ("", f"{SCOPE}/system", None),
        ("", "system.slice/cron.service/job_1", None),
        ("", "lsf/main/job.19[3].7.1700", ("lsf", "19[3]", None)),
        ("", "batch.slice/run-u4.scope", (None, "run-u4.scope", None)),
        ("freezer", "slurm/uid_1000/job_12", ("slurm", "12", 1000)),
        ("cpuset", "slurm_n01/uid_1000/job_12", ("slurm", "12", 1000)),
        ("cpuacct", "pbs_jobs.service/jobid/123[4].head", ("pbs", "123[4].head", None)),
        ("cpuacct", "pbs_jobs.service/jobid/123.head.orphan", None),
        ("cpuacct", r"pbspro.slice/pbspro-1\x5b4\x5d.a\x2db.slice", ("pbs", "1[4].a-b", None)),
        ("freezer", "lsf/main/job.19.7.1700", ("lsf", "19", None)),
    ],
)
def test_layouts(tmp_path, monkeypatch, hierarchy, folder, expected):
    monkeypatch.setattr(layouts, "hierarchies", lambda: {hierarchy: tmp_path})
    (tmp_path / folder / "step_0").mkdir(parents=True)
    patterns = layouts.patterns(Config(cgroups=("batch.slice/*.scope",)))
    found = {path: identity for path, (_, identity) in Discovery(patterns).scan().items()}
    assert found == ({str(tmp_path / folder): expected} if expected else {})
    assert any(each.holds(tmp_path / folder / "step_0") for each in patterns) == bool(expected)


def test_the_sample_settings_are_the_defaults_and_name_every_key(tmp_path):
    sample = install.template("counterd.toml")
    (tmp_path / "a.toml").write_text(re.sub(r"(?m)^#(?=\w)", "", sample))
    assert load_config(tmp_path / "a.toml") == Config()
    assert all(
        re.search(rf"# ?{key.rpartition('.')[2]} = ", sample) for key in KEYS.keys() - {"rules"}
    )
    example = sample[sample.index("# [[rules]]") :].replace("# ", "")
    (tmp_path / "a.toml").write_text(example)
    assert load_config(tmp_path / "a.toml").rules[0].least_hours == 500


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("intervall = 1", "did you mean `interval`"),
        ("[retention]\nday = 1", "did you mean `retention.days`"),
        ("[retention]\ninterval = 1", "above the first"),
        ("[retension]", "no key `retension`"),
        ("interval = '10s'", "a number from"),
        ("interval = nan", "a number from"),
        ("interval = true", "a number from"),
        ("state_dir = 'here'", "absolute"),
        ("schedulers = ['sge']", "among slurm"),
        ("interval = = 1", "line 1"),
    ],
)
def test_bad_settings_name_the_cause(tmp_path, text, message):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(CounterdError, match=re.escape(message)):
        load_config(tmp_path / "a.toml")


@given(st.text(max_size=300), st.text(max_size=300))
def test_any_job_id_is_one_plain_file_name(one, other):
    name = archive.file_name(one)
    assert re.fullmatch(r"[\w%~-][\w%.~-]{0,130}", name, re.ASCII)
    assert (name == archive.file_name(other)) == (one == other)


def test_retention_by_age_then_size(tmp_path):
    state = archive.State(tmp_path)
    for job, days in (("old", 40), ("a", 3), ("b", 2), ("c", 1)):
        path = state.jobs / "5" / job / "x.db"
        path.parent.mkdir(parents=True)
        path.write_bytes(bytes(100_000))
        os.utime(path, (0, path.stat().st_mtime - days * 86400))
    retention.expire(state, 30, 10)
    assert sorted(path.name for path in state.jobs.glob("5/*")) == ["a", "b", "c"]
    assert retention.expire(state, 30, 0.25).room == 50_000
    assert sorted(path.name for path in state.jobs.glob("5/*")) == ["b", "c"]


def test_delivery_follows_no_link_in_the_publish_folder(tmp_path):
    state, shared, other = archive.State(tmp_path), tmp_path / "shared", tmp_path / "other"
    for folder in (state.outbox / "5/1", shared, other):
        folder.mkdir(parents=True)
    (state.outbox / "5/1/x.db").touch()
    (shared / "5").symlink_to(other)
    error, _ = publishing.deliver(state, shared, publishing.Audience(), lambda: None)
    assert isinstance(error, NotADirectoryError)
    assert not list(other.iterdir()) and (state.outbox / "5/1/x.db").exists()


def test_only_code_and_only_of_jobs_is_read(rig):
    access = CodeAccess([layouts.Pattern(rig.bases[0], ("*",), None)])
    job = rig.launch("one", "cat")
    mappings = parse_maps(Path(f"/proc/{job.pid}/maps").read_bytes())
    code = next(each for each in mappings if each.is_code and each.is_file)
    stack = next(each for each in mappings if each.path == "[stack]")
    assert (
        access.answer(job.pid, code.start, 64) == Path(code.path).read_bytes()[code.offset :][:64]
    )
    assert access.answer(job.pid, stack.end - 64, 64) == b""
    assert access.answer(job.pid, code.end - 8, 64) == b""
    assert b"[stack]" not in access.answer(job.pid, 0, 0)
    own = next(each for each in parse_maps(Path("/proc/self/maps").read_bytes()) if each.is_code)
    assert access.answer(os.getpid(), own.start, 64) == access.answer(os.getpid(), 0, 0) == b""
    access.close()


@pytest.mark.parametrize(
    ("hook", "arguments", "env", "expected"),
    [
        ("slurm-epilog", "", {"SLURM_JOB_ID": "7", "SLURM_JOB_EXIT_CODE": "768"}, ("7", None, 3)),
        ("slurm-epilog", "", {"SLURM_JOB_ID": "7", "SLURM_JOB_EXIT_CODE": "9"}, ("7", None, -9)),
        ("slurm-prolog", "", {"SLURM_JOB_ID": "7", "SLURM_JOB_UID": "5"}, ("7", "5", None)),
        ("pbs-prologue", "1.head u g", {}, ("1.head", "u", None)),
        ("pbs-epilogue", "1.head u g name 9 l u q null 271", {}, ("1.head", "u", -15)),
        ("lsf-pre-exec", "", {"LSB_JOBID": "19", "LSB_JOBINDEX": "0"}, ("19", None, None)),
        ("lsf-post-exec", "", {"LSB_JOBID": "19", "LSB_JOBINDEX": "3"}, ("19[3]", None, None)),
    ],
)
def test_what_hooks_tell(hook, arguments, env, expected):
    request = hooks.describe(hook, arguments.split(), env)
    assert (request["job"], request["user"], request["exit_code"]) == expected
    assert (request["do"] == "end") == ("epi" in hook or "post" in hook)


@pytest.mark.parametrize("daemon", ["down", "hung"])
def test_hooks_exit_0_silently_whatever_the_daemon_does(tmp_path, cli, daemon):
    path, script = tmp_path / "socket", tmp_path / "hook"
    text = install.template("hook.sh").replace("@PYTHON@", sys.executable)
    script.write_text(text.replace("@SOCKET@", str(path)).replace("@HOOK@", "slurm-epilog"))
    with socket.socket(socket.AF_UNIX) as listener:
        if daemon == "hung":
            listener.bind(str(path))
            listener.listen()
        done = subprocess.run(["/bin/sh", script], env={}, capture_output=True, timeout=60)
        assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
        assert cli("hook", "slurm-epilog", "--state-dir", tmp_path).stdout == ""


def test_a_hook_imports_next_to_nothing():
    program = "import counterd.service.hooks, json, sys; print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.check_output([sys.executable, "-I", "-c", program]))
    assert not {"click", "sqlite3", "ctypes", "tomllib"} & set(loaded)
