"""A GPU job whose launches and bytes are known. It needs the driver, and no toolkit.

Its arguments are the least launches, the least seconds, and the file for what it did.
"""

import ctypes
import json
import signal
import sys
import time
from pathlib import Path

KERNEL = "counterd_copy"
BYTES = 512 << 20  # of each buffer, far beyond any L2 cache
PTX = f"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry {KERNEL}(.param .u64 source, .param .u64 target) {{
    .reg .u32 %r<8>;
    .reg .u64 %a<3>;
    mov.u32 %r0, %ctaid.x;
    mov.u32 %r1, %ntid.x;
    mov.u32 %r2, %tid.x;
    mad.lo.u32 %r3, %r0, %r1, %r2;
    mul.wide.u32 %a0, %r3, 16;
    ld.param.u64 %a1, [source];
    ld.param.u64 %a2, [target];
    add.u64 %a1, %a1, %a0;
    add.u64 %a2, %a2, %a0;
    ld.global.v4.u32 {{%r4, %r5, %r6, %r7}}, [%a1];
    st.global.v4.u32 [%a2], {{%r4, %r5, %r6, %r7}};
    ret;
}}
"""
_BLOCK, _THREAD_BYTES, _BATCH = 256, 16, 10
_MEMORY_KHZ, _BUS_BITS = 36, 37  # of CUdevice_attribute
_LONGEST_S = 20


def copy(least_launches: int, least_seconds: float) -> dict[str, float]:
    driver = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *arguments: object) -> None:
        if status := getattr(driver, name)(*arguments):
            raise OSError(f"{name} failed with CUDA error {status}")

    def get(name: str, *arguments: object) -> ctypes.c_void_p:
        call(name, ctypes.byref(result := ctypes.c_void_p()), *arguments)
        return result

    def number(name: str, *arguments: object) -> int:
        call(name, ctypes.byref(result := ctypes.c_int()), *arguments)
        return result.value

    call("cuInit", 0)
    device = number("cuDeviceGet", 0)
    call("cuCtxSetCurrent", get("cuDevicePrimaryCtxRetain", device))
    function = get("cuModuleGetFunction", get("cuModuleLoadData", PTX.encode()), KERNEL.encode())
    buffers = [get("cuMemAlloc_v2", ctypes.c_size_t(BYTES)) for _ in range(2)]
    parameters = (ctypes.c_void_p * 2)(*map(ctypes.addressof, buffers))
    shape = (BYTES // _THREAD_BYTES // _BLOCK, 1, 1, _BLOCK, 1, 1)
    launches, start = 0, time.monotonic()
    while launches < least_launches or time.monotonic() - start < least_seconds:
        for _ in range(_BATCH):
            call("cuLaunchKernel", function, *shape, 0, None, parameters, None)
        call("cuCtxSynchronize")
        launches += _BATCH
    seconds = time.monotonic() - start
    khz, bits = (number("cuDeviceGetAttribute", key, device) for key in (_MEMORY_KHZ, _BUS_BITS))
    # Memory transfers on both edges of its clock.
    return {"launches": launches, "seconds": seconds, "peak_bytes_s": 2 * khz * 1e3 * bits / 8}


if __name__ == "__main__":
    signal.alarm(_LONGEST_S)  # a driver can hang
    launches, seconds, path = sys.argv[1:]
    try:
        Path(path).write_text(json.dumps(copy(int(launches), float(seconds))))
    except OSError as error:
        Path(path).write_text(json.dumps({"problem": str(error)}))
