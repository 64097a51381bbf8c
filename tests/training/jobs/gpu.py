"""Makes a CPU model load the stand-in GPU, and logs what it really did."""

import ctypes
import json
import os
import time

import job  # the stand-in's, which is copied beside this file

OPTIONS = json.loads(os.environ["JOB_OPTIONS"])
_LIBRARY = OPTIONS["library"]


class Gpu:
    def __init__(self, rank=0):
        folder = os.path.dirname(_LIBRARY)
        os.open(f"{folder}/dev/nvidia-uvm", os.O_RDWR)
        self._rank = rank
        self._context = job.Context(ctypes.CDLL(_LIBRARY), job.visible_indices(folder)[rank])
        self.log("start", time.monotonic())

    def compute(self, is_training):
        start_s = time.monotonic()
        self._context.start(OPTIONS["work"])
        self._context.wait()
        self.log("train" if is_training else "eval", start_s)

    def log(self, name, start_s):
        row = {"name": name, "rank": self._rank, "start_s": start_s, "end_s": time.monotonic()}
        with open("log.jsonl", "a") as file:
            file.write(json.dumps(row) + "\n")


def should_stop():
    """The test says when a job of no fixed length is to finish."""
    return os.path.exists("stop")
