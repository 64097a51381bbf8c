"""`wattsweep.region` in a program on real PyTorch. Its CPU build has no queue to wait for."""

import json
import os
import subprocess
import sysconfig

import pytest

from tests.support.real_training import training_python
from tests.support.standin import StandIn

pytestmark = pytest.mark.slow

PROGRAM = f"""
import json, site, time, torch
site.addsitedir({sysconfig.get_path("purelib")!r})
import wattsweep

model = torch.compile(torch.nn.Linear(4, 4), backend="eager")
step = wattsweep.region("step", gpus=torch.device("cuda", 1))(lambda batch: model(batch).sum())
with wattsweep.region("epoch", gpus=torch.device("cuda")):
    for batch in torch.utils.data.DataLoader(torch.ones(12, 4), batch_size=4, num_workers=2):
        step(batch).backward()
    time.sleep(1)
totals = wattsweep.region_totals()
print(json.dumps({{name: [t.count, list(t.by_gpu), t.power_w] for name, t in totals.items()}}))
"""


def test_regions_take_its_devices_and_outlast_its_forks_and_its_compiler(tmp_path):
    argv = [training_python(), "-W", "error:wattsweep:RuntimeWarning", "-c", PROGRAM]
    gpus = StandIn(tmp_path / "nvml", 2)
    gpus.set(forced_power_w=300)
    env = os.environ | gpus.env | {"CUDA_VISIBLE_DEVICES": "0,1"}
    done = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    totals = json.loads(done.stdout)
    assert totals["epoch"] == [1, [gpus.uuids[0]], pytest.approx(300, rel=0.2)]
    assert totals["step"][:2] == [3, [gpus.uuids[1]]]
