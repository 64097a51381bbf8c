"""A job on the stand-in library that is as uneven as real training.

    training.py LIBRARY SHAPE_AS_JSON

Tests start it through `TrainingJob` in tests/support/training_job.py. `SHAPE` and `PAUSE` list what
can be set. A unit of work takes one second at the top clocks. It appends what it really did to the
file `log`, as one JSON object a line, timed on `time.monotonic()`.
"""

import contextlib
import ctypes
import json
import os
import random
import signal
import sys
import time

SHAPE = {
    "log": "",
    "steps": 10**9,
    "seconds": None,  # or it ends with the first step after this long
    "work": 0.05,  # of a step
    "memory_share": 0.3,
    "intensity": 1.0,
    "gap_s": 0.0,  # idle, before each step
    "count": 1,  # what each step reports
    "report": "step",  # or "print" for "step N", "tqdm" for a real bar, or "" for nothing
    "bar": {},  # keywords for tqdm
    "epoch_steps": 0,  # a new bar after this many steps
    "load_s": 0.0,  # idle, before the first step
    "compile_s": 0.0,  # idle, within the first step
    "warmup_steps": 0,  # the first takes `warmup_factor` times the work, which falls evenly to 1
    "warmup_factor": 3.0,
    "jitter": 0.0,  # relative standard deviation of a step's work
    "drift": 0.0,  # relative growth of a step's work in 1,000 steps
    "stall_chance": 0.0,  # of waiting for data before a step, for `stall_s` on average
    "stall_s": 0.5,
    "pauses": [],  # each is a PAUSE
    "changes": [],  # such as {"at": 500, "work": 0.1}: other values from that step on
    "signal_checkpoint_s": None,  # on SIGUSR1 it saves and goes on; on SIGTERM it saves and ends
    "exit_code": 0,
    "seed": 0,
}
PAUSE = {
    "name": "pause",
    "every": 100,  # steps
    "first": None,  # the step after which it first comes; by default `every`
    "work": 0.0,
    "memory_share": 0.3,
    "intensity": 1.0,
    "idle_s": 0.0,  # after the work
    "marked": False,  # by wattsweep.phase(name)
    "bar": False,  # the work is shown by a tqdm bar of its own
    "batches": 10,
}


def completed(given, defaults):
    if unknown := set(given) - set(defaults):
        raise KeyError(f"unknown: {sorted(unknown)}")
    return defaults | given


class Training:
    def __init__(self, path, shape):
        import job  # beside this file, which runs as a script

        self.shape = completed(shape, SHAPE)
        self._log_fd = os.open(shape["log"], os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        self._random = random.Random(self.shape["seed"])
        self._signals = []
        self._bar = None
        self._step = 0
        self._load, self._contexts = None, []
        folder, library = os.path.dirname(path), ctypes.CDLL(path)
        os.open(f"{folder}/dev/nvidia-uvm", os.O_RDWR)
        gpus = job.visible_indices(folder)
        library.standin_energy.restype = ctypes.c_double
        self._totals_j = lambda now_s: [library.standin_energy(gpu, now_s) for gpu in gpus]
        self._open_contexts = lambda load: [job.Context(library, gpu, *load) for gpu in gpus]

    def run(self):
        shape, began_s = self.shape, time.monotonic()
        if shape["signal_checkpoint_s"] is not None:
            for number in (signal.SIGTERM, signal.SIGUSR1):
                signal.signal(number, lambda number, _: self._signals.append(number))
        self._log("start", began_s)
        self._compute(0, shape)
        self._idle("load", shape["load_s"])
        while self._step < shape["steps"]:
            self._train()
            for pause in shape["pauses"]:
                self._pause_if_due(completed(pause, PAUSE))
            if self._save_if_signalled():
                break
            if shape["seconds"] and time.monotonic() - began_s > shape["seconds"]:
                break
        if self._bar is not None:
            self._bar.close()
        self._log("end", time.monotonic())
        return shape["exit_code"]

    def _train(self):
        shape, done = self.shape, self._step
        for change in shape["changes"]:
            if change["at"] == done + 1:
                shape.update(completed(change, shape | {"at": 0}))
        if shape["report"] == "tqdm" and done % (shape["epoch_steps"] or shape["steps"]) == 0:
            self._start_bar()
        if self._random.random() < shape["stall_chance"]:
            self._idle("stall", self._random.expovariate(1 / shape["stall_s"]))
        work = shape["work"] * (1 + shape["drift"] * done / 1000)
        work *= max(self._random.gauss(1, shape["jitter"]), 0.1)
        if done < shape["warmup_steps"]:
            work *= 1 + (shape["warmup_factor"] - 1) * (1 - done / shape["warmup_steps"])
        start_s, idle_s = time.monotonic(), shape["gap_s"] + (0 if done else shape["compile_s"])
        time.sleep(idle_s)
        self._compute(work, shape)
        self._step += 1
        self._log("step", start_s, work, idle_s, shape)
        if shape["report"] == "step":
            from wattsweep_workloads.step import step

            step(shape["count"])
        elif shape["report"] == "tqdm":
            self._bar.update()
        elif shape["report"] == "print":
            print(f"step {self._step}", flush=True)

    def _start_bar(self):
        from tqdm import tqdm

        if self._bar is not None:
            self._bar.close()
        each = self.shape["epoch_steps"]
        name = f"Epoch {self._step // each}" if each else None
        self._bar = tqdm(**{"total": each or self.shape["steps"], "desc": name} | self.shape["bar"])

    def _pause_if_due(self, pause):
        since = self._step - (pause["first"] or pause["every"])
        if since < 0 or since % pause["every"]:
            return
        mark, batches = contextlib.nullcontext(), range(pause["batches"] if pause["bar"] else 1)
        if pause["marked"]:
            from wattsweep_workloads.step import phase

            mark = phase(pause["name"])
        start_s, each = time.monotonic(), pause["work"] / len(batches)
        with mark:
            if pause["bar"]:
                from tqdm import tqdm

                batches = tqdm(batches, desc=pause["name"], leave=False)
            for _ in batches:
                self._compute(each, pause)
            time.sleep(pause["idle_s"])
        self._log(pause["name"], start_s, pause["work"], pause["idle_s"], pause)

    def _save_if_signalled(self):
        """Returns whether to end."""
        while self._signals:
            number = self._signals.pop(0)
            self._idle(signal.Signals(number).name, self.shape["signal_checkpoint_s"] or 1e-6)
            if number == signal.SIGTERM:
                return True
        return False

    def _compute(self, work, kind):
        load = (kind["memory_share"], kind["intensity"])
        if load != self._load:
            former, self._contexts, self._load = self._contexts, self._open_contexts(load), load
            for context in former:
                context.close()
        if work:
            for context in self._contexts:
                context.start(work)
            for context in self._contexts:
                context.wait()

    def _idle(self, name, seconds):
        if seconds:
            start_s = time.monotonic()
            time.sleep(seconds)
            self._log(name, start_s, idle_s=seconds)

    def _log(self, name, start_s, work=0.0, idle_s=0.0, kind=SHAPE):
        span = {"name": name, "step": self._step, "start_s": start_s, "end_s": time.monotonic()}
        span |= {"work": work, "idle_s": idle_s, "pid": os.getpid()}
        span |= {key: kind[key] for key in ("memory_share", "intensity")}
        # The stand-in remembers only its last few thousand steps.
        span["totals_j"] = self._totals_j(ctypes.c_double(span["end_s"]))
        os.write(self._log_fd, f"{json.dumps(span)}\n".encode())


if __name__ == "__main__":
    sys.exit(Training(sys.argv[1], json.loads(sys.argv[2])).run())
