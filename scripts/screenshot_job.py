"""A job for the simulated driver: screenshot_job.py MIB BUSY_PERCENT"""

import ctypes
import sys
import time
from ctypes import byref, c_size_t, c_uint64, c_void_p

PERIOD_SECONDS = 0.1

mib, busy = int(sys.argv[1]), int(sys.argv[2]) / 100
cuda = ctypes.CDLL("libcuda.so.1")
context, module, kernel = c_void_p(), c_void_p(), c_void_p()
length_ns = c_uint64(int(busy * PERIOD_SECONDS * 1e9))
arguments = (c_void_p * 1)(ctypes.addressof(length_ns))


def call(function: str, *values: object) -> None:
    if status := cuda[function](*values):
        sys.exit(f"{function} failed with {status}")


call("cuInit", 0)
call("cuDevicePrimaryCtxRetain", byref(context), 0)
call("cuCtxSetCurrent", context)
call("cuMemAlloc_v2", byref(c_uint64()), c_size_t(mib << 20))
call("cuModuleLoadData", byref(module), b".version 7.0\n.target sm_70\n.entry busy(.param .u64 n)")
call("cuModuleGetFunction", byref(kernel), module, b"busy")
print(f"Training in {mib} MiB", flush=True)
# It ends by itself, should the script that started it be killed.
for _ in range(int(3600 / PERIOD_SECONDS)):
    call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None)
    call("cuCtxSynchronize")
    time.sleep((1 - busy) * PERIOD_SECONDS)
