"""How exactly commands and their steps are timed, and what reporting a step costs."""

import os
import sys
import time
from contextlib import closing
from statistics import median

from prometheus_client import CollectorRegistry, Counter, start_http_server

from wattsweep_core.jobs import Execution, ProgressEvent
from wattsweep_core.specs import CommandSpec, ServerSpec
from wattsweep_workloads.commands import AttachedServer, Command
from wattsweep_workloads.commands.bar_steps import BarSteps
from wattsweep_workloads.commands.bars import BarLines
from wattsweep_workloads.commands.steps import ProgressLog

SHORT_COMMAND_S = 0.35
STEPS = 40
STEP_S = 0.073
CALLS = 20_000
BAR = "\rEpoch 1:  50%|█████     | {}/20000 [00:10<00:10,  9.50it/s, loss=0.312]"
LOG_LINE = "12:00:00 [INFO] step {} loss 0.312 lr 0.0003 grad_norm 1.27\n"

# The job notes the true time of each step itself.
STEPPING_JOB = f"""
import time
from wattsweep_workloads.step import step
for _ in range({STEPS}):
    time.sleep({STEP_S})
    now_s = time.monotonic()
    step()
    print(now_s)
"""
DRAWING_JOB = f"""
import time
from tqdm import tqdm
true_s = []
for _ in tqdm(range({3 * STEPS})):
    time.sleep({STEP_S})
    true_s.append(time.monotonic())
print("\\n", *true_s)
"""
BUSY_JOB = f"""
import time
from wattsweep_workloads.step import step
start_s = time.process_time()
for _ in range({CALLS}):
    step()
print((time.process_time() - start_s) / {CALLS})
"""


def run(*argv: str, steps: bool = False, pattern: str | None = None) -> tuple[Execution, Command]:
    spec = CommandSpec("job", argv, "/", os.environ, counts_steps=steps, step_pattern=pattern)
    with closing(Command(spec, [])) as command:
        command.launch()
        while not (execution := command.poll()):
            time.sleep(0.02)
    return execution, command


def error_ms(events: list[ProgressEvent], true_s: list[float]) -> float:
    return 1e3 * median(abs(event.time_s - true_s[int(event.done) - 1]) for event in events)


def short_command_excess() -> float:
    executions = (run("sleep", str(SHORT_COMMAND_S))[0] for _ in range(15))
    return median(end_s - start_s for start_s, end_s in executions) / SHORT_COMMAND_S - 1


def step_error_ms(pattern: str | None) -> float:
    _, command = run(sys.executable, "-c", STEPPING_JOB, steps=True, pattern=pattern)
    return error_ms(command.take_progress(), list(map(float, command.take_output().split())))


def bar_error_ms() -> float:
    """Counting begins some steps in, so the events are matched from the end."""
    _, command = run(sys.executable, "-c", DRAWING_JOB, steps=True)
    events = command.take_progress()
    true_s = list(map(float, command.take_output().splitlines()[-1].split()))
    return error_ms(events, true_s[-int(events[-1].done) :])


def reading_us(line: str) -> float:
    """CPU time of ours for one line of the job's output, while bars are looked for."""
    lines = BarLines(BarSteps(ProgressLog(), lambda note: None).take)
    texts = [line.format(number) for number in range(CALLS)]
    start_s = time.process_time()
    for number, text in enumerate(texts):
        lines.feed(text, number)
    return 1e6 * (time.process_time() - start_s) / CALLS


def counter_error_ms() -> float:
    registry = CollectorRegistry()
    counter = Counter("steps", "Steps.", registry=registry)
    server, _ = start_http_server(0, "127.0.0.1", registry)
    true_s = []
    spec = ServerSpec("server", f"127.0.0.1:{server.server_port}", "steps")
    with closing(AttachedServer(spec)) as job:
        for _ in range(STEPS):
            true_s.append(time.monotonic())
            counter.inc()
            time.sleep(STEP_S)
    server.shutdown()
    return error_ms(job.take_progress(), true_s)


def main() -> None:
    call_s = float(run(sys.executable, "-c", BUSY_JOB, steps=True)[1].take_output())
    print("| Figure | Measured | Target |\n|---|---|---|")
    print(f"| Time of `sleep 0.35` over 0.35 s | {short_command_excess():+.2%} | under 2% |")
    print(f"| CPU time of one `step()` | {call_s * 1e6:.0f} µs | |")
    print(f"| Error in a step's time: `step()` | {step_error_ms(None):.2f} ms | |")
    print(f"| Error in a step's time: tqdm | {bar_error_ms():.2f} ms | |")
    print(f"| Error in a step's time: pattern | {step_error_ms('.'):.2f} ms | |")
    print(f"| Error in a step's time: counter | {counter_error_ms():.2f} ms | |")
    print(f"| Our cost of reading a bar | {reading_us(BAR):.0f} µs | |")
    print(f"| Our cost of reading another line | {reading_us(LOG_LINE):.0f} µs | |")


if __name__ == "__main__":
    main()
