"""A task without the SDK: it evaluates each line that comes on the socket named by its argument."""

import ctypes
import hashlib
import http.client
import json
import os
import socket
import sys
import threading


class Connection(http.client.HTTPConnection):
    def connect(self):
        path = os.open(os.environ["GPUSLICE_JOB_SOCKET"], os.O_PATH)
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(f"/proc/self/fd/{path}")


def send(method, path, body=None):
    connection = Connection("gpuslice")
    token = {"Authorization": f"Bearer {os.environ['GPUSLICE_JOB_TOKEN']}"}
    data = body if body is None or isinstance(body, bytes) else json.dumps(body)
    connection.request(method, f"/api/v1/{path}", data, token)
    return connection.getresponse()


def api(method, path, body=None):
    return json.loads(send(method, path, body).read() or "null")


def give(text, final=False):
    digest = hashlib.sha256(text.encode()).hexdigest()
    api("PUT", f"blobs/{digest}", text.encode())
    return api("PUT", "task/result", {"blob": digest, "final": final}) or digest


def listen():
    global ends
    ends = send("GET", "task/ends")


def next_end():
    return json.loads(ends.readline())


def use_gpu():
    global cuda
    cuda = ctypes.CDLL("libcuda.so.1")
    return cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)


def leave_gpu():
    return cuda.cuDevicePrimaryCtxRelease_v2(0)


def use_gpu_meanwhile():
    threading.Thread(target=lambda: results.append(use_gpu()), daemon=True).start()


results = []
line = socket.socket(socket.AF_UNIX)
line.connect("\0" + sys.argv[1])
for expression in line.makefile():
    line.sendall(json.dumps(eval(expression)).encode() + b"\n")
