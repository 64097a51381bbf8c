"""Kills a user's client, the daemon or both at seeded random moments, and counts changed GPUs."""

import argparse
import os
import random
import statistics
import sys
import time
from collections import defaultdict
from signal import SIGHUP, SIGINT, SIGKILL, SIGSEGV, SIGSTOP, SIGTERM, default_int_handler, signal

from tests.support.daemon import daemon_node
from tests.support.waiting import wait_until

VICTIMS = (
    ("client",),
    ("daemon",),
    ("client", "daemon"),
    ("daemon", "guard"),
    ("client", "daemon", "guard"),
)
SIGNALS = (SIGKILL, SIGKILL, SIGTERM, SIGINT, SIGHUP, SIGSEGV)
SETTINGS = ((900, 1593, 300), (1200, None, 400), (600, 1593, None))
SETTER_S = 0.02
PATIENCE_S = 30


def _kill_once(node, victims, draw):
    """Seconds until the last setter call, or None if the GPU stays changed."""
    client = node.holding("bob")
    if draw.random() < 0.5:  # so that the kill lands among setter calls
        client.tell("churn", *SETTINGS)
    pids = {"client": client.pid, "daemon": node.daemon.pid, "guard": node.guard_pid()}
    time.sleep(draw.uniform(0, 0.2))
    assert node.states() != node.found
    number = SIGKILL if "guard" in victims else draw.choice(SIGNALS)
    killed_s = time.monotonic()
    # Stopped first, as in a dying container, none gets to notice the others' end.
    for each in (SIGSTOP, SIGKILL) if number == SIGKILL else (number,):
        for victim in victims:
            os.kill(pids[victim], each)
    if "daemon" in victims:
        node.daemon.end(0)
        node.start_daemon()
    try:
        wait_until(node.is_as_found, PATIENCE_S)
    except AssertionError:
        return None
    finally:
        node.end_clients()
    return node.gpus.setter_calls()[-1].time_s - killed_s


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for number in (SIGINT, SIGHUP):
        # Under nohup or `&` these are ignored. Children inherit that, but not a handler.
        signal(number, default_int_handler)
    draw, results, loads = random.Random(options.seed), defaultdict(list), []
    with daemon_node(1) as node:
        node.gpus.set(setter_s=SETTER_S)
        for count in range(options.kills):
            victims = VICTIMS[count % len(VICTIMS)]
            results[victims].append(restore_s := _kill_once(node, victims, draw))
            loads.append(os.getloadavg()[0])
            print(f"{count + 1}. {victims}: {restore_s}", file=sys.stderr)
    print("| Killed | Kills | Left changed | Median s | Longest s |\n|---|---|---|---|---|")
    for victims, all_s in results.items():
        times_s = [each for each in all_s if each is not None] or [float("nan")]
        print(
            f"| {', '.join(victims)} | {len(all_s)} | {all_s.count(None)} "
            f"| {statistics.median(times_s):.2f} | {max(times_s):.2f} |"
        )
    left = sum(all_s.count(None) for all_s in results.values())
    print(
        f"\n{left} of {options.kills} GPUs left changed once the daemon was back (target: 0), on "
        f"{os.cpu_count()} cores at a mean load of {statistics.mean(loads):.1f}."
    )
    return 1 if left else 0


if __name__ == "__main__":
    sys.exit(main())
