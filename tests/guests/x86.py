"""An x86-64 Debian guest with systemd as pid 1, a one-node Slurm, NFS, and ordinary users.

It also holds slurmdbd and MariaDB, which `cluster.py` starts.
"""

import tempfile
from pathlib import Path

from tests.guests import debian, qemu

PROGRAMS = ("qemu-system-x86_64", "mmdebstrap", "unshare", "mke2fs", "cpio")
PACKAGES = (
    "systemd,systemd-sysv,dbus,kmod,procps,python3,munge,slurmctld,slurmd,slurm-client,"
    "nfs-kernel-server,iproute2,slurmdbd,mariadb-server-core,mariadb-client-core"
)
USERS = {"first": 1501, "second": 1502, "helper": 1503}
MODULES = (
    *("virtio_ring", "virtio", "virtio_pci_legacy_dev", "virtio_pci_modern_dev", "virtio_pci"),
    *("failover", "net_failover", "virtio_net"),
    *("virtio_blk", "crc16", "crc32c_generic", "mbcache", "jbd2", "ext4"),
    *("netfs", "fscache", "9pnet", "9pnet_virtio", "9p"),
    *("sunrpc", "grace", "lockd", "nfs_acl", "auth_rpcgss", "dns_resolver"),
    *("nfs", "nfsv4", "nfsd", "sch_netem"),
)
INIT = f"""#!/busybox sh
/busybox mkdir -p /bin
/busybox --install -s /bin
mkdir -p /dev /new
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod $module; done
# Slurm resolves names with AI_ADDRCONFIG, which fails while 127.0.0.1 is the only address.
ip addr add 127.0.0.1/8 dev lo
ip addr add 127.0.1.1/8 dev lo
ip link set lo up
mount -t ext4 /dev/vda /new
[ -e /dev/vdb ] && mount -t ext4 /dev/vdb /new/opt
mkdir /new/share
{qemu.MOUNT_9P} share /new/share
[ -d /new/share/overlay ] && cp -a /new/share/overlay/* /new
exec switch_root /new /sbin/init
"""
SLURM_SETTINGS = """\
ClusterName=test
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup,task/affinity
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=2,bf_interval=2
MpiDefault=none
ReturnToService=2
"""
FILES = {
    "etc/hostname": "node1\n",
    "etc/hosts": "127.0.0.1 localhost node1\n",
    "etc/resolv.conf": "",
    "etc/slurm/cgroup.conf": "CgroupPlugin=autodetect\nConstrainCores=yes\n",
    "etc/slurm/slurm.conf": f"""{SLURM_SETTINGS}\
SlurmctldHost=node1(127.0.0.1)
SelectTypeParameters=CR_Core
MailProg=/bin/true
NodeName=node1 NodeAddr=127.0.0.1 CPUs=2 CoresPerSocket=2 RealMemory=1024
PartitionName=main Nodes=node1 Default=YES State=UP
""",
    "etc/systemd/system/guest-script.service": """\
[Unit]
After=slurmd.service slurmctld.service dbus.service
SuccessAction=poweroff-force
FailureAction=poweroff-force
[Service]
WorkingDirectory=/share
ExecStart=/bin/bash -c 'bash run.sh > log 2>&1; echo $$? > status; sync'
""",
}
DATABASE_OPTIONS = ("--datadir=/var/lib/database", "--innodb-log-file-size=8M")
MASKED = (
    *("serial-getty@ttyS0", "getty@tty1", "getty-static", "systemd-logind", "e2scrub_reap"),
    *("nfs-server", "nfs-blkmap", "rpcbind", "rpc-statd-notify"),  # a script starts what it needs
    "slurmdbd",
)


def build(image, scratch, suite=debian.SUITE):
    initramfs = scratch / "initramfs"
    archive = debian.Archive(scratch / "apt", "amd64", suite)
    archive.take_kernel(image / "vmlinuz", MODULES, initramfs / "modules")
    archive.unpack(["busybox-static"], initramfs)
    next(initramfs.glob("**/bin/busybox")).rename(initramfs / "busybox")
    debian.write_files(initramfs, {"init": INIT})
    debian.pack_initramfs(initramfs, image / "initrd")

    root = scratch / "root"
    debian.run(
        *("unshare", "--mount", "mmdebstrap", "--mode=root", "--variant=essential"),
        *(f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "locale", "man")),
        *(f"--include={PACKAGES}", suite, root, *debian.sources(suite)),
    )
    debian.write_files(root, FILES)
    for name, uid in USERS.items():
        debian.run("chroot", root, "useradd", "--create-home", "--uid", uid, name)
    debian.run("chroot", root, "mariadb-install-db", "--force", "--user=root", *DATABASE_OPTIONS)
    units = root / "etc/systemd/system"
    (units / "multi-user.target.wants/guest-script.service").symlink_to("../guest-script.service")
    (units / "rpcbind.socket").symlink_to("/dev/null")
    for name in MASKED:
        (units / f"{name}.service").symlink_to("/dev/null")
    _make_disk(root, image / "disk")


def run(image, share, script, *, opt=None, kernel_options="", timeout=600, link=None, disks=()):
    """Run a bash script as root in /share. A copy of the folder `opt` is mounted at /opt.

    What `share/overlay` holds is copied over the root before systemd starts. `link` is a socket,
    which becomes eth0, and its hardware address. `disks` come after that of `opt`.
    """
    with tempfile.TemporaryDirectory() as scratch:
        disks = [image / "disk", *([_make_disk(opt, Path(scratch, "opt"))] if opt else []), *disks]
        command = [
            *("qemu-system-x86_64", "-cpu", "Nehalem", "-smp", "2,cores=2", "-m", 2048),
            *qemu.export("share", share, "pci", writable=True),
        ]
        for disk in disks:
            command += ["-drive", f"file={disk},format=raw,if=virtio,snapshot=on"]
        if link:
            command += ["-netdev", f"socket,id=link,fd={link[0].fileno()}"]
            command += ["-device", f"virtio-net-pci,netdev=link,mac={link[1]},romfile="]
        options, fds = (
            f"console=ttyS0 net.ifnames=0 {kernel_options}",
            [link[0].fileno()] if link else [],
        )
        return qemu.boot(command, image, options, share, script, timeout, fds)


def _make_disk(folder, disk):
    debian.run("mke2fs", "-q", "-t", "ext4", "-d", folder, disk, "2G")
    return disk
