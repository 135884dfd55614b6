"""Stands in for NVIDIA's device plugin: offers a simulated machine's cards to the node's kubelet.

Usage: device_plugin.py DEVICES_FILE. The field numbers are those of the kubelet's device plugin
API, v1beta1."""

import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

FOLDER = Path("/var/lib/kubelet/device-plugins")
DEVICES = Path(sys.argv[1])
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


def allocate(container):
    uuids = b",".join(values_of(1, container))
    return field(1, field(1, b"NVIDIA_VISIBLE_DEVICES") + field(2, uuids))


def for_each_container(answer):
    return grpc.unary_unary_rpc_method_handler(
        lambda request, _: field(1, *map(answer, values_of(1, request)))
    )


class Plugin:
    """Serves one resource."""

    def __init__(self, resource, devices):
        self.resource = f"nvidia.com/{resource}"
        self.socket = FOLDER / f"nvidia-{resource}.sock"
        self.uuids = [each["uuid"].encode() for each in devices if each["resource"] == resource]
        methods = {
            "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: OPTIONS),
            "ListAndWatch": grpc.unary_stream_rpc_method_handler(self.list_and_watch),
            "GetPreferredAllocation": for_each_container(self.prefer),
            "Allocate": for_each_container(allocate),
        }
        handler = grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)
        self.server = grpc.server(ThreadPoolExecutor(4), [handler])
        self.server.add_insecure_port(f"unix://{self.socket}")
        self.server.start()

    def list_and_watch(self, _, context):
        yield field(1, *(field(1, uuid) + field(2, b"Healthy") for uuid in self.uuids))
        ended = threading.Event()
        if context.add_callback(ended.set):
            ended.wait()

    def prefer(self, container):
        """The highest index first, to catch whoever assumes which card a pod is given."""
        available, required = values_of(1, container), values_of(2, container)
        others = [uuid for uuid in self.uuids[::-1] if uuid in available and uuid not in required]
        return field(1, *(required + others)[: sum(values_of(3, container))])

    def register(self):
        request = field(1, b"v1beta1") + field(2, self.socket.name.encode())
        request += field(3, self.resource.encode()) + field(4, OPTIONS)
        with grpc.insecure_channel(f"unix://{FOLDER}/kubelet.sock") as channel:
            channel.unary_unary("/v1beta1.Registration/Register")(request, timeout=30)


def serve(devices):
    """Returns when a socket is gone, which is how a kubelet says that it has started anew."""
    resources = {device["resource"] for device in devices} - {None}
    plugins = [Plugin(resource, devices) for resource in resources]
    try:
        for plugin in plugins:
            plugin.register()
        DEVICES.with_name("registered").touch()
        while all(plugin.socket.exists() for plugin in plugins):
            time.sleep(0.25)
    except grpc.RpcError as error:
        print("cannot register:", error.details(), flush=True)
    for plugin in plugins:
        plugin.server.stop(None).wait()


while True:
    if (FOLDER / "kubelet.sock").exists():
        serve(json.loads(DEVICES.read_text()))
    time.sleep(0.1)
