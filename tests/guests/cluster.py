"""Two x86 guests on one link. node1 has Slurm's controller; node2 its database and an NFS server.

Both run jobs. `cluster_inside.py` is what node1's script uses to start and to drive them.
"""

import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.guests import debian, x86

_HELD_BACK = "[Unit]\nConditionPathExists=/run/slurm-may-start\n"
FILES = {
    "etc/hosts": "127.0.0.1 localhost\n10.0.0.1 node1\n10.0.0.2 node2\n",
    "etc/systemd/system/slurmd.service.d/wait.conf": _HELD_BACK,
    "etc/systemd/system/slurmctld.service.d/wait.conf": _HELD_BACK,
    "etc/slurm/cgroup.conf": "ConstrainCores=yes\nConstrainRAMSpace=yes\n",
    "etc/slurm/slurmdbd.conf": """\
DbdHost=node2
SlurmUser=slurm
PidFile=/run/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
""",
    "etc/slurm/slurm.conf": f"""{x86.SLURM_SETTINGS}\
SlurmctldHost=node1
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=500
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=node2
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=3
# Emulated machines are slow, and a test must not depend on how slow.
MessageTimeout=60
BatchStartTimeout=300
SlurmdTimeout=0
MinJobAge=3600
NodeName=node[1-2] CPUs=2 CoresPerSocket=2 RealMemory=1200
PartitionName=main Nodes=node[1-2] Default=YES State=UP
PartitionName=short Nodes=node2 MaxTime=30 State=UP
""",
}
_LINK_UP = "ip addr add 10.0.0.{0}/24 dev eth0; ip link set eth0 up\n"


def run(image, folder, script, *, both, opt, database_image, timeout):
    """Run a bash script on node1, whose share is `folder/node1`. node2 serves it until it ends.

    `both` is run first, on each.
    MariaDB runs from the disk of `database_image`: slurmdbd does not start on Debian 13's.
    """
    ends = socket.socketpair()

    def boot(number, own_script):
        share = folder / f"node{number}"
        debian.write_files(share / "overlay", {**FILES, "etc/hostname": f"node{number}\n"})
        shutil.copy(Path(__file__).with_name("cluster_inside.py"), share)
        with ends[number - 1] as end:
            return x86.run(
                image,
                share,
                _LINK_UP.format(number) + both + own_script,
                opt=opt,
                timeout=timeout,
                link=(end, f"52:54:00:00:00:0{number}"),
                disks=[database_image / "disk"] if number == 2 else [],
            )

    with ThreadPoolExecutor() as pool:
        second = pool.submit(boot, 2, "python3 cluster_inside.py")
        try:
            outcome = boot(1, script)
        finally:
            (folder / "node2/stop").touch()
        return outcome._replace(output=f"{second.result().output}\n{outcome.output}")
