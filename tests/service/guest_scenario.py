"""Runs as root on node1 of two guests: a site installs counterd, users run jobs, things go wrong.

It only reports what it sees, as JSON; test_guest.py judges.
"""

import json
import os
import re
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster_inside import NFS_ADDRESS, mount_shared, sh, start_slurm, until

SETUP, SLURM_SETTINGS = sys.argv[1:]  # the first is the manual's own line
COUNTERD = "counterd"
HOOKS, STATE = Path("/etc/counterd/hooks"), Path("/var/lib/counterd")
SETTINGS = """interval = 1
publish_dir = "/shared/jobs"
running_minutes = 0.4
staff_group = "helper"
summary_user = "slurm"
[sampling]
per_second = 20
[mail]
program = "/usr/local/bin/site-mail"
"""
SITE_MAIL = """#!/bin/sh
{ printf '%s\\n' "$@"; /bin/cat; } > /tmp/mail/.$$; /bin/mv /tmp/mail/.$$ /tmp/mail/$$"""
SITE_PROLOG = f"#!/bin/sh\n{HOOKS}/slurm-prolog\n: > /tmp/site-prolog-ran"
# Slurm ends a MailProg after 120 s, which an emulated controller on a busy host may need.
PATIENT_MAIL = f"""#!/bin/sh
/usr/bin/setsid /bin/sh -c '"$@" &' - {HOOKS}/slurm-mail "$@" > /dev/null 2>&1"""
COMMENTED = ("timeout", "cancelled")
SITE_EPILOG = (
    f"#!/bin/sh\ncase $SLURM_JOB_NAME in {'|'.join(COMMENTED)}) {HOOKS}/slurm-comment;; esac"
)
MAILS = 4
HOSTILE_NAME = "a|b $(touch /tmp/mail/.ran)"
# A job notes its cgroup's own count of CPU time: as it starts, before its work, and as it ends.
# The shell does it alone, since starting programs would weigh on the job's label.
COUNT = (
    "IFS=: read -r a b place < /proc/self/cgroup;"
    " read -r used < /sys/fs/cgroup${place%%/step_*}/cpu.stat; echo $used >> /tmp/used.$SLURM_JOB_ID"
)
# On a slow enough guest, any short job would end before the daemon gets a CPU.
UNTIL_RECORDED = """/opt/counterd/bin/python -I -c '
import sys, time
from counterd.base.daemon.client import DEFAULT_SOCKET, ask
while sys.argv[1] not in ask(DEFAULT_SOCKET, {"do": "list"}, 600)["jobs"]:
    time.sleep(1)
' $SLURM_JOB_ID"""
seen = {"ids": {}}


def sbatch(script, options):
    text = f"sbatch --parsable -o /tmp/out.%j {options} << 'END'\n#!/bin/sh\n{script}\nEND"
    return sh(text, "first").strip()


def submit(script, options="", first=""):
    return sbatch("\n".join([COUNT, first, COUNT, script, COUNT]), f"-w node1 {options}")


def wait_for_files(job, count=1):
    """Of the job or its array's tasks, on this node."""
    patterns = (f"jobs/*/{job}/*.db", f"jobs/*/*.{job}_*/*.db")
    until(lambda: sum(len(list(STATE.glob(pattern))) for pattern in patterns) >= count)


def is_recorded(job):
    return f'"id": "{job}"' in sh(f"{COUNTERD} status --json", check=False)


def together(*steps):
    with ThreadPoolExecutor() as pool:
        for done in [pool.submit(step) for step in steps]:
            done.result()


def write(path, text, node=1):
    sh(
        f"mkdir -p {Path(path).parent}; cat > {path} << 'END'\n{text}\nEND\nchmod +x {path}",
        node=node,
    )


def configure(node):
    """Emulated, Python alone takes most of a second to start, so the hooks get more time.

    The daemon goes before the jobs, so that it misses no short one.
    """
    write("/etc/counterd/counterd.toml", SETTINGS, node)
    write("/etc/slurm/site-prolog", SITE_PROLOG, node)
    write("/etc/systemd/system/counterd.service.d/first.conf", "[Service]\nNice=-15", node)
    sh(f"sysctl kernel.perf_event_paranoid=2; {SETUP}", node=node)
    longer = r"s/^seconds=\(4.8\|60\)/seconds=600/; s/^seconds=0.9/seconds=60/"
    sh(f"sed -i '{longer}' {HOOKS}/slurm-*", node=node)
    sh(
        r"""sed -i 's/"failed": \[\]/"failed": ["flops"]/' /etc/counterd/verification-*.json""",
        node=node,
    )


def install_first_node():
    seen["refusal"] = sh(f"chmod o+w /opt/counterd/bin; {SETUP}", check=False)
    sh("chmod o-w /opt/counterd/bin")
    seen["setup"] = sh(SETUP)
    seen["paranoid"] = sh("sysctl -n kernel.perf_event_paranoid")
    seen["denied"] = sh(f"{COUNTERD} status")
    configure(1)
    write("/usr/local/bin/site-mail", SITE_MAIL)
    write("/etc/slurm/patient-mail", PATIENT_MAIL)
    write("/etc/slurm/site-epilog", SITE_EPILOG)
    sh("install -d -o slurm /tmp/mail")
    seen["exposure"] = sh("systemd-analyze security counterd counterd-code | grep Overall")
    pid = sh("systemctl show -p MainPID --value counterd").strip()
    seen["rights"] = re.findall(r"CapEff:\s+(\w+)", Path(f"/proc/{pid}/status").read_text())


def install_second_node():
    configure(2)
    sh("install -d -o counterd -m 755 /export/jobs", node=2)


def install():
    together(install_first_node, install_second_node)
    for node in (1, 2):
        mount_shared(node)
    start_slurm(
        f"Prolog=/etc/slurm/site-prolog\nEpilog={HOOKS}/slurm-epilog\n"
        f"MailProg=/etc/slurm/patient-mail\nEpilogSlurmctld=/etc/slurm/site-epilog\n{SLURM_SETTINGS}"
    )


def endings():
    """On node2, which node1 sees as a login node would."""
    ids = seen["ids"]

    def start(name, script, options=""):
        ids[name] = sbatch(script, f"-w node2 -J '{name}' {options}")

    def wait_until_it_runs(name):
        sh(f"until [ -e /tmp/runs.{ids[name]} ]; do sleep 0.5; done", node=2)

    waits = "touch /tmp/runs.$SLURM_JOB_ID; sleep 900"
    start("timeout", waits, "-t 1 --mail-type=END,FAIL")
    start("requeued", f'[ -n "$SLURM_RESTART_COUNT" ] && exit; {waits}', "--requeue")
    wait_until_it_runs("requeued")
    sh(f"scontrol requeue {ids['requeued']}")
    start("cancelled", waits)
    wait_until_it_runs("cancelled")
    sh(f"scontrol update job {ids['cancelled']} AdminComment=ours; scancel {ids['cancelled']}")
    start(HOSTILE_NAME, f"{UNTIL_RECORDED}; exit 3", "-p short -A physics --mail-type=FAIL")
    start("oom", f"{UNTIL_RECORDED}; /opt/kernels triad 200 5", "--mem=60M")
    until(lambda: sh(f"squeue -h -j {ids['requeued']} -o %T").strip() == "PENDING")
    sh(f"scontrol update job {ids['requeued']} ReqNodeList=node1 StartTime=now")
    ids["idle"] = sh("salloc -w node2 -J idle sh -c 'echo $SLURM_JOB_ID; sleep 3'", "first").strip()


def two_node_jobs():
    ids, options = seen["ids"], "-N2 -t 30"
    ids["mpi"] = sbatch("srun --mpi=pmi2 /opt/uneven_mpi 20", f"{options} -J mpi")
    # Contained, the other node runs slurmstepd. Emulated, that takes seconds, and so stays under
    # the hundredth of a CPU that counts as idle only in a job of minutes, polled at Slurm's default.
    rest = 150 if "Contain" in SLURM_SETTINGS else 0
    ids["half"] = sbatch(
        f"{UNTIL_RECORDED}; /opt/kernels horner 1 3; sleep {rest}",
        f"{options} -J half --mail-type=END",
    )


def running_job():
    """It runs until the login node has seen it."""
    job = seen["ids"]["watched"] = sbatch(
        "until [ -e /tmp/go ]; do sleep 1; done", "-w node2 -J watched"
    )
    until(lambda: sh(f"ls /export/jobs/*/{job}", node=2, check=False).startswith("0"))
    seen["running"] = json.loads(sh(f"{COUNTERD} classify --json --job {job}", "first"))
    sh("touch /tmp/go", node=2)


def what_reaches_people():
    ids = seen["ids"]
    until(lambda: not sh("squeue -h"))
    until(lambda: len(list(Path("/tmp/mail").glob("[0-9]*"))) >= MAILS)
    seen["mails"] = {path.name: path.read_text() for path in Path("/tmp/mail").iterdir()}
    comments = "sacct -a -XnP -o JobID,AdminComment"
    until(lambda: "job=" in sh(f"{comments} -j {ids['timeout']}"))
    until(lambda: sh("pgrep -f 'service[.]controller'", check=False).startswith("1"))
    seen["comments"] = dict(line.split("|") for line in sh(comments).splitlines())
    files = f"find /export/jobs/*/{ids['half']} /export/jobs/*/{ids['mpi']} -name '*.db' | wc -l"
    until(lambda: int(sh(files, node=2)) == 4)
    memory = f"/shared/jobs/1501/{seen['memory']}"

    def on(node, **questions):
        for key, (user, command) in questions.items():
            seen[key] = sh(command, user, node=node, check=False)

    together(
        lambda: on(
            1,
            listed=("first", f"{COUNTERD} jobs --json"),
            doctor=(None, f"{COUNTERD} doctor --json"),
            by_root=(None, f"ls {memory}"),
            by_slurm=("slurm", f"cat {memory}/*.db"),
            prolog=(None, "ls /tmp/site-prolog-ran"),
        ),
        lambda: on(
            2,
            by_staff=("helper", f"{COUNTERD} classify --one-line --job {seen['memory']}"),
            whole_array=("first", f"{COUNTERD} classify --json --job {seen['array']}"),
            one_task=("first", f"{COUNTERD} classify --one-line --job {seen['array']}_1"),
        ),
    )


def save_accounting():
    from_manual = Path("/share/format").read_text()
    sh(f"cd /share; sacct -a -D -P -o {from_manual} > sacct.txt; sacct -a -D --json > sacct.json")


def ordinary_jobs():
    seen["memory"] = submit("/opt/long_chase 20")
    # The daemon loads much for its first job.
    until(lambda: is_recorded(seen["memory"]) or any(STATE.glob("jobs/*/*/*.db")))
    seen["array"] = submit("/opt/kernels horner 1 2", "--array=1-2 --mail-type=END", UNTIL_RECORDED)
    wait_for_files(seen["memory"])
    wait_for_files(seen["array"], 2)
    seen["ranks"] = submit(
        f"srun {COUNTERD} run -q --sample-rate 0 -o /tmp/ranks -- true; {COUNT}; exit 3", "-n2"
    )
    wait_for_files(seen["ranks"])
    seen["own"] = json.loads(sh(f"{COUNTERD} classify --job {seen['memory']} --json", "first"))
    seen["other"] = sh(f"{COUNTERD} classify --job {seen['memory']}", "second", check=False)
    seen["peek"] = sh(f"cat {STATE}/jobs/*/*/*.db /shared/jobs/*/*/*.db | wc -c", "second")
    shutil.copytree("/tmp/ranks", "/share/ranks")


def network_jobs():
    """NFS from this guest's own memory, 5 ms away. One job sleeps while another uses it."""
    sh(
        "mkdir -p /export /nfs; mount -t tmpfs none /export; mount -t nfsd none /proc/fs/nfsd;"
        " truncate -s 1G /export/big; cat /opt/network_files > /dev/null;"
        " exportfs -o rw,fsid=0,no_subtree_check 127.0.0.1:/export && rpc.mountd -N 3"
        " && rpc.nfsd -N 3 4 && echo Y > /proc/fs/nfsd/v4_end_grace"
        " && mount -t nfs4 -o rsize=65536,wsize=65536 127.0.0.1:/ /nfs"
        " && tc qdisc add dev lo root netem delay 5ms rate 100mbit"
    )
    work = "for kind in read write fsync metadata; do /opt/network_files $kind /nfs {} big; done"
    sh(f"{COUNTERD} run -q --sample-rate 0 -o /tmp/nfs.db -- sh -c '{work.format(1)}'", "first")
    shutil.copy("/tmp/nfs.db", "/share")
    seen["on_nfs"], seen["beside_nfs"] = submit(work.format(3)), submit("sleep 11")
    wait_for_files(seen["on_nfs"])
    wait_for_files(seen["beside_nfs"])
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
    wait_for_files(job)
    seen["faulty_s"] = time.monotonic() - started


def slip_in_the_settings():
    """On node2, whose daemon has nothing more to record."""
    sh("sed -i '1i intervall = 2' /etc/counterd/counterd.toml", node=2)
    seen["reload"] = sh("systemctl reload counterd", node=2, check=False)
    seen["despite_slip"] = sh(f"{COUNTERD} status", "first", node=2, check=False)


def server_is_down():
    sh(f"ip addr del {NFS_ADDRESS}/24 dev eth0", node=2)
    sh("systemctl restart counterd")
    seen["alone"] = sbatch("true", "-w node1")
    wait_for_files(seen["alone"])
    sh(f"ip addr add {NFS_ADDRESS}/24 dev eth0", node=2)


def leave():
    journal = "journalctl -u counterd -u counterd-code -o cat"
    seen["journal"] = sh(journal) + sh(journal, node=2)
    sh(f"sed -i 's/^seconds=60$/seconds=0.9/' {HOOKS}/slurm-*; systemctl kill -s STOP counterd")
    seen["hung"] = sh("srun -w node1 true", "first", check=False)
    sh("systemctl kill -s CONT counterd")
    until(
        lambda: sh(f"ls /export/jobs/*/{seen['alone']}/*.db", node=2, check=False).startswith("0")
    )
    seen["undo"] = sh(f"{COUNTERD} setup --undo; systemctl is-active counterd", check=False)
    seen["after"] = sh("srun -w node1 true; sinfo -h -o %t", "first")
    sh("cp -r /export/jobs /share/jobs", node=2)
    seen["used"] = {p.suffix[1:]: p.read_text().split()[1::2] for p in Path("/tmp").glob("used*")}


def second_nodes_jobs():
    endings()
    running_job()


if __name__ == "__main__":
    os.umask(0o022)
    install()
    together(ordinary_jobs, second_nodes_jobs)
    two_node_jobs()
    what_reaches_people()
    network_jobs()  # while nothing else competes for the disk
    together(faults, slip_in_the_settings)
    save_accounting()
    server_is_down()
    leave()
    Path("/share/seen.json").write_text(json.dumps(seen))
