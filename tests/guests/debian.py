"""Debian packages for the guests, from the sources that the host's apt already uses."""

import lzma
import shutil
import subprocess
from pathlib import Path

SUITE = "bookworm"


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stderr[-4000:]}")
    return done.stdout


def sources(suite=SUITE):
    """One sources.list line for each part of a release, from where the host gets its own."""
    fields = "$(REPO_URI) $(RELEASE) $(COMPONENT)"
    lines = run("apt-get", "indextargets", "--format", fields, "Created-By: Packages").splitlines()
    ours = {line for line in lines if f" {SUITE}" in line and line.endswith(" main")}
    return sorted(f"deb {line}".replace(f" {SUITE}", f" {suite}") for line in ours)


class Archive:
    """An apt state of its own, so that the host needs no foreign architecture."""

    def __init__(self, folder, architecture, suite=SUITE):
        self.folder = folder
        for name in ("lists/partial", "cache/archives/partial", "empty"):
            (folder / name).mkdir(parents=True)
        (folder / "sources.list").write_text("\n".join(sources(suite)) + "\n")
        (folder / "status").touch()
        settings = {
            "Dir::State::Lists": folder / "lists",
            "Dir::State::status": folder / "status",
            "Dir::Cache": folder / "cache",
            "Dir::Etc::SourceList": folder / "sources.list",
            "Dir::Etc::SourceParts": folder / "empty",
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "Acquire::Languages": "none",
        }
        self.options = [f"-o{key}={value}" for key, value in settings.items()]
        self.architecture = architecture
        run("apt-get", *self.options, "-qq", "update")

    def unpack(self, packages, root):
        """Unpack packages without running any of their scripts."""
        run("apt-get", *self.options, "-qq", "download", *packages, cwd=self.folder)
        for package in self.folder.glob("*.deb"):
            run("dpkg-deb", "-x", package, root)
            package.unlink()

    def take_kernel(self, image, modules, module_folder):
        """Copy out the kernel, and those of `modules` that are not built in, numbered in order."""
        depends = run("apt-cache", *self.options, "depends", f"linux-image-{self.architecture}")
        package = next(word for word in depends.split()[1:] if word.startswith("linux-image"))
        tree = self.folder / "kernel"
        self.unpack([package], tree)
        shutil.copy(next(tree.glob("boot/vmlinuz-*")), image)
        found = {path.name.partition(".")[0]: path for path in tree.rglob("*.ko*")}
        module_folder.mkdir(parents=True)
        for order, name in enumerate(modules):
            if name in found:
                code = found[name].read_bytes()
                code = lzma.decompress(code) if found[name].suffix == ".xz" else code
                (module_folder / f"{order:02}-{name}.ko").write_bytes(code)


def write_files(root, files):
    for name, text in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755 if text.startswith("#!") else 0o644)


def pack_initramfs(root, target):
    names = "\n".join(str(path.relative_to(root)) for path in sorted(Path(root).rglob("*")))
    run("cpio", "--quiet", "-o", "-H", "newc", "-O", target, input=names, cwd=root)
