"""What the node's NFS client has done, for all of its users together. Needs no privilege."""

from counterd.collectors import processes


def calls() -> int:
    """To any server, through any mount."""
    words = processes.read("/proc/net/rpc/nfs").partition(b"\nrpc ")[2].split(None, 1)
    return int(words[0]) if words else 0


def transferred_bytes() -> int:
    """Read from servers and written to them, through the mounts that this process sees."""
    lines = processes.read("/proc/self/mountstats").splitlines()
    # Mounts of one export share their counts, and so repeat one line.
    distinct = {line for line in lines if line.startswith(b"\tbytes:")}
    return sum(int(count) for line in distinct for count in line.split()[5:7])
