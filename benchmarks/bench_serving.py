"""`tune --slo` and `govern` on the test server, against clocks that are picked in hindsight.

Name parts to run only those: python -m benchmarks.bench_serving tune govern
The controllers were developed on other seeds than these.
"""

import sys

from benchmarks.serving.live import report_live
from benchmarks.serving.month import report_month
from benchmarks.serving.scores import report_govern, report_surge, report_tune

PARTS = {
    "tune": lambda: report_tune(range(10, 15)),
    "govern": lambda: report_govern(range(30, 33)),
    "surge": lambda: report_surge(range(10, 12)),
    "month": report_month,
    "live": report_live,
}


def main():
    for name in sys.argv[1:] or PARTS:
        print(f"\n### {name}\n", flush=True)
        PARTS[name]()


if __name__ == "__main__":
    main()
