"""Nodes without Ray, for what does not depend on it. Each has one GPU of the same stand-in library.

with nodes_in_process(tmp_path) as nodes:
    wattsweep.measure(command=[...], launch="each", **nodes.options)
"""

import os
import pickle
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

from tests.support.standin import StandIn
from wattsweep.cluster.node import NodeReport
from wattsweep.engines.inline import InlineEngine
from wattsweep.engines.spanning.server import NodeServer
from wattsweep_agents.backends import hardware
from wattsweep_agents.backends.real import JobSite
from wattsweep_core.threads import in_daemon_thread


class Nodes(InlineEngine):
    """It takes RayEngine's place. Calls are pickled and run side by side, as in an actor."""

    def __init__(self, folder, gpus, names):
        super().__init__()
        self.gpus, self.node_channel = gpus, self
        self.options = {"address": "127.0.0.1"}  # nothing connects to it
        self._folder = folder
        self._servers = {name: NodeServer() for name in names}

    @property
    def locks(self):
        return [self.gpus.state(gpu).core_lock for gpu in range(len(self._servers))]

    def survey(self, *_, **__):
        env = {"PATH": os.environ["PATH"], **self.gpus.env}
        return [
            NodeReport(
                JobSite(name, False, None, str(self._folder), env),
                (replace(gpu, node=name),),
                (),
                address="127.0.0.1",
            )
            for name, gpu in zip(self._servers, hardware.discover(), strict=True)
        ]

    def keep_only(self, gpu_uuids):
        pass

    def call(self, node, method, *arguments):
        serve = getattr(self._servers[node], method)
        return in_daemon_thread(lambda: _copy(serve(*_copy(arguments))))


def _copy(value):
    return pickle.loads(pickle.dumps(value))


@contextmanager
def nodes_in_process(folder, names=("a", "b")):
    with StandIn(folder / "nvml", gpus=len(names)).activate() as gpus:
        nodes = Nodes(folder, gpus, names)
        with (
            mock.patch.dict(os.environ, WATTSWEEP_TOKEN="t" * 16),
            mock.patch("wattsweep.engines.ray.engine.RayEngine", return_value=nodes),
        ):
            yield nodes
