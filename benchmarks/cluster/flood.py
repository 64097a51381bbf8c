"""A simulated GPU whose agent sends samples as fast as they are taken from it."""

from dataclasses import dataclass

import numpy as np

from wattsweep_agents.agent import Agent
from wattsweep_agents.backends.simulated.gpu import SimulatedGpu, simulated_gpus
from wattsweep_agents.messages import Finished, RunTrial, Samples, to_ipc
from wattsweep_agents.sampling.trace import SAMPLE_COLUMNS, Trace
from wattsweep_core.reading import Reading
from wattsweep_core.schema import points_to_batch


def sample_batch(rows: int) -> bytes:
    values = np.random.default_rng(0).integers(0, 2000, (rows, len(SAMPLE_COLUMNS)))
    gpu = simulated_gpus("a100", seed=0)[0].info
    return to_ipc(Trace(samples=values.astype(float)).to_batch("c0-t00001", gpu, 0.0))


@dataclass(frozen=True)
class Flooding(SimulatedGpu):
    rows: int = 0
    batches: int = 0

    def open(self):
        usual, payload = Agent.perform, sample_batch(self.rows)

        def perform(agent, request, peers, emit):
            if not isinstance(request, RunTrial):
                return usual(agent, request, peers, emit)
            for _ in range(self.batches):
                # A copy, or pickle would send batches that travel together only once.
                emit(Samples(self.info.uuid, bytes(bytearray(payload)), Reading(), None))
            row = points_to_batch([request.blank_point(self.info)])
            return Finished(self.info.uuid, to_ipc(row))

        Agent.perform = perform  # this process is the actor of this GPU alone
        return super().open()
