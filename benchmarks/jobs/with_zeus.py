"""The stand-in's training job under Zeus's power-limit optimiser, with its default options.

with_zeus.py LIMIT TRAINING_PY LIBRARY SHAPE_AS_JSON
"""

import json
import os
import sys

from zeus.monitor import ZeusMonitor
from zeus.optimizer import power_limit
from zeus.optimizer.power_limit import GlobalPowerLimitOptimizer, MaxSlowdownConstraint

limit, script, library, shape = sys.argv[1:]
sys.path.insert(0, os.path.dirname(script))

from training import Training  # noqa: E402

# One process, and no framework to wait for: the job's steps wait for the GPU themselves.
power_limit.is_distributed = lambda: False
power_limit.all_reduce = lambda values, operation: values
monitor = ZeusMonitor(gpu_indices=[0], cpu_indices=[])
monitor.begin_window = lambda key, begin=monitor.begin_window: begin(key, sync_execution=False)
monitor.end_window = lambda key, end=monitor.end_window, **more: end(key, False, **more)
optimizer = GlobalPowerLimitOptimizer(monitor, MaxSlowdownConstraint(1 + float(limit)))


class WithZeus(Training):
    def _train(self):
        optimizer.on_step_begin()
        super()._train()

    def _pause_if_due(self, pause):
        if self._step % pause["every"] == 0:
            optimizer.on_epoch_end()  # so that it does not take the pause for steps
        super()._pause_if_due(pause)


sys.exit(WithZeus(library, json.loads(shape)).run())
