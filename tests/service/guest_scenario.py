"""Runs as root in the x86 guest: a site installs counterd, users run jobs, and things go wrong.

It only reports what it sees, as JSON; test_guest.py judges.
"""

import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

COUNTERD = "/opt/counterd/bin/counterd"
HOOKS, STATE = Path("/etc/counterd/hooks"), Path("/var/lib/counterd")
# A job ends by noting its cgroup's own count of CPU time.
COUNT = (
    "head -1 /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup | sed 's,/step_.*,,')/cpu.stat"
    " > /tmp/used.$SLURM_JOB_ID"
)
seen = {}


def sh(command, user=None, check=True):
    done = subprocess.run(
        command, shell=True, user=user, group=user, cwd="/tmp", capture_output=True, text=True
    )
    print(f"{time.monotonic():6.1f} $ {command}\n{done.stdout[-1500:]}{done.stderr}", flush=True)
    assert not (check and done.returncode)
    return done.stdout if check else f"{done.returncode} {done.stdout}{done.stderr}"


def until(condition):
    while not condition():
        time.sleep(0.5)


def submit(script, options=""):
    path = Path(f"/tmp/script{len(list(Path('/tmp').glob('script*')))}")
    path.write_text(f"#!/bin/sh\n{script}\n{COUNT}\n")
    return sh(f"sbatch --parsable -o /dev/null {options} {path}", "first").strip()


def wait_for_files(count):
    until(lambda: len(list(STATE.glob("jobs/*/*/*.db"))) >= count)


def is_recorded(job):
    return f'"id": "{job}"' in sh(f"{COUNTERD} status --json", check=False)


def install():
    seen["refusal"] = sh(f"chmod o+w /opt/counterd/bin; {COUNTERD} setup", check=False)
    sh("chmod o-w /opt/counterd/bin")
    seen["setup"] = sh(f"{COUNTERD} setup")
    seen["paranoid"] = sh("sysctl -n kernel.perf_event_paranoid")
    seen["denied"] = sh(f"{COUNTERD} status")
    Path("/etc/counterd/counterd.toml").write_text(
        'interval = 1\npublish_dir = "/srv/jobs"\n[sampling]\nper_second = 20\n'
    )
    sh(f"install -d -o counterd /srv/jobs; sysctl kernel.perf_event_paranoid=2; {COUNTERD} setup")
    (verified,) = Path("/etc/counterd").glob("verification-*.json")
    verified.write_text(verified.read_text().replace('"failed": []', '"failed": ["flops"]'))
    for hook in ("prolog", "epilog"):
        script = HOOKS / f"slurm-{hook}"
        # Emulated, Python alone takes most of a second to start.
        script.write_text(script.read_text().replace("seconds=0.9", "seconds=20"))
        Path(f"/etc/slurm/{hook}.d/counterd").symlink_to(script)
    seen["exposure"] = sh("systemd-analyze security counterd counterd-code | grep Overall")
    pid = sh("systemctl show -p MainPID --value counterd").strip()
    seen["rights"] = re.findall(r"CapEff:\s+(\w+)", Path(f"/proc/{pid}/status").read_text())


def ordinary_jobs():
    seen["memory"] = submit("/opt/long_chase 20")
    seen["array"] = submit("/opt/kernels horner 1 2", "--array=1-2")
    wait_for_files(3)
    seen["ranks"] = submit(
        f"srun {COUNTERD} run -q --sample-rate 0 -o /tmp/ranks -- true; {COUNT}; exit 3", "-n2"
    )
    wait_for_files(4)
    seen["own"] = json.loads(sh(f"{COUNTERD} classify --job {seen['memory']} --json", "first"))
    seen["other"] = sh(f"{COUNTERD} classify --job {seen['memory']}", "second", check=False)
    seen["peek"] = sh(f"cat {STATE}/jobs/*/*/*.db /srv/jobs/*/*/*.db | wc -c", "second")
    shutil.copytree("/tmp/ranks", "/share/ranks")


def network_jobs():
    """NFS from this guest's own memory, 5 ms away. One job sleeps while another uses it."""
    sh(
        "mkdir -p /export /nfs; mount -t tmpfs none /export; mount -t nfsd none /proc/fs/nfsd;"
        " truncate -s 1G /export/big;"
        " exportfs -o rw,fsid=0,no_subtree_check 127.0.0.1:/export && rpc.mountd -N 3"
        " && rpc.nfsd -N 3 4 && echo Y > /proc/fs/nfsd/v4_end_grace"
        " && mount -t nfs4 -o rsize=65536,wsize=65536 127.0.0.1:/ /nfs"
        " && tc qdisc add dev lo root netem delay 5ms rate 100mbit"
    )
    work = "for kind in read write fsync metadata; do /opt/network_files $kind /nfs {} big; done"
    sh(f"{COUNTERD} run -q --sample-rate 0 -o /tmp/nfs.db -- sh -c '{work.format(1)}'", "first")
    shutil.copy("/tmp/nfs.db", "/share")
    seen["on_nfs"], seen["beside_nfs"] = submit(work.format(2)), submit("sleep 7")
    wait_for_files(7)
    sh("tc qdisc del dev lo root; umount /nfs")


def faults():
    job = seen["faulty"] = submit(
        "taskset -c 1 /opt/kernels horner 1 1; until [ -e /tmp/go ]; do sleep 0.5; done;"
        " taskset -c 1 /opt/kernels horner 1 4",
        "-c2",
    )
    until(lambda: is_recorded(job))
    started = time.monotonic()
    # A job that the daemon has seen but not yet stored would simply begin anew, with no gap.
    until(lambda: '"phases": [\n' in sh(f"{COUNTERD} classify --json --job {job}", check=False))
    sh("systemctl kill -s KILL counterd; sleep 1; systemctl restart counterd")
    until(lambda: is_recorded(job))
    cpu = "/sys/devices/system/cpu/cpu1/online"
    sh(f"date -s '-2 days'; echo 0 > {cpu}; sleep 3; echo 1 > {cpu}; date -s '+2 days'; sleep 3")
    sh("systemctl reload counterd; touch /tmp/go")
    wait_for_files(5)
    seen["faulty_s"] = time.monotonic() - started


def leave():
    seen["journal"] = sh("journalctl -u counterd -u counterd-code -o cat")
    for hook in HOOKS.iterdir():
        hook.write_text(hook.read_text().replace("seconds=20", "seconds=0.9"))
    sh("systemctl kill -s STOP counterd")
    seen["hung"] = sh("srun true", "first", check=False)
    sh("systemctl kill -s CONT counterd")
    until(lambda: len(list(Path("/srv/jobs").rglob("*.db"))) >= 7)
    seen["undo"] = sh(f"{COUNTERD} setup --undo; systemctl is-active counterd", check=False)
    seen["after"] = sh("srun true; sinfo -h -o %t", "first")
    shutil.copytree("/srv/jobs", "/share/jobs", copy_function=shutil.copyfile)
    seen["used"] = {p.suffix[1:]: int(p.read_text().split()[1]) for p in Path("/tmp").glob("used*")}


if __name__ == "__main__":
    os.umask(0o022)
    for step in (install, ordinary_jobs, faults, network_jobs, leave):
        step()
    Path("/share/seen.json").write_text(json.dumps(seen))
