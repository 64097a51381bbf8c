"""Jobs on real PyTorch, from tests/training/jobs, in the environment of `make training`."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

from tests.support.skipping import skip_or_fail_in_ci
from wattsweep_workloads import step

_ROOT = Path(__file__).parents[2]
_PYTHON = _ROOT / ".venv-training" / "bin" / "python"
_OPTIONS = {
    "work": 0.05,  # of a batch, in seconds at the top clocks
    "epochs": 10_000,
    "batches": 40,
    "accumulate": 1,
    "eval_batches": 10,
    "save_s": 0.5,
    "callback": False,
}


def training_python():
    if not (_PYTHON.parents[1] / ".installed").exists():
        skip_or_fail_in_ci("needs PyTorch, Transformers and Lightning: run `make training`")
    return str(_PYTHON)


class RealTraining:
    """wattsweep is not installed there: the job has a copy of the one file."""

    def __init__(self, gpus, folder, script, ranks=None, **options):
        assert options.keys() <= _OPTIONS.keys()
        self.folder = shutil.copytree(_ROOT / "tests" / "training" / "jobs", folder)
        shutil.copy(gpus.folder / "job.py", folder)
        shutil.copy(step.__file__, folder / "wattsweep.py")
        # Without --standalone, which would look up this machine's name.
        torchrun = ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
        torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        self.argv = [training_python(), *(torchrun if ranks else []), script]
        self.env = gpus.env | {
            "JOB_OPTIONS": json.dumps(_OPTIONS | options | {"library": str(gpus.path)}),
            "OMP_NUM_THREADS": "1",
            "GLOO_SOCKET_IFNAME": "lo",
            "HF_HUB_OFFLINE": "1",
        }

    def stop(self):
        """It finishes its epoch, and ends."""
        (self.folder / "stop").touch()

    def spans(self, name, rank=0):
        """Each "start", "train" or "eval" batch, "checkpoint" or "end" so far."""
        log = self.folder / "log.jsonl"
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        spans = [SimpleNamespace(**json.loads(line)) for line in lines]
        return [span for span in spans if (span.name, span.rank) == (name, rank)]
