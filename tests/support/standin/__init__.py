"""A stand-in libnvidia-ml.so.1, which the real nvidia-ml-py loads and many processes share.

    gpus = StandIn(tmp_path / "nvml", gpus=2, power_limit_w=500)
    found = gpus.state(0)
    run_cli("sweep", "--core", "900", "--", *gpus.job(work=0.2), env=gpus.env)
    assert gpus.state(0) == found and gpus.setter_calls()

    with gpus.activate():  # this process, and its children
        reader = nvml.open_reader(gpus.uuids[0])

Each GPU has an H100's tables: core 345-1980 MHz in steps of 15, memory 2619 and 1593 MHz,
200-700 W. It idles at 70 W and draws about 560 W under the default job, whose energy is least
near 1200 MHz. `DEFAULTS` in controls.py lists every property; give them to the constructor, or
change them at any time with `gpus.set(gpu=1, lost=True)`. `missing=[SYMBOL]` removes symbols.
`StandIn.harsh(folder)` is a node of 8 GPUs with the properties in `HARSH`: slow reads under one
lock, slow setters, late clocks, idle power that follows the lock, and the host's process ids.

Faults take the C symbol's name or a shell pattern; also "nvmlInit", "open" (getting one GPU's
handle) and "field:186" (one field of a batch). All take gpu=, after=, times= and share=.

    gpus.fail(SETTERS, 4)                       # NoPermission
    gpus.fail("nvmlDeviceGetTotalEnergyConsumption", 27, gpu=0, after=5, times=2)
    gpus.fail("*ApplicationsClock*", 26)
    gpus.skip("field:186", share=0.05)          # a getter reads zero; a setter does nothing
    gpus.hang("nvmlDeviceSetGpuLockedClocks")   # until heal(), or for seconds=
    gpus.heal()

Load comes from `gpus.job(...)`, a command line (job.py has its options), from `gpus.context()`
in this process, or from `gpus.add_process(pid)`. The truth is in `gpus.truth(core_mhz=900)`,
`gpus.energy_j(start_s, end_s)` and `gpus.jobs()`, on the clock of `time.monotonic()`.

A process under another user needs to be able to reach the folder; the files in it are open to all.
"""

from tests.support.standin.controls import SETTERS, StandIn

__all__ = ["SETTERS", "StandIn"]
