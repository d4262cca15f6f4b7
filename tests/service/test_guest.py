"""The service alone, under real systemd, Slurm and NFS on two nodes. See guest_scenario.py."""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from datetime import datetime
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import counterd
from benchmarks import programs
from counterd.inputs.jobs import open_jobs
from counterd.inputs.sacct.table import FORMAT
from counterd.report.judging import judge_together
from counterd.service.install import template
from counterd.store.reader import read_jobs
from tests.guests import qemu, x86

CAP_PERFMON = 38
HOSTILE_NAME = "a|b $(touch /tmp/mail/.ran)"
# The wheel's own files are on the disk already, so this stands in for the manual's venv and pip.
PREPARE = """
python3 -m venv --without-pip /opt/counterd
sed -i '1s,.*,#!/opt/counterd/bin/python,' /opt/counterd/bin/_counterd
"""


def needed(requirements):
    """The installed distributions behind these lines, with those that they need."""
    for requirement in map(Requirement, requirements):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            yield requirement.name.lower()
            yield from needed(distribution(requirement.name).requires or ())


def install_service(prefix, scratch, version):
    site = prefix / f"lib/python{version}/site-packages"
    uv = ["uv", "--quiet"]
    subprocess.run([*uv, "build", "--wheel", "-o", scratch, qemu.CHECKOUT], check=True)
    options = ["--no-deps", "--link-mode=copy", "--python", sys.executable, "--prefix", prefix]
    subprocess.run([*uv, "pip", "install", *options, *scratch.glob("*.whl")], check=True)
    (prefix / "lib/python3.11").rename(site.parent)
    for name in set(needed(template("requirements.txt").splitlines()[1:])):
        for file in (file for file in distribution(name).files if file.suffix != ".pyc"):
            (site / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file.locate(), site / file)
    other = Path(os.environ.get("COUNTERD_PYTHONS", ""), version, "bin/python3")
    python = other if version != "3.11" and other.exists() else sys.executable
    subprocess.run([python, "-m", "compileall", "-qq", "-x", "/pip/", site], check=False)
    subprocess.run(["chmod", "-R", "go-w,a+rX", prefix.parent], check=True)


def build_programs(opt):
    mpich = Path(os.environ.get("COUNTERD_MPIS", ""), "mpich")
    if not (mpich / "include").exists():
        pytest.skip("needs mpich in COUNTERD_MPIS")
    shutil.copytree(mpich / "lib", opt / "mpi", symlinks=True)
    for name in ("kernels", "long_chase", "network_files"):
        programs.build(name, opt / name, "-O2", "-static")
    library = f"-I{mpich}/include", f"-L{opt}/mpi", "-Wl,--no-as-needed,-rpath,/opt/mpi"
    programs.build("uneven_mpi", opt / "uneven_mpi", "-O1", *library, "-l:libmpi.so.12")


def test_a_site_runs_counterd_under_slurm(slurm_cluster, tmp_path):
    if sys.version_info[:2] != (3, 11) or not (shutil.which("uv") and shutil.which("cc")):
        pytest.skip("needs uv, a C compiler, and the guest's Python, 3.11")
    opt, share = tmp_path / "opt", tmp_path / "node1"
    share.mkdir()
    build_programs(opt)
    install_service(opt / "counterd", tmp_path / "wheel", slurm_cluster.python)
    shutil.copy(Path(__file__).with_name("guest_scenario.py"), share)
    (share / "format").write_text(FORMAT)
    manual = (qemu.CHECKOUT / "docs/service.md").read_text()
    setup = re.search(r"(?m)^/opt/counterd/bin/counterd setup --uid \d+$", manual)[0]
    contained = "PrologFlags=Contain\nJobAcctGatherFrequency=30"
    flags = contained if slurm_cluster.slurm == "24.11" else ""
    script = (
        "journalctl --follow --lines=all -o short-monotonic > journal &\n"
        f"python3 guest_scenario.py {shlex.join([setup, flags])}"
    )
    outcome = slurm_cluster(tmp_path, script, both=PREPARE, opt=opt, timeout=1500)
    assert outcome.status == 0, outcome.output[-6000:] + (share / "journal").read_text()[-6000:]
    check_all(tmp_path, is_contained=bool(flags))


def check_all(folder, is_contained):
    share, archive = folder / "node1", folder / "node2/jobs"
    seen = json.loads((share / "seen.json").read_text())
    jobs = [*open_jobs([archive / str(x86.USERS["first"])])]
    by_id = {job.facts["service"]["job"]: job for job in jobs}
    check_setup(seen, is_contained)
    check_jobs(seen, by_id)
    check_faults(seen, by_id[seen["faulty"]])
    for job in (by_id[seen["memory"]], *open_jobs([share / "ranks"])):  # the daemon's, and a user's
        assert job.facts["verified"]["failed"] == ["flops"]
    check_network(share, by_id[seen["on_nfs"]], by_id[seen["beside_nfs"]])
    (ranks,) = judge_together(open_jobs([share / "ranks"]))
    assert (ranks.ranks.found, ranks.ranks.missing) == (2, [])
    assert (ranks.request.allocation.job, ranks.request.allocation.cpus) == (seen["ranks"], 2)
    check_against_slurm(seen, archive, share)
    check_what_reaches_people(seen)


def slurmstepd_seconds(seen):
    """The most CPU time that Slurm's clearing up may add, by what its setting up took here."""
    return 3 + 2 * max(int(counts[0]) for counts in seen["used"].values()) / 1e6


def check_against_slurm(seen, archive, share):
    """The daemons' files alone, beside Slurm's own record."""
    with (share / "sacct.txt").open() as file:
        rows = [r for r in csv.DictReader(file, delimiter="|") if "." not in r["JobID"]]
    ids, verdicts = seen["ids"], counterd.classify_all(archive)
    for row in rows:
        attempts = [v for v in verdicts if v.request.allocation.job == row["JobIDRaw"]]
        attempts.sort(key=lambda verdict: verdict.request.allocation.attempt)
        told = attempts[0 if row["State"] == "REQUEUED" else -1].request.allocation
        assert len(attempts) == 1 + (row["JobID"] == ids["requeued"])
        assert (told.spoken_id, told.state) == (row["JobID"], row["State"].split()[0])
        assert (told.cluster, told.partition) == (row["Cluster"], row["Partition"])
        assert (told.account or "", told.name) == (
            row["Account"],
            "|".join([row["JobName"], *row.get(None, ())]),
        )
        assert (told.cpus, told.nodes) == (int(row["AllocCPUS"]), int(row["NNodes"]))
        assert f"mem={told.memory >> 20}M" in row["AllocTRES"]
        assert told.time_limit_s is None or told.time_limit_s == 60 * int(row["TimelimitRaw"])
        if row["State"] != "REQUEUED":
            assert told.started_at == datetime.fromisoformat(f"{row['Start']}Z").timestamp()
    recorded = counterd.fleet(archive, sacct=False)
    assert counterd.fleet([archive, share / "sacct.txt"]).jobs == recorded.jobs == len(verdicts)
    assert not any("slurm" in each.name for each in recorded.by_application)
    last = {verdict.request.allocation.name: verdict for verdict in verdicts}
    endings = {"timeout": "timeout", "cancelled": "cancelled", "oom": "out-of-memory"}
    for name, ended in endings.items():
        assert (last[name].ended, last[name].exit_code) == (ended, None)
    assert (last[HOSTILE_NAME].ended, last[HOSTILE_NAME].exit_code) == ("exit", 3)
    assert last["timeout"].request.next.time_s > 60 and last["oom"].request.next.memory == 120 << 20
    assert last["idle"].request.is_whole and last["idle"].label == "idle"
    half, mpi = last["half"].request, last["mpi"].request
    assert (half.used.nodes, half.next.nodes, half.unrecorded_nodes) == (1, 1, 0)
    assert half.efficiency.cpus < 0.55 and last["half"].ranks.straggler is None
    assert (mpi.used.nodes, mpi.next.nodes) == (2, None)
    for name in ("sacct.txt", "sacct.json"):
        accounted = {v.name: v for v in counterd.classify_all(share / name)}
        for job in ("mpi", "half"):  # we count slurmstepd too, on both nodes
            theirs, stepd_s = accounted[job].cpu_seconds, slurmstepd_seconds(seen)
            assert theirs - 1 < last[job].cpu_seconds < 1.25 * theirs + 2 * stepd_s
        assert len(counterd.classify_all(archive, share / name)) == len(verdicts)


def check_what_reaches_people(seen):
    ids = seen["ids"]
    mails = {
        re.search(r"Job_id=(\d+)", text)[1]: text.split("\n", 3) for text in seen["mails"].values()
    }
    assert len(mails) == len(seen["mails"]) == 4  # and so no name has run as a command
    for option, subject, address, body in mails.values():
        assert (option, subject[:6], address) == ("-s", "Slurm ", "first")
        assert "Asked for" in body and "touch" not in body and "/opt" not in body
    assert "timed out" in mails[ids["timeout"]][3]
    assert "--nodes=1" in mails[ids["half"]][3]
    assert "the array's 2 tasks" in mails[seen["array"]][3]
    assert seen["comments"][ids["cancelled"]] == "ours"
    assert seen["comments"][ids["timeout"]].startswith(f"job={ids['timeout']} ended=timeout ")

    def answer(key):
        status, _, text = seen[key].partition(" ")
        assert status == "0", text
        return text

    (running,) = seen["running"]["jobs"]
    assert (running["name"], running["finished"], running["request"]["source"]) == (
        "watched",
        False,
        "daemon",
    )
    listed = json.loads(answer("listed"))["jobs"]
    assert len(listed) == len(seen["comments"]) + 1  # and a first attempt
    assert len(json.loads(answer("whole_array"))["jobs"]) == 2
    assert re.fullmatch(rf"job={seen['array']}_1 .*\n", answer("one_task"))
    assert f"label={seen['own']['jobs'][0]['label']} " in answer("by_staff")
    assert "denied" in seen["by_root"] and "denied" in seen["by_slurm"]
    assert seen["reload"].startswith("1 ") and "intervall" in answer("despite_slip")
    assert answer("prolog")


def check_setup(seen, is_contained):
    checks = json.loads(seen["doctor"][2:])["checks"]
    failed = [
        c["fix"] for c in checks if c["name"].startswith(("Slurm", "sh")) and c["state"] != "ok"
    ]
    assert failed == ([] if is_contained else ["set PrologFlags=Contain"])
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
    for name, counts_us in seen["used"].items():
        verdict = jobs[name].facts["verdict"]
        assert verdict["finished"] and jobs[name].info.user == "first"
        if name != seen["faulty"]:
            _, before_s, used_s = (int(count) / 1e6 for count in counts_us)
            most_s = 1.05 * used_s + slurmstepd_seconds(seen)
            assert 0.95 * used_s - 0.2 < verdict["cpu_seconds"] < most_s
            counted_s = verdict["counts"]["task-clock"] / 1e3
            assert 0.85 * (used_s - before_s) - 2 < counted_s < 1.15 * verdict["cpu_seconds"] + 2
    (own,) = seen["own"]["jobs"]
    assert own["label"] != "unknown" and own["cpus_allotted"] == 1
    check_samples(jobs[seen["memory"]])
    assert "you have no job" in seen["other"] and seen["peek"].strip() == "0"
    assert jobs[seen["ranks"]].info.exit_code == 3
    assert any(list(job.query("SELECT 1 FROM overlaps WHERE job = ?1")) for job in jobs.values())


def check_samples(chase):
    """The code and its addresses were read. The label is left out: an emulator's timer sways it."""
    query = (
        "SELECT sum(samples), sum(samples * (pattern IS 'irregular')), max(reach_kb)"
        " FROM samples JOIN sites USING (job, site) WHERE job = ?1"
    )
    ((samples, scattered, reach_kb),) = chase.query(query)
    assert scattered > 0.5 * samples > 15 and reach_kb > 64 << 10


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
