"""All that leans on Ray's internals: private modules, underscore arguments, undocumented variables.

What keeps Ray from contacting other hosts, and what turns its token on, is required. What is marked
optional only saves time and memory, and is left out on a Ray that lacks what it needs.

The parent of a Ray process needs `ray_environment` too, so Ray is imported inside the functions.
"""

import json
import os
import re
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wattsweep.cluster.token import TOKEN_VARIABLE
from wattsweep_core.address import Address
from wattsweep_core.errors import InputError, WattsweepError
from wattsweep_core.interpreter import package_roots

# As in pyproject.toml. `make rays` traces the connections of each version.
RAY_MINOR_VERSIONS = range(57, 62)

_CALLER_VARIABLE = "WATTSWEEP_CALLER_ENVIRONMENT"
_BORROWED_VARIABLES = ("HOME", "PYTHONPATH", "OPENBLAS_NUM_THREADS", "ARROW_DEFAULT_MEMORY_POOL")
# Ray puts Unix sockets about 75 characters below its folder, and their paths end at 107.
_LONGEST_TEMP_PATH = 16
# Ray fails to import beside an `amdsmi` that lacks its library, as installed with Zeus.
# Ray or Arrow imports the others if it can, which would double the memory of every agent.
_HIDDEN_MODULES = ("amdsmi", "pandas", "pydantic", "starlette")
_OBJECT_STORE_BYTES = 256 * 2**20
_AGENTS_PER_NODE = 10_000


def new_private_folder() -> Path:
    temp = tempfile.gettempdir()
    parent = temp if len(temp) <= _LONGEST_TEMP_PATH else "/tmp"
    return Path(tempfile.mkdtemp(prefix="ws", dir=parent))


def ray_environment(folder: Path, caller: Mapping[str, str], token: str) -> dict[str, str]:
    """Prepares the private `folder`. Must be in force before Ray is imported."""
    # Finding this file is what stops Ray from asking cloud metadata services where it runs.
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    (folder / "token").write_text(token)
    hidden = folder / "hidden"
    hidden.mkdir(exist_ok=True)
    for module in _HIDDEN_MODULES:
        (hidden / f"{module}.py").write_text(f"raise ModuleNotFoundError(name={module!r})\n")
    # Actors do not inherit sys.path. Site-packages must not be moved ahead of the standard library.
    roots = [root for root in package_roots() if not root.endswith("-packages")]
    python_path = filter(None, [str(hidden), *roots, caller.get("PYTHONPATH")])
    return {
        **{k: v for k, v in caller.items() if not k.startswith("RAY_") and k != TOKEN_VARIABLE},
        _CALLER_VARIABLE: json.dumps({name: caller.get(name) for name in _BORROWED_VARIABLES}),
        "HOME": str(folder),
        "PYTHONPATH": os.pathsep.join(python_path),
        "RAY_TMPDIR": str(folder),
        # Without this, Ray finds its address by opening a socket towards a public DNS server.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
        # Under `uv run`, Ray would pack up the working directory and send it to every worker.
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN_PATH": str(folder / "token"),
        # A node that has lost its head gives up after this long, and so can join the next.
        "RAY_gcs_rpc_server_reconnect_timeout_s": "20",
        # Ray's usual 15 would starve the sampler on a busy node, and pass to the user's job.
        "RAY_worker_niceness": "0",
        # The node's memory is the job's business: Ray must not kill agents over it.
        "RAY_memory_monitor_refresh_ms": "0",
        # Optional. Nobody reads Ray's record of each call, which costs as much as the calls.
        "RAY_task_events_report_interval_ms": "0",
        # Optional. Above 100 kB, a few batches of samples would go through two object stores, at
        # six times the CPU time.
        "RAY_max_direct_call_object_size": str(2 * 2**20),
        # Optional. NumPy would start a spinning thread for each core in every agent.
        "OPENBLAS_NUM_THREADS": "1",
        # Optional. Arrow's own allocator reserves megabytes for an agent's few small batches.
        "ARROW_DEFAULT_MEMORY_POOL": "system",
    }


def private_folder() -> Path:
    """For a process that runs in `ray_environment`."""
    return Path(os.environ["RAY_TMPDIR"])


def restore_callers_environment() -> None:
    """For a worker that has started: workloads need the caller's home, for their caches."""
    for name, value in json.loads(os.environ.get(_CALLER_VARIABLE, "{}")).items():
        os.environ.pop(name, None)
        if value is not None:
            os.environ[name] = value


@dataclass(frozen=True)
class RayNodeConfig:
    head: Address  # a head that is given port 0 takes any free one
    own_ip: str
    is_head: bool
    resource: str | None = None  # what marks a node that offers GPUs
    ready_workers: int = 0  # started ahead of need, and at the same time


class RayNode:
    """A head or a member of a cluster, in child processes of this one.

    It is started as by `ray start`, which however looks its own address up by way of a public one.
    """

    def __init__(self, config: RayNodeConfig) -> None:
        import ray

        _check_version(ray.__version__)
        from ray._private.node import Node
        from ray._private.parameter import RayParams

        self._own_ip, self._temp_dir = config.own_ip, str(private_folder() / "ray")
        # Ray would ask Google's metadata service about whatever it takes for a TPU. Older versions
        # take any /dev/vfio group for one, such as a GPU that is passed through.
        resources = {"TPU": 0}
        if config.resource:
            resources[config.resource] = _AGENTS_PER_NODE
        parameters = RayParams(
            gcs_server_port=config.head.port if config.is_head else None,
            gcs_address=None if config.is_head else str(config.head),
            node_ip_address=config.own_ip,
            num_cpus=config.ready_workers,
            num_gpus=0,  # agents address their GPUs by UUID
            resources=resources,
            object_store_memory=_OBJECT_STORE_BYTES,
            temp_dir=self._temp_dir,
            include_dashboard=False,
        )
        _skip_unused_processes(parameters)
        try:
            self._node = Node(parameters, config.is_head, shutdown_at_exit=True, spawn_reaper=True)
        except (ray.exceptions.AuthenticationError, RuntimeError) as error:
            # Before 2.61, Ray quotes the first in a RuntimeError.
            if "AuthenticationError" in f"{type(error).__name__} {error}":
                raise InputError(
                    f"The cluster at {config.head} refused the token.",
                    "Use the same token as its head, by --token-file or WATTSWEEP_TOKEN.",
                ) from None
            if "Version mismatch" in str(error):
                raise InputError(
                    " ".join(str(error).split()) + ".",
                    "Install the same versions of Ray and Python on every machine.",
                ) from None
            raise

    def connect(self) -> None:
        """Makes this process a Ray driver, which needs a node on its own machine."""
        import ray

        # Optional. A Ray driver imports Arrow if it can, for tables that we never give it.
        sys.modules.setdefault("pyarrow", None)  # type: ignore[arg-type]
        ray.init(
            address=self._node.gcs_address,
            _node_ip_address=self._own_ip,
            _temp_dir=self._temp_dir,
            log_to_driver=False,
        )

    def dead_processes(self) -> list[str]:
        """Of those that a node cannot do without."""
        return [name for name, _ in self._node.dead_processes() if name in ("raylet", "gcs_server")]

    def stop(self) -> None:
        import ray

        ray.shutdown()
        self._node.kill_all_processes(check_alive=False, allow_graceful=True, wait=True)


def with_back_pressure(generator_method: Any, unread_items: int) -> Any:
    """An actor's method that waits whenever so many of its items have not been read."""
    return generator_method.options(_generator_backpressure_num_objects=unread_items)


def _check_version(version: str) -> None:
    """Another Ray may ignore our variables: it could contact other hosts, or ask for no token."""
    minor = re.match(r"2\.(\d+)\.", version)
    if minor is None or int(minor[1]) not in RAY_MINOR_VERSIONS:
        allowed = f"ray>=2.{RAY_MINOR_VERSIONS.start},<2.{RAY_MINOR_VERSIONS.stop}"
        raise WattsweepError(
            f"Ray {version} is installed, and wattsweep is not tested with it.",
            f"Run `pip install '{allowed}'`. On one node, --engine inline works without Ray.",
        )


def _skip_unused_processes(parameters: Any) -> None:
    """Optional. Keeps Ray from starting five Python processes, each of which imports all of Ray.

    They serve its autoscaler, logs, dashboard, usage reports and runtime environments. A raylet
    crashes if one of its two is not up within 15 s, as happens on a busy node.
    """
    try:
        from ray._private import node, services
        from ray._private.services import start_ray_process
        from ray._raylet import (
            DASHBOARD_AGENT_LISTEN_PORT_NAME,
            METRICS_AGENT_PORT_NAME,
            METRICS_EXPORT_PORT_NAME,
            RUNTIME_ENV_AGENT_PORT_NAME,
            persist_port,
        )
    except ImportError:
        return
    ports = {
        METRICS_AGENT_PORT_NAME: -1,  # not in use
        METRICS_EXPORT_PORT_NAME: -1,
        DASHBOARD_AGENT_LISTEN_PORT_NAME: -1,
        RUNTIME_ENV_AGENT_PORT_NAME: 9,  # must be a port; dialled only for a runtime environment
    }
    helper_flags = ("--dashboard_agent_command", "--runtime_env_agent_command")

    def start_with_idle_helpers(command: list[str], *arguments: Any, **options: Any) -> Any:
        flags = dict(word.partition("=")[::2] for word in command)
        if flags.keys() >= {"--session_dir", "--node_id", *helper_flags}:  # a raylet
            for name, port in ports.items():
                persist_port(flags["--session_dir"], flags["--node_id"], name, port)
            command = [word for word in command if not word.startswith(helper_flags)]
            # A raylet lives only as long as these two, and ends them by closing their input.
            command += [f'{flag}=/bin/sh -c "exec cat" sh' for flag in helper_flags]
        return start_ray_process(command, *arguments, **options)

    services.start_ray_process = start_with_idle_helpers
    node.Node.start_api_server = lambda *arguments, **options: None
    parameters.no_monitor = True
    parameters.include_log_monitor = False
