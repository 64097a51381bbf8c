"""A job on several nodes for the stand-in library. After each step, all wait for the slowest.

    lockstep.py FOLDER WORK,WORK,.. [STEPS]

It has one process on each node, which finds the others by NODE_RANK, NNODES, MASTER_ADDR and
MASTER_PORT. Each WORK is one node's for a step, in seconds at the top clocks. The last node is
rank 0, and reports the steps. It runs for STEPS, or until FOLDER holds a file `stop`. Each node
logs to FOLDER when it starts and ends.
"""

import ctypes
import itertools
import os
import socket
import sys
import time

import job

_GO_ON, _STOP = b"+", b"."


def connect(node, nodes):
    """The first node has a link to every other, and those have one to the first."""
    place = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    if node == 0:
        server = socket.create_server(place)
        return [server.accept()[0] for _ in range(nodes - 1)]
    while True:
        try:
            return [socket.create_connection(place)]
        except ConnectionRefusedError:
            time.sleep(0.05)


def meet(links, word):
    """Returns the first node's word, which the others give as None."""
    if word is None:
        links[0].sendall(_GO_ON)
        return links[0].recv(1) or sys.exit("the first node is gone")
    for link in links:
        link.recv(1)
    for link in links:
        link.sendall(word)
    return word


def main(folder, works, steps="inf"):
    node, nodes = int(os.environ["NODE_RANK"]), int(os.environ["NNODES"])
    os.environ["RANK"] = str(nodes - 1 - node)
    import wattsweep

    def log(text):
        with open(f"{folder}/node{node}", "a") as file:
            print(text, file=file)

    driver = os.environ.get("LD_LIBRARY_PATH", "/run/driver").split(":")[0]
    library = ctypes.CDLL(f"{driver}/libnvidia-ml.so.1")
    contexts = [job.Context(library, gpu) for gpu in job.visible_indices(driver)]
    links = connect(node, nodes)
    log("start")
    for step in itertools.count(1):
        for context in contexts:
            context.start(float(works.split(",")[node]))
        for context in contexts:
            context.wait()
        word = _STOP if step >= float(steps) or os.path.exists(f"{folder}/stop") else _GO_ON
        word = meet(links, word if node == 0 else None)
        wattsweep.step()
        if word == _STOP:
            break
    log("end")
    print(f"node {node} of {nodes} made {step} steps")


if __name__ == "__main__":
    main(*sys.argv[1:])
