"""How long the prolog and the epilog take under a real Slurm, beside the least that they could."""

import argparse
import os
import shlex
import statistics
import sys
from pathlib import Path

from tests.support.slurm import slurm_cluster

SCRIPT = Path(__file__).parents[1] / "examples" / "slurm" / "profiles.sh"
SITE = 'jobs = {holdout = 0, partitions.main = "eco"}\nprofiles.eco.all.core_mhz = 1200'
BARE = shlex.join([sys.executable, "-c", "import pynvml; pynvml.nvmlInit()"])
TIMED = f"""#!/bin/bash
log=/var/lib/wattsweep/$SLURM_SCRIPT_CONTEXT.$SLURM_JOB_ID
TIMEFORMAT=%R
{{ time {BARE}; time /etc/slurm/profiles.sh; }} 2>$log
"""
CASES = {
    "1 GPU, a profile": ["--gres=gpu:1"],
    "8 GPUs, a profile": ["--gres=gpu:8"],
    "8 GPUs, opted out": ["--gres=gpu:8", "--comment=wattsweep=off"],
    "no GPU": [],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=9, help="for each row")
    jobs = parser.parse_args().jobs
    files = {"/etc/slurm/profiles.sh": SCRIPT.read_text(), "/etc/slurm/timed.sh": TIMED}
    files["/etc/wattsweep/site.toml"] = SITE
    files["/usr/local/bin/logger"] = "#!/bin/sh\ncat >>/var/lib/wattsweep/syslog"
    settings = dict.fromkeys(("Prolog", "Epilog"), "/etc/slurm/timed.sh")
    settings |= {"PrologFlags": "Alloc", "BatchStartTimeout": "120"}
    print(f"| Median of {jobs} jobs, in s | Python loading NVML | Prolog | Epilog |")
    print("|---|---|---|---|")
    with slurm_cluster(nodes=1, gpus=8, settings=settings, files=files) as slurm:
        folder = slurm.nodes[0].state_dir
        for name, flags in CASES.items():
            times_s = []
            for _ in range(jobs):
                slurm.wait_for(job := slurm.submit("true", *flags), "COMPLETED")
                prolog, epilog = (
                    (folder / f"{when}_slurmd.{job}").read_text().split()
                    for when in ("prolog", "epilog")
                )
                times_s.append([*map(float, prolog), float(epilog[1])])
            medians = (f"{statistics.median(each):.2f}" for each in zip(*times_s, strict=True))
            print(f"| {name} | {' | '.join(medians)} |", flush=True)
        assert (folder / "syslog").read_text().count("profile eco.") == jobs * (1 + 8)
    print("| target | | < 1 | |")
    print(f"\nOn the stand-in library, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}.")


if __name__ == "__main__":
    main()
