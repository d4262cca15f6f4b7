"""Whatever happens to measuring, the job goes on and what was stored can be read."""

import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import counterd
from counterd.recording.loop import Recording, Source
from counterd.store.rows import JobInfo, Usage
from counterd.store.writer import Store


def recorded_seconds(path):
    try:
        return counterd.classify(path).elapsed_s or 0
    except counterd.CounterdError:
        return 0


def test_after_kill_9_the_job_lives_and_the_record_reads(start, eventually, tmp_path):
    process = start("import os, sys; print(os.getpid()); print(input())", stdin=subprocess.PIPE)
    eventually(lambda: recorded_seconds(tmp_path / "job.db") > 1)
    process.kill()
    process.wait()
    assert process.communicate("still here\n")[0] == "still here\n"
    verdict = counterd.classify(tmp_path / "job.db")
    assert verdict.elapsed_s > 1
    assert (verdict.finished, verdict.exit_code) == (False, None)
    assert any("cut short" in line for line in verdict.not_measured)


@pytest.mark.parametrize("limit", [0, 4096, 60_000])
def test_a_file_size_limit_warns_once(cli, limit):
    done = cli(
        *(
            "run",
            "-q",
            "-o",
            "job.db",
            "--interval",
            0.002,
            "sh",
            "-c",
            "sleep 1.7; echo done; exit 3",
        ),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        status=3,
    )
    assert done.stdout == "done\n"
    assert len(done.stderr.splitlines()) == 1
    assert "cannot write" in done.stderr


@pytest.mark.parametrize("mount", ["size=16k", "nr_inodes=1"])
def test_a_full_disk_warns_once(tmp_path, run_prefix, mount):
    script = f'mount -t tmpfs -o {mount} none "$PWD" && cd "$PWD" && exec "$@"'
    wrapper = ["unshare", "-Urm", "sh", "-c", script, "sh"]
    if not shutil.which("unshare") or subprocess.run([*wrapper, "true"], cwd=tmp_path).returncode:
        pytest.skip("cannot mount a small file system")
    command = [*wrapper, *run_prefix, "sh", "-c", "sleep 0.3; exit 3"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 3
    assert len(done.stderr.splitlines()) == 1


@pytest.mark.parametrize("limit", [8, 12, 20])
def test_few_descriptors_do_not_stop_the_job(cli, limit):
    done = cli(
        *("run", "sh", "-c", "sleep 0.2; ulimit -n; exit 3"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit)),
        status=3,
    )
    assert done.stdout == f"{limit}\n"


def test_a_verdict_that_cannot_be_printed_leaves_the_status(tmp_path):
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "counterd", "run", "sh", "-c", "exit 3"]
        assert subprocess.run(command, cwd=tmp_path, stderr=full).returncode == 3
    assert counterd.classify(tmp_path / "job.db").finished


def test_a_failing_source_is_told_once_and_the_others_go_on():
    class Steady(Source):
        name = "steady"

        def read(self, tick, writer):
            writer.append("usage", [Usage(tick.number, 1, 1)])

    class Broken(Source):
        name = "broken"

        def read(self, tick, writer):
            raise OSError("gone")

        close = read

    warnings, writer = [], Store(Path("memory")).add_job(JobInfo("job", "run"))
    recording = Recording(writer, warnings.append)
    recording.add("broken", Broken)
    recording.add("steady", Steady)
    for second in (1, 2):
        recording.tick(recording.origin + second)
    assert recording.finish(recording.origin + 3)
    assert len(warnings) == 1
    assert len(writer.job().rows("usage", Usage)) == 3
    assert [note[:2] for note in writer.job().notes] == [("broken", "failed")]


def test_a_file_is_replaced_only_when_asked(cli, tmp_path):
    (tmp_path / "job.db").write_text("precious")
    assert "--force" in cli("run", "-o", "job.db", "touch", "ran", status=1).stderr
    assert "job-2.db" in cli("run", "--quiet", "true").stderr
    assert (tmp_path / "job.db").read_text() == "precious"
    assert not (tmp_path / "ran").exists()
    assert "not a job file" in cli("run", "-o", "job.db", "--force", "true", status=1).stderr
    (tmp_path / "job.db").unlink()
    cli("run", "-o", "job.db", "false", status=1)
    cli("run", "-o", "job.db", "--force", "true")
    assert counterd.classify(tmp_path / "job.db").name == "true"
    assert sorted(os.listdir(tmp_path)) == ["job-2.db", "job.db"]  # noqa: PTH208
    assert (tmp_path / "job.db").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "options",
    [
        ["-o", "no/such/job.db"],
        ["-o", "/dev/null", "--force"],
        ["--interval", "0"],
        ["--interval", "nan"],
        ["--events", "cylces"],
        ["--pid", "1"],
    ],
)
def test_a_usage_error_comes_before_the_launch(cli, tmp_path, options):
    assert cli("run", *options, "touch", "ran", status=None).returncode in (1, 2)
    assert not list(tmp_path.iterdir())


def test_python_is_told_of_its_own_arguments(tmp_path):
    (tmp_path / "job.db").touch()
    with pytest.raises(counterd.CounterdError, match="add force=True"):
        counterd.record("true", tmp_path / "job.db")


def test_the_file_holds_no_environment(cli, tmp_path):
    cli("run", "sh", "-c", "sleep 0.2", env={**os.environ, "TOKEN": "hunter2-secret"})
    assert b"hunter2" not in (tmp_path / "job.db").read_bytes()
