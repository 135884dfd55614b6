"""Stands in for NVIDIA's device plugin: offers a simulated machine's cards to the node's kubelet.

Usage: device_plugin.py MACHINE_FOLDER. The field numbers are those of the kubelet's device plugin
API, v1beta1."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

FOLDER = Path("/var/lib/kubelet/device-plugins")
SOCKET = FOLDER / "nvidia-gpu.sock"
UUIDS = [line.split(b"\t")[0] for line in Path(sys.argv[1], "cards").read_bytes().splitlines()]
VARINT, BYTES = 0, 2


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, *values):
    """Encodes a field of strings or messages, once for each value."""
    return b"".join(varint(number << 3 | BYTES) + varint(len(value)) + value for value in values)


def read_varint(stream):
    byte = next(stream)
    return byte if byte < 128 else byte & 127 | read_varint(stream) << 7


def values_of(number, message):
    found, stream = [], iter(message)
    for key in stream:
        value = read_varint(stream)
        if key & 7 == BYTES:
            value = bytes(next(stream) for _ in range(value))
        if key >> 3 == number:
            found.append(value)
    return found


# get_preferred_allocation_available
OPTIONS = bytes([2 << 3 | VARINT, True])


def list_and_watch(_, context):
    yield field(1, *(field(1, uuid) + field(2, b"Healthy") for uuid in UUIDS))
    ended = threading.Event()
    if context.add_callback(ended.set):
        ended.wait()


def prefer(container):
    """The highest index first, to catch whoever assumes which card a pod is given."""
    available, required = values_of(1, container), values_of(2, container)
    others = [uuid for uuid in reversed(UUIDS) if uuid in available and uuid not in required]
    return field(1, *(required + others)[: sum(values_of(3, container))])


def allocate(container):
    uuids = b",".join(values_of(1, container))
    return field(1, field(1, b"NVIDIA_VISIBLE_DEVICES") + field(2, uuids))


def for_each_container(answer):
    return grpc.unary_unary_rpc_method_handler(
        lambda request, _: field(1, *map(answer, values_of(1, request)))
    )


METHODS = {
    "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: OPTIONS),
    "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
    "GetPreferredAllocation": for_each_container(prefer),
    "Allocate": for_each_container(allocate),
}


def register():
    names = field(1, b"v1beta1") + field(2, SOCKET.name.encode()) + field(3, b"nvidia.com/gpu")
    with grpc.insecure_channel(f"unix://{FOLDER}/kubelet.sock") as channel:
        channel.unary_unary("/v1beta1.Registration/Register")(names + field(4, OPTIONS), timeout=30)


def serve():
    """Returns when the socket is gone, which is how a kubelet says that it has started anew."""
    handler = grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", METHODS)
    server = grpc.server(ThreadPoolExecutor(4), [handler])
    server.add_insecure_port(f"unix://{SOCKET}")
    server.start()
    try:
        register()
        while SOCKET.exists():
            time.sleep(0.25)
    except grpc.RpcError as error:
        print("cannot register:", error.details(), flush=True)
    server.stop(None).wait()


while True:
    if (FOLDER / "kubelet.sock").exists():
        serve()
    time.sleep(0.1)
