"""The wheel under real systemd and Slurm. One boot does it all; see guest_scenario.py."""

import compileall
import json
import re
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest

import counterd
from benchmarks.programs import build
from counterd.inputs.jobs import open_jobs
from counterd.report.judging import judge_together
from counterd.store.reader import read_jobs
from tests.guests import qemu, x86

# The service needs no more of the dependencies than these, which this test thereby shows.
NEEDED = ("apscheduler", "click", "iced-x86", "psutil", "tzlocal")
CAP_PERFMON = 38
SCRIPT = """
python3 -m venv --without-pip /opt/counterd
sed -i '1s,.*,#!/opt/counterd/bin/python,' /opt/counterd/bin/_counterd
journalctl --follow --lines=all -o short-monotonic > journal &
python3 guest_scenario.py
"""


def install_wheel(prefix, scratch):
    site = prefix / "lib/python3.11/site-packages"
    uv = ["uv", "--quiet"]
    subprocess.run([*uv, "build", "--wheel", "-o", scratch, qemu.CHECKOUT], check=True)
    options = ["--no-deps", "--link-mode=copy", "--python", sys.executable, "--prefix", prefix]
    subprocess.run([*uv, "pip", "install", *options, *scratch.glob("*.whl")], check=True)
    for file in (file for name in NEEDED for file in distribution(name).files):
        (site / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file.locate(), site / file)
    compileall.compile_dir(site, quiet=2, force=True)
    subprocess.run(["chmod", "-R", "go-w,a+rX", prefix.parent], check=True)


def test_a_site_runs_counterd_under_slurm(x86_guest, tmp_path):
    if sys.version_info[:2] != (3, 11) or not (shutil.which("uv") and shutil.which("cc")):
        pytest.skip("needs uv, a C compiler, and the guest's Python, 3.11")
    opt, share = tmp_path / "opt", tmp_path / "share"
    share.mkdir()
    install_wheel(opt / "counterd", tmp_path / "wheel")
    build("kernels", opt / "kernels", "-O2", "-static")
    build("long_chase", opt / "long_chase", "-O2", "-static")
    build("network_files", opt / "network_files", "-O2", "-static")
    shutil.copy(Path(__file__).with_name("guest_scenario.py"), share)
    outcome = x86_guest(share, SCRIPT, opt=opt, timeout=1200)
    assert outcome.status == 0, outcome.output[-6000:] + (share / "journal").read_text()[-6000:]
    seen = json.loads((share / "seen.json").read_text())
    jobs = [*open_jobs([share / "jobs" / str(x86.USERS["first"])])]
    by_id = {job.facts["service"]["job"]: job for job in jobs}
    assert len(by_id) == len(jobs)
    check_setup(seen)
    check_jobs(seen, by_id)
    check_faults(seen, by_id[seen["faulty"]])
    for job in (*jobs, *open_jobs([share / "ranks"])):  # the daemon's, and a user's own
        assert job.facts["verified"]["failed"] == ["flops"]
    check_network(share, by_id[seen["on_nfs"]], by_id[seen["beside_nfs"]])
    (ranks,) = judge_together(open_jobs([share / "ranks"]))
    assert (ranks.ranks.found, ranks.ranks.missing) == (2, [])


def check_setup(seen):
    assert seen["refusal"].startswith("1 ") and "/opt/counterd/bin" in seen["refusal"]
    assert "counterd-code" in seen["setup"] and "--cap-sys-admin" in seen["setup"]
    assert "verification-" in seen["setup"] and "verification-" in seen["undo"]
    assert seen["paranoid"].strip() == "3" and "Problems" in seen["denied"]
    assert [int(mask, 16) for mask in seen["rights"]] == [1 << CAP_PERFMON]
    exposures = re.findall(r"exposure level .*: (\d+\.\d)", seen["exposure"])
    assert len(exposures) == 2 and max(map(float, exposures)) <= 2.5
    assert "inactive" in seen["undo"] and "drain" not in seen["after"]


def check_jobs(seen, jobs):
    assert len(seen["used"]) == 7
    for name, used_us in seen["used"].items():
        verdict = jobs[name].facts["verdict"]
        assert verdict["finished"] and jobs[name].info.user == "first"
        if name != seen["faulty"]:
            # The job notes its count just before it ends, so Slurm's clearing up comes on top.
            assert 0.95 * used_us / 1e6 - 0.2 < verdict["cpu_seconds"] < 1.05 * used_us / 1e6 + 3
            counted_s = verdict["counts"]["task-clock"] / 1e3
            assert counted_s == pytest.approx(verdict["cpu_seconds"], rel=0.15, abs=2)
    (own,) = seen["own"]["jobs"]
    assert own["label"].startswith("memory") and own["cpus_allotted"] == 1
    assert "you have no job" in seen["other"] and seen["peek"].strip() == "0"
    assert jobs[seen["ranks"]].info.exit_code == 3
    assert list(jobs[seen["memory"]].query("SELECT 1 FROM overlaps WHERE job = ?1"))


def check_network(share, on_nfs, beside_nfs):
    """Reads, buffered writes, fsync and metadata each take a quarter of the time."""
    own, watched = counterd.classify(share / "nfs.db"), counterd.classify(on_nfs.path)
    assert own.label == watched.label == "io", (own.evidence, watched.evidence)
    assert max(own.time.asleep, watched.time.asleep) < 0.2
    assert "which moved" in str(own.evidence) and "it waits for NFS" in own.evidence
    assert "probably waits for NFS, over which the whole node moved" in str(watched.evidence)
    seconds = read_jobs(share / "nfs.db")[0].facts["blocked"]["seen_s"]
    assert seconds["NFS"] > 0.75 * sum(seconds.values())
    assert beside_nfs.facts["verdict"]["label"] == "idle"


def check_faults(seen, job):
    verdict = job.facts["verdict"]
    assert len(job.facts["service"]["gaps"]) == 1
    assert verdict["elapsed_s"] < seen["faulty_s"] + 120  # and not two days
    assert list(job.tick_ends) == sorted(job.tick_ends)
    assert 1 in job.columns("node", ["cpus"])["cpus"]
    # Most of its recorded work ran on the CPU that had been away.
    assert verdict["counts"]["task-clock"] / 1e3 > max(3.0, 0.8 * verdict["cpu_seconds"])
    assert seen["hung"].startswith("0") and not re.search("Traceback|failed at", seen["journal"])
