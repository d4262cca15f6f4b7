import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from counterd.collectors.gpu.libraries import find_ncu

STAND_INS = Path(__file__).with_name("stand_ins")


@pytest.fixture(scope="session")
def cuda_kit():
    """NVIDIA's real headers and libraries, from the wheels of the dev extra."""
    wheels = find_spec("nvidia")
    for folder in wheels.submodule_search_locations if wheels else ():
        if Path(folder, "cu13/include/cupti.h").exists():
            return Path(folder, "cu13")
    pytest.skip("NVIDIA's headers are not installed; they come with counterd[dev]")


@pytest.fixture(scope="session")
def compile_c(cuda_kit, tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")

    def build(source, name, *flags):
        target = tmp_path_factory.mktemp("built") / name
        headers = f"-I{cuda_kit}/include"
        subprocess.run(["cc", headers, str(STAND_INS / source), "-o", target, *flags], check=True)
        return target

    return build


@pytest.fixture(scope="session")
def nvml_library(compile_c):
    return compile_c("nvml.c", "libnvidia-ml.so.1", "-shared", "-fPIC")


@pytest.fixture
def fake_gpu(nvml_library, tmp_path, monkeypatch):
    """Call it with the card's behaviour and the pids on it."""
    folder = tmp_path / "gpu"
    folder.mkdir()
    monkeypatch.setenv("STAND_IN_GPU", str(folder))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(nvml_library.parent))

    def behave(mode, *pids):
        for name, text in (("mode", mode), ("pids", " ".join(map(str, pids)))):
            (folder / "draft").write_text(text)
            (folder / "draft").replace(folder / name)
        return folder

    return behave


@pytest.fixture(scope="session")
def cupti_library(compile_c, cuda_kit):
    header = (cuda_kit / "include/cupti_activity.h").read_text()
    newest = [
        f"-D{macro}=" + re.search(rf"^}} (CUpti_Activity{kind}\d+);", header, re.MULTILINE)[1]
        for macro, kind in (("KERNEL", "Kernel"), ("DEVICE", "Device"), ("COPY", "Memcpy"))
    ]
    return compile_c("cupti.c", "libcupti.so.13", "-shared", "-fPIC", "-O1", *newest)


@pytest.fixture
def cuda_job(cupti_library, monkeypatch):
    """Turns Python statements, which may use `start_cuda` and `cupti`, into a command."""
    monkeypatch.setenv("STAND_IN_CUPTI", str(cupti_library))
    monkeypatch.delenv("CUDA_INJECTION64_PATH", raising=False)
    return lambda code: [sys.executable, "-S", str(STAND_INS / "cuda_job.py"), code]


@pytest.fixture(scope="session")
def ncu():
    return find_ncu() or pytest.skip("Nsight Compute is not on PATH")


@pytest.fixture(scope="session")
def ncu_reports(ncu):
    """The sample reports that come with Nsight Compute."""
    reports = sorted(Path(os.path.realpath(ncu)).parent.glob("extras/samples/*/*.ncu-rep"))
    return reports or pytest.skip("this ncu has no sample reports")
