"""Builds one workload, then runs it whenever the agent says so."""

import json
import os
import select
import socket
import sys
from contextlib import suppress
from typing import Any

from wattsweep_core.plain import to_plain
from wattsweep_core.specs import KernelSpec
from wattsweep_workloads.catalogue import instantiate
from wattsweep_workloads.runner.batches import make_batch, run_batches
from wattsweep_workloads.runner.cupy_device import open_device
from wattsweep_workloads.runner.protocol import CONNECTION_FD, Word, explain, send
from wattsweep_workloads.workload import require_fit


def _receive(connection: socket.socket) -> list[Any]:
    # Unbuffered, so that `select` sees a STOP that came right behind its START.
    with connection.makefile("rb", buffering=0) as lines:
        line = lines.readline()
    if not line:
        raise ConnectionError
    message: list[Any] = json.loads(line)
    return message


def _serve(connection: socket.socket, spec: KernelSpec) -> None:
    device = open_device()
    cuda = device.xp.cuda
    workload = instantiate(spec, device.hardware())
    require_fit(spec.name, workload, device.free_bytes())
    # A blocking stream also waits for what other libraries put on the default stream.
    with cuda.Stream(non_blocking=workload.capturable):
        # A graph holds addresses only, so `built` must keep the arrays alive.
        built = workload.build(device)
        batch = make_batch(cuda, built.step, capturable=workload.capturable)
        send(connection, Word.READY, to_plain(workload.work()), batch.duration_s)

        def has_message() -> bool:
            return bool(select.select([connection], [], [], 0)[0])

        done = 0
        while True:
            if _receive(connection)[0] == Word.STOP:
                send(connection, Word.IDLE)
                continue
            for event in run_batches(cuda, batch, done, has_message):
                send(connection, Word.PROGRESS, *event)
            done = int(event.done)


def main() -> None:
    # For a user's relative paths. The folder may be gone, or closed to this user.
    with suppress(OSError):
        os.chdir(sys.argv[1])
    connection = socket.socket(fileno=CONNECTION_FD)
    connection.set_inheritable(False)
    word, *details = _receive(connection)
    try:
        if word == Word.CHECK:
            open_device()
            send(connection, Word.READY)
        else:
            _serve(connection, KernelSpec(*details))
    except (Exception, SystemExit) as error:
        with suppress(ConnectionError):
            send(connection, *explain(details[0] if details else "CUDA", error))
    # After a sticky error CuPy's destructors only raise it again.
    os._exit(0)


main()
