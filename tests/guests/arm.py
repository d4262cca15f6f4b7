"""An arm64 guest with an emulated PMU: a kernel, busybox and Python, all in an initramfs."""

import compileall
import py_compile
import sysconfig

from tests.guests import debian, qemu

PROGRAMS = ("qemu-system-aarch64", "apt-get", "dpkg-deb", "cpio")
PACKAGES = (
    *("busybox-static", "libc6", "libgcc-s1", "libffi8", "libexpat1", "zlib1g", "libssl3"),
    *("libsqlite3-0", "libbz2-1.0", "liblzma5", "libuuid1"),
    *("python3.11-minimal", "libpython3.11-minimal", "libpython3.11-stdlib"),
)
MODULES = ("virtio_mmio", "netfs", "fscache", "9pnet", "9pnet_virtio", "9p")
INIT = f"""#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin:/usr/bin PYTHONPATH=/src:/site PYTHONDONTWRITEBYTECODE=1 HOME=/tmp
mkdir -p /proc /sys /dev /tmp /share /src /site
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup
# Until a controller is on, events on a cgroup fail with ENOENT.
echo +pids > /sys/fs/cgroup/cgroup.subtree_control
for module in /modules/*; do insmod $module; done
{qemu.MOUNT_9P} share /share
for tag in src site; do {qemu.MOUNT_9P},ro,cache=loose $tag /$tag; done
cd /share
sh run.sh > log 2>&1
echo $? > status
sync
poweroff -f
"""


def build(image, scratch):
    root = scratch / "root"
    archive = debian.Archive(scratch / "apt", "arm64")
    archive.take_kernel(image / "vmlinuz", MODULES, root / "modules")
    archive.unpack(PACKAGES, root)
    (root / "usr/bin/python3").symlink_to("python3.11")
    debian.write_files(root, {"init": INIT, "etc/passwd": "root:x:0:0::/tmp:/bin/sh\n"})
    # Compiling the standard library under emulation would take longer than most tests.
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    compileall.compile_dir(root / "usr/lib/python3.11", quiet=2, invalidation_mode=unchecked)
    debian.pack_initramfs(root, image / "initrd")


def run(image, share, script, *, cpus=1, cpu="cortex-a57", timeout=240):
    """Run a shell script as root in /share, with the checkout at /src and on PYTHONPATH.

    The host's packages are there too, of which the pure Python ones work.
    """
    command = [
        *("qemu-system-aarch64", "-M", "virt,gic-version=3", "-cpu", cpu, "-smp", cpus, "-m", 1024),
        *("-icount", "shift=0,sleep=off"),  # without it the PMU has no instruction count
        *qemu.export("share", share, "device", writable=True),
        *qemu.export("src", qemu.CHECKOUT, "device"),
        *qemu.export("site", sysconfig.get_path("purelib"), "device"),
    ]
    return qemu.boot(command, image, "console=ttyAMA0", share, script, timeout)
