"""Inside the guests of `cluster.py`. As a program it is node2, which does what node1 asks."""

import json
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

SECOND_NODE = ("10.0.0.2", 7000)
NFS_ADDRESS = "10.0.0.3"  # of its own, so that the server can vanish while Slurm goes on
DATABASE = """
mkdir /database; mount /dev/vdc /database; mount --bind /dev /database/dev
chroot /database mariadbd --user=root --datadir=/var/lib/database --innodb-log-file-size=8M \
    --skip-grant-tables --socket=/tmp/socket --pid-file=/tmp/pid --bind-address=127.0.0.1 \
    --innodb-flush-log-at-trx-commit=0 --innodb-flush-method=nosync --innodb-use-native-aio=0 \
    --innodb-file-per-table=0 --debug-no-sync > /share/database.log 2>&1 &
chown slurm /etc/slurm/slurmdbd.conf; chmod 600 /etc/slurm/slurmdbd.conf
until (: > /dev/tcp/127.0.0.1/3306) 2> /dev/null; do sleep 0.5; done
slurmdbd -D > /share/slurmdbd.log 2>&1 &
until (: > /dev/tcp/127.0.0.1/6819) 2> /dev/null; do sleep 0.5; done
"""
NFS_SERVER = f"""
ip addr add {NFS_ADDRESS}/24 dev eth0
mkdir /export; mount -t nfsd none /proc/fs/nfsd
exportfs -o rw,fsid=0,root_squash,no_subtree_check 10.0.0.0/24:/export
rpc.mountd -N 3; rpc.nfsd -N 3 4; echo Y > /proc/fs/nfsd/v4_end_grace || :
"""


def sh(command, user=None, *, node=1, check=True):
    """Its output; without `check`, its status and both streams."""
    status, out, err = _there(command, user) if node == 2 else _here(command, user)
    said = f"{time.monotonic():6.1f} {user or 'root'}@node{node}$ {command}\n{out[-1500:]}{err}"
    print(said, flush=True)
    assert not (check and status), said
    return out if check else f"{status} {out}{err}"


def until(condition, timeout_s=600):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited for line {condition.__code__.co_firstlineno}"
        time.sleep(0.5)
    return value


def start_slurm(settings):
    """With these further lines in slurm.conf."""
    sh("until [ -e /run/database-is-up ]; do sleep 0.5; done", node=2)
    for node, units in ((1, "slurmctld slurmd"), (2, "slurmd")):
        add = f"cat >> /etc/slurm/slurm.conf << 'END'\n{settings}\nEND\n"
        sh(f"{add}touch /run/slurm-may-start; systemctl start {units}", node=node)
    until(lambda: sh("sinfo -h -p main -o '%D %t'", check=False) == "0 2 idle\n")


def mount_shared(node):
    sh(f"mkdir /shared; mount -t nfs4 -o vers=4.2 {NFS_ADDRESS}:/ /shared", node=node)


def _here(command, user):
    as_user = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups", "--reset-env"]
    words = [*(as_user if user else []), "bash", "-ec", command]
    done = subprocess.run(words, cwd="/tmp", capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


def _there(command, user):
    with until(_connect) as connection, connection.makefile() as answer:
        connection.sendall(json.dumps([command, user]).encode() + b"\n")
        return json.load(answer)


def _connect():
    with suppress(OSError):  # node2 is still starting
        return socket.create_connection(SECOND_NODE)
    return None


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(json.dumps(_here(*json.loads(self.rfile.readline()))).encode())


if __name__ == "__main__":
    subprocess.Popen(["bash", "-ec", f"{DATABASE}touch /run/database-is-up"])
    subprocess.Popen(["journalctl", "-f", "--lines=all"], stdout=Path("/share/journal").open("w"))  # noqa: SIM115
    subprocess.run(["bash", "-ec", NFS_SERVER], check=True)
    server = socketserver.ThreadingTCPServer(SECOND_NODE, _Handler)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    until(lambda: Path("/share/stop").exists(), timeout_s=3600)
