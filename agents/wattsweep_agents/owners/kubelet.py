"""Asks the kubelet's pod resources service which pod has which GPU. It needs no API token."""

import os
import re
from collections.abc import Sequence, Set
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from wattsweep_agents.backends.hardware import Layout
from wattsweep_agents.owners.owner import Allocations, Device, Kind, Owner
from wattsweep_core.errors import InputError, WattsweepError
from wattsweep_core.text import some_of

_LIST = "/v1.PodResourcesLister/List"
_TIMEOUT_S = 10.0
_OPTIONS = (
    ("grpc.default_authority", "localhost"),  # in place of the socket's path, which is no host
    ("grpc.max_receive_message_length", 16 << 20),  # as the kubelet's own client has
)
# The part of k8s.io/kubelet/pkg/apis/podresources/v1/api.proto that is read. [] is "repeated".
_MESSAGES = {
    "Response": {1: "pod_resources Pod[]"},
    "Pod": {1: "name string", 2: "namespace string", 3: "containers Container[]"},
    "Container": {2: "devices Devices[]", 5: "dynamic_resources Claim[]"},
    "Devices": {1: "resource_name string", 2: "device_ids string[]"},
    "Claim": {4: "claim_resources ClaimedDevice[]"},
    "ClaimedDevice": {2: "driver_name string", 4: "device_name string"},
}
# NVIDIA's plug-in adds ::N for a replica, and GKE's /vgpuN.
_REPLICA = re.compile(r"(::|/vgpu)\d+$")
_DRA_DRIVER = "gpu.nvidia.com"


def _response_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="pod_resources.proto", syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for number, text in fields.items():
            name, kind = text.removesuffix("[]").split()
            field = message.field.add(name=name, number=number)
            field.label = field.LABEL_REPEATED if text.endswith("[]") else field.LABEL_OPTIONAL
            if kind == "string":
                field.type = field.TYPE_STRING
            else:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Response"))


class Kubelet:
    def __init__(self, socket: Path) -> None:
        # A socket may be away while the kubelet restarts, but its folder stays.
        if socket.is_dir() if os.access(socket, os.F_OK) else not os.path.isdir(socket.parent):
            raise InputError(
                f"There is no kubelet socket at {socket}.",
                "Run as root on a Kubernetes node, or name the socket with --kubelet-socket.",
            )
        self._socket = socket.absolute()
        self._response = _response_class()

    def may_have_changed(self, process_ids: Set[int]) -> bool:
        return True  # asking is cheap, and troubles no other node

    def allocations(self, layouts: Sequence[Layout], process_ids: Set[int]) -> Allocations:
        devices, found, unplaced = _devices_by_id(layouts), Allocations(), []
        for pod in self._list().pod_resources:
            owner = Owner(Kind.POD, pod_namespace=pod.namespace, pod_name=pod.name)
            for resource, device_id in sorted(_held_devices(pod)):
                device = devices.get(_REPLICA.sub("", device_id))
                # Any plug-in may hand out GPUs, but a bare number could be any kind of device.
                is_gpu = resource.startswith(("nvidia.com/gpu", "nvidia.com/mig", _DRA_DRIVER))
                if device and (is_gpu or device_id.startswith(("GPU-", "MIG-"))):
                    is_part = device.is_slice or bool(_REPLICA.search(device_id))
                    found.add(device.board_uuid, owner, device.size, is_part)
                elif is_gpu:
                    unplaced.append(f"{device_id} of {pod.namespace}/{pod.name}")
        if unplaced:
            found.problem = f"The kubelet lists devices that match no GPU: {some_of(unplaced)}."
        return found

    def _list(self) -> Any:
        # A new channel each time, since an old one waits up to minutes to reconnect.
        with grpc.insecure_channel(f"unix:{self._socket}", _OPTIONS) as channel:
            call = channel.unary_unary(_LIST, response_deserializer=self._response.FromString)
            try:
                return call(b"", timeout=_TIMEOUT_S)
            except grpc.RpcError as error:
                raise WattsweepError(
                    f"The kubelet gave no list of pods at {self._socket}: {error.details()}.",
                    "Check that it runs, and that this user may open the socket, which is root's.",
                ) from None


def _held_devices(pod: Any) -> set[tuple[str, str]]:
    """A set, since a device can pass from an init container to another of the same pod."""
    held = set()
    for container in pod.containers:
        for devices in container.devices:
            held |= {(devices.resource_name, each) for each in devices.device_ids}
        for claim in container.dynamic_resources:
            held |= {(each.driver_name, each.device_name) for each in claim.claim_resources}
    return held


def _devices_by_id(layouts: Sequence[Layout]) -> dict[str, Device]:
    """By each name that a device plug-in may use."""
    devices = {}
    for index, layout in enumerate(layouts):
        file = f"nvidia{layout.minor_number}"
        devices[layout.uuid] = devices[file] = Device(layout.uuid)
        if layout.minor_number == index:  # the DRA driver's versions differ in which they mean
            devices[f"gpu-{index}"] = Device(layout.uuid)
        for part in layout.slices:
            device = Device(layout.uuid, part.size, is_slice=True)
            devices[part.uuid] = devices[f"{file}/gi{part.gpu_instance_id}"] = device
    return devices
