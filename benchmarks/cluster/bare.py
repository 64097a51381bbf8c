"""Ray with nothing of ours in its actors. It joins the cluster as our relay does."""

import asyncio
import time
from itertools import cycle, islice

import ray

from wattsweep.cluster.node import RESOURCE_PREFIX
from wattsweep.engines.ray.child import serve_parent
from wattsweep.engines.ray.internals import RayNode, with_back_pressure


class Bare:
    def ready(self):
        return True

    def stream(self, payload, count):
        for _ in range(count):
            yield bytes(bytearray(payload))


async def _drain(actor, payload, count):
    stream = with_back_pressure(actor.stream, 64).remote(payload, count)
    async for reference in stream:
        await reference


async def _drain_all(actors, payload, count):
    await asyncio.gather(*(_drain(actor, payload, count) for actor in actors))


def _serve(connection, at_end):
    """Answers with the seconds that the actors took to start, and then to stream."""
    config, actor_count, payload, count = connection.recv()
    node = RayNode(config)
    at_end.callback(node.stop)
    node.connect()
    places = sorted(name for name in ray.cluster_resources() if name.startswith(RESOURCE_PREFIX))
    began_s = time.monotonic()
    actor_class = ray.remote(num_cpus=0)(Bare)
    actors = [
        actor_class.options(resources={place: 1}).remote()
        for place in islice(cycle(places), actor_count)
    ]
    ray.get([actor.ready.remote() for actor in actors])
    ready_s = time.monotonic()
    connection.send(ready_s - began_s)
    asyncio.run(_drain_all(actors, payload, count))
    connection.send(time.monotonic() - ready_s)


if __name__ == "__main__":
    serve_parent(_serve)
