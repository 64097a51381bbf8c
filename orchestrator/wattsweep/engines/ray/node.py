"""The child of `wattsweep agent` that holds its Ray node. It ends if that node dies."""

from contextlib import ExitStack

from wattsweep.engines.ray.child import Parent, serve_parent
from wattsweep.engines.ray.internals import RayNode

_WATCH_S = 0.5


def _hold_node(parent: Parent, at_end: ExitStack) -> None:
    node = RayNode(parent.recv())
    at_end.callback(node.stop)
    parent.send(True)
    while not parent.poll(_WATCH_S):
        if dead := node.dead_processes():
            print(f"Its {dead[0]} ended.", flush=True)
            return


if __name__ == "__main__":
    serve_parent(_hold_node)
