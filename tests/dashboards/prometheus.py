"""A real Prometheus on loopback, asked as Grafana would ask it."""

import json
import math
import re
import subprocess
import time
from contextlib import contextmanager
from urllib.error import URLError
from urllib.parse import urlencode

import yaml

from dashboards.generator import JSON_DIR
from tests.support.programs import program
from tests.support.scraping import free_address, get
from tests.support.waiting import wait_until

BOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(JSON_DIR.iterdir())}


class Prometheus:
    def __init__(self, address):
        self.address = address

    def ask(self, path, **parameters):
        url = f"http://{self.address}/api/v1/{path}?{urlencode(parameters)}"
        return json.loads(get(url))["data"]

    def is_ready(self):
        try:
            return get(f"http://{self.address}/-/ready")
        except URLError:
            return False

    def choices(self, variable, chosen):
        """What Grafana would offer for a label_values() variable."""
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        return self.ask(f"label/{label}/values", **{"match[]": filled(selector, chosen)})

    def series(self, target, chosen, end_s=None):
        """The labels and newest finite value of each series that a panel's query gives."""
        query, end_s = filled(target["expr"], chosen), end_s or time.time()
        if target["instant"]:
            rows = self.ask("query", query=query, time=end_s)["result"]
            rows = [row | {"values": [row["value"]]} for row in rows]
        else:
            rows = self.ask("query_range", query=query, start=end_s - 120, end=end_s, step=0.5)
            rows = rows["result"]
        newest = [(row["metric"], float(row["values"][-1][1])) for row in rows]
        return [(labels, value) for labels, value in newest if math.isfinite(value)]


def filled(query, chosen):
    values = {"__range": "10m", "__rate_interval": "20s", "__interval": "1s", **chosen}
    return re.sub(r"\$(\w+)", lambda match: values[match[1]], query)


@contextmanager
def running(*argv):
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL) as child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def started_prometheus(folder, config):
    """Its data is in `folder`/data."""
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    flags = [f"--config.file={folder}/prometheus.yaml", f"--storage.tsdb.path={folder}/data"]
    server = Prometheus(free_address())
    with running(program("prometheus"), *flags, f"--web.listen-address={server.address}"):
        wait_until(server.is_ready)
        yield server
