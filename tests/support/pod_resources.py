"""A stand-in for the kubelet's pod resources socket: a real gRPC server.

Its answers are encoded here field by field, after Kubernetes's podresources/v1/api.proto, and share
nothing with the reader's description of them. They hold the fields that the reader has no use for.
"""

import time
from concurrent.futures import ThreadPoolExecutor

import grpc


def _varint(number):
    low, rest = number & 0x7F, number >> 7
    return bytes([low | 0x80]) + _varint(rest) if rest else bytes([low])


def _field(number, *values):
    """A number, a text, or a message made of the given fields."""
    if isinstance(values[0], int):
        return _varint(number << 3) + _varint(values[0])
    body = values[0].encode() if isinstance(values[0], str) else b"".join(values)
    return _varint(number << 3 | 2) + _varint(len(body)) + body


def _container(name, resource, device_ids):
    numa = _field(1, _field(1, 1))
    fields = [_field(1, name), _field(3, _varint(2) + _varint(300))]
    fields.append(_field(2, _field(1, "rdma/hca"), _field(2, "0"), _field(2, "nvidia0")))
    fields.append(_field(4, _field(1, "memory"), _field(2, 1 << 34), _field(3, numa)))
    for each in device_ids:
        if "/" in resource:
            fields.append(_field(2, _field(1, resource), _field(2, each), _field(3, numa)))
        else:  # a driver of Dynamic Resource Allocation
            device = _field(4, _field(2, resource), _field(3, "pool"), _field(4, each))
            fields.append(_field(5, _field(2, "claim"), _field(3, "team"), device))
    return _field(3, *fields)


class PodResources:
    """Change `pods` by `add` and `remove`. Closing it and entering it again is a restart."""

    def __init__(self, socket):
        self.socket, self.delay_s = socket, 0
        self._pods = {}
        self.add("kube-system/kube-proxy")

    def add(self, pod, *device_ids, resource="nvidia.com/gpu"):
        """`pod` is NAMESPACE/NAME. Its init container is listed with the first device too."""
        namespace, name = pod.split("/")
        containers = (
            _container("init", resource, device_ids[:1]),
            _container("main", resource, device_ids),
        )
        encoded = _field(1, _field(1, name), _field(2, namespace), *containers)
        self._pods = self._pods | {pod: encoded}

    def remove(self, pod):
        self._pods = {name: encoded for name, encoded in self._pods.items() if name != pod}

    def _list(self, request, context):
        time.sleep(self.delay_s)
        return b"".join(self._pods.values())

    def __enter__(self):
        methods = {"List": grpc.unary_unary_rpc_method_handler(self._list)}
        service = grpc.method_handlers_generic_handler("v1.PodResourcesLister", methods)
        self._server = grpc.server(ThreadPoolExecutor(2), [service])
        self._server.add_insecure_port(f"unix:{self.socket}")
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(0).wait()
