"""Takes an amount of each GPU in turn, and holds it until the file $GATE exists, if one is named.

An amount is MiB, or a percentage of what the job sees. It loads quickly, so many can run at once.
"""

import ctypes
import os
import sys
import time

cuda = ctypes.CDLL("libcuda.so.1")
assert cuda.cuInit(0) == 0
for device, amount in enumerate(sys.argv[1:]):
    context, address, total = ctypes.c_void_p(), ctypes.c_uint64(), ctypes.c_size_t()
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), device) == 0
    cuda.cuCtxSetCurrent(context)
    cuda.cuDeviceTotalMem_v2(ctypes.byref(total), device)
    size = total.value * int(amount[:-1]) // 100 if amount.endswith("%") else int(amount) << 20
    if cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size)):
        sys.exit("out of memory")
print("holding", flush=True)
while "GATE" in os.environ and not os.path.exists(os.environ["GATE"]):
    time.sleep(0.02)
