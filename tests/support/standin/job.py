"""A GPU job for the stand-in library. It needs only the standard library, and starts quickly.

    job.py LIBRARY [--work UNITS | --seconds S] [--steps N] [--report print|step|serve]
           [--gap S] [--memory-share 0.3] [--intensity 1] [--idle-before S] [--idle-after S]
           [--exit-code N] [--forks N]

It loads the GPUs named in CUDA_VISIBLE_DEVICES, or else GPU 0. A unit of work takes one second at
the top clocks. With --steps, the work or time is that of each step, and the end of a step is
reported by printing "step N", by calling `wattsweep.step()`, or by the counter steps_total on a
Prometheus page, whose address is printed first. Without --gap the GPU stays busy from one step to
the next. `--seconds inf` runs until it is killed. --forks starts idle children that inherit the
open device, as a data loader's workers do.
"""

import ctypes
import os
import sys
import time

FOREVER = float("inf")
HEARTBEAT_S = 0.02
DEFAULTS = {
    "work": FOREVER,
    "seconds": FOREVER,
    "steps": 1,
    "report": "",
    "gap": 0.0,
    "memory-share": 0.3,
    "intensity": 1.0,
    "idle-before": 0.0,
    "idle-after": 0.0,
    "exit-code": 0,
    "forks": 0,
}
double = ctypes.c_double


class Context:
    """This process's context on one GPU. It is listed there until closed, or the process dies."""

    def __init__(self, library, gpu, memory_share=0.3, intensity=1.0):
        self.gpu = gpu
        self._library = library
        self._life_line = ctypes.c_int()
        self._slot = library.standin_attach(
            gpu, 0, double(memory_share), double(intensity), ctypes.byref(self._life_line)
        )
        self.refresh()

    def start(self, work=FOREVER, seconds=FOREVER):
        self._library.standin_load(self.gpu, self._slot, double(work), double(seconds))
        self.refresh()

    def stop(self):
        self.start(seconds=0)

    def refresh(self):
        """By `now_s`, `done` units are complete, at `rate` a second, with `left_s` to go."""
        out = (double * 6)()
        self._library.standin_progress(self.gpu, self._slot, out)
        self.now_s, self.done, self.rate, self.left_s, self.started_s, self.ended_s = out
        return self

    def wait(self, done=FOREVER, until_s=FOREVER):
        """Until the load ends, or that much is done, or that time has come."""
        while self.refresh().left_s > 0 and self.done < done and self.now_s < until_s:
            to_go_s = min(self.left_s, (done - self.done) / self.rate, until_s - self.now_s)
            time.sleep(min(to_go_s, HEARTBEAT_S))

    def close(self):
        self.stop()
        os.close(self._life_line.value)


def visible_indices(folder):
    with open(f"{folder}/uuids") as file:
        uuids = file.read().split()
    names = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")
    library = ctypes.CDLL(f"{folder}/libnvidia-ml.so.1")
    visible = [index for index in range(len(uuids)) if library.standin_is_visible(index)]
    found = [
        index
        for name in names
        for ordinal, index in enumerate(visible)
        if name == str(ordinal) or (name.startswith("GPU-") and uuids[index].startswith(name))
    ]
    return found or sys.exit("no CUDA-capable device is detected")


def serve_counter():
    from http.server import BaseHTTPRequestHandler, HTTPServer
    from threading import Thread

    counts = {"steps_total": 0}

    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(f"steps_total {counts['steps_total']}\n".encode())

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Page)
    Thread(target=server.serve_forever, daemon=True).start()
    print(f"http://127.0.0.1:{server.server_port}/metrics", flush=True)
    return lambda number: counts.update(steps_total=number)


def step_reporter(kind):
    if kind == "serve":
        return serve_counter()
    if kind == "step":
        import wattsweep

        return lambda number: wattsweep.step()
    return lambda number: kind == "print" and print(f"step {number}", flush=True)


def run_steps(contexts, options, report):
    """Returns when the load began."""
    work, seconds, steps = options["work"], options["seconds"], options["steps"]
    queued = 1 if options["gap"] else steps
    began_s = time.monotonic()
    for step in range(steps):
        if step % queued == 0:
            time.sleep(options["gap"] if step else 0)
            for context in contexts:
                context.start(work * queued, seconds * queued)
        for context in contexts:
            context.wait(work * (step + 1), context.started_s + seconds * (step % queued + 1))
        report(step + 1)
    for context in contexts:
        context.wait()
    return began_s


def fork_workers(count):
    """Each lives as long as this process."""
    reading, writing = os.pipe()
    for _ in range(count):
        if os.fork() == 0:
            os.close(writing)
            os.read(reading, 1)
            os._exit(0)


def main(path, *arguments):
    start_s = time.monotonic()
    options = dict(DEFAULTS)
    for flag, text in zip(arguments[::2], arguments[1::2], strict=True):
        options[flag[2:]] = type(DEFAULTS[flag[2:]])(text)
    folder, library = os.path.dirname(path), ctypes.CDLL(path)
    report = step_reporter(options["report"])
    os.open(f"{folder}/dev/nvidia-uvm", os.O_RDWR)
    fork_workers(options["forks"])
    contexts = [
        Context(library, gpu, options["memory-share"], options["intensity"])
        for gpu in visible_indices(folder)
    ]
    time.sleep(options["idle-before"])
    began_s = run_steps(contexts, options, report)
    time.sleep(options["idle-after"])
    with open(f"{folder}/jobs", "a") as log:
        for context in contexts:
            times = (start_s, began_s, context.ended_s, time.monotonic())
            print(os.getpid(), context.gpu, context.done, *times, file=log)
    return options["exit-code"]


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
