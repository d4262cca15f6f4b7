"""Stands in for the calls of CuPy 14 that the dwarfs make, and runs the kernels on OpenCL."""

import ctypes
import os
import time
from types import SimpleNamespace

import numpy as np
import pyopencl as cl

from counterd.studies.dwarfs.devices.opencl import OpenClDevice, listed

context = cl.Context([dict(listed())[os.environ["STAND_IN_OPENCL"].partition(":")[2]]])
queue = cl.CommandQueue(context)


class MemoryPointer:
    def __init__(self, size):
        self.buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, size)

    def copy_from_host(self, mem, size):
        cl.enqueue_copy(queue, self.buffer, (ctypes.c_char * size).from_address(mem))

    def copy_to_host(self, mem, size):
        cl.enqueue_copy(queue, (ctypes.c_char * size).from_address(mem), self.buffer)

    def copy_from_device(self, src, size):
        cl.enqueue_copy(queue, self.buffer, src.buffer, byte_count=size)


def empty(shape, dtype):
    return SimpleNamespace(data=MemoryPointer(shape * np.dtype(dtype).itemsize))


class RawKernel:
    __slots__ = ("kernel", "preferred_shared_memory_carveout")

    def __init__(self, kernel):
        self.kernel = kernel

    def __call__(self, grid, block, args):
        assert self.kernel.function_name == "probe" or self.preferred_shared_memory_carveout == 25
        plain = [each if isinstance(each, np.generic) else each.data.buffer for each in args]
        self.kernel(queue, (grid[0] * block[0], grid[1]), (block[0], 1), *plain)


class RawModule:
    def __init__(self, *, code):
        from counterd.studies.dwarfs.devices.cuda import CudaDevice

        self.code = code.replace(CudaDevice.prelude, OpenClDevice.prelude)

    def compile(self):
        self.program = cl.Program(context, self.code).build()

    def get_function(self, name):
        return RawKernel(cl.Kernel(self.program, name))


class Event:
    def record(self):
        queue.finish()
        self.at = time.perf_counter()


cuda = SimpleNamespace(
    Device=lambda number: SimpleNamespace(use=lambda: None),
    Event=Event,
    get_elapsed_time=lambda start, end: (end.at - start.at) * 1e3,
    runtime=SimpleNamespace(
        getDeviceCount=lambda: 1,
        getDeviceProperties=lambda number: {"name": b"Stand-in GPU", "maxThreadsPerBlock": 1024},
        deviceSynchronize=queue.finish,
    ),
)
