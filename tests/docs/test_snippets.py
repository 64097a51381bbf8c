"""Runs each page's Python in order, after code that defines what the page leaves to its reader."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.docs.pages import PAGES, blocks
from tests.support.real_training import training_python
from tests.support.standin import StandIn
from wattsweep_workloads import step

pytestmark = pytest.mark.slow

# What runs before a page's code, and what must hold after it.
AROUND = {
    "progress.md": (
        """
import lightning, torch, transformers, wattsweep
model, args = torch.nn.Linear(1, 1), transformers.TrainingArguments("out", use_cpu=True)
batches, train, evaluate = range(3), print, print
torch.cuda.synchronize = print
""",
        "save(); assert len(open('steps').readlines()) == 3 + 2 + 2",
    ),
    "python.md": ("", "assert points.num_rows > 24"),
    "recommendations.md": (
        "import wattsweep\n"
        "wattsweep.sweep(workloads='stream', simulate='a100', engine='inline', out='RUN')",
        "assert answer.energy_saving > 0",
    ),
    "regions.md": (
        "import time\ndef evaluate(): time.sleep(0.5)",
        "assert r.power_w > 0 and wattsweep.open_run('runs/regions').points",
    ),
    "workloads.md": (
        "import sys, unittest.mock\nsys.modules['cupy'] = unittest.mock.MagicMock()",
        "step, work = product(2); step(); assert work == {'flops': 16}",
    ),
}


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if blocks(page, "python")])
def test_the_python_of(name, tmp_path):
    before, after = AROUND[name]
    python = sys.executable
    if name == "progress.md":
        python = training_python()
        shutil.copy(step.__file__, tmp_path / "wattsweep.py")
    (tmp_path / "steps").touch()
    (tmp_path / "page.py").write_text("\n".join([before, *blocks(PAGES[name], "python"), after]))
    env = os.environ | StandIn(tmp_path / "nvml").env
    env |= {"WATTSWEEP_STEP_FILE": "steps", "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(
        [python, "page.py"], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
