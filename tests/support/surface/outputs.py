"""What wattsweep writes and reads when it is used, on simulated GPUs and the stand-in library."""

import json
import os
import sys
from pathlib import Path
from unittest import mock
from urllib.error import HTTPError

import pyarrow.parquet
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.scraping import free_address, get
from tests.support.standin import StandIn
from tests.support.surface.command_line import run_here, source_tree

FIXTURES = Path(__file__).parents[2] / "fixtures"
SIMULATED = ("--simulate", "a100", "-w", "gemm", "--preset", "quick", "--engine", "inline")
OTHER_PLAN_KEYS = ("workload", "core_mhz", "mem_mhz", "power_limit_w")
DERIVED = ("kernels", "sha256")  # stored with the plan, but no keys of it

PLAN = """
workloads: [gemm]
core: 900
simulate: a100
engine: inline
seed: 1
"""
SITE = """
[baseline.all]
core_lock_mhz = [345, 1410]
mem_lock_mhz = 1593
[baseline."{model}"]
core_lock_mhz = [345, 1755]
[baseline."{uuid}"]
mem_lock_mhz = 2619
"""
# Saves the node's page and the journal while its GPU is changed.
JOB = """
import os, pathlib, shutil, sys, urllib.request
url, folder = sys.argv[1], pathlib.Path(sys.argv[2])
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
(folder / "page").write_bytes(opener.open(url).read())
(journal,) = pathlib.Path(sys.argv[3]).glob("*.journal")
shutil.copy(journal, folder / "journal")
"""
PLUG_IN = '''
from wattsweep_core.work import Level, Work
from wattsweep_workloads.parameters import Choice, Count
from wattsweep_workloads.workload import Built, Workload

class Plugged(Workload):
    """Comes from another package."""
    name = "plugged"
    keys = Count("keys", lambda self: self.hardware.dram_array_bytes // 16)
    order = Choice("which way", "up", "down")
    def work(self): return Work(traffic_bytes={Level.DRAM: 8 * self.keys})
    def memory_bytes(self): return 16 * self.keys
    def build(self, device): return Built(lambda: None)
'''


def json_documents(folder):
    run, table = folder / "run", folder / "table.csv"
    model = FIXTURES / "models" / "median.model"
    gpus = StandIn(folder / "nvml")
    things = {}
    with gpus.activate():
        for name, *arguments in (
            ("sweep", *SIMULATED, "--core", "600:max:5", "--seed", "1", "--out", run),
            ("sweep --dry-run", *SIMULATED),
            ("measure", *SIMULATED),
            ("tune", *SIMULATED, "--max-points", "4", "--seed", "1", "--out", folder / "tuned"),
            ("resume", run),
            ("recommend", run),
            ("compare", run, run),
            ("export", run, "--out", table),
            ("import", table, "--out", folder / "imported"),
            ("predict", model, table),
            ("workloads", "gemm"),
            ("status",),
            ("restore",),
            ("doctor",),
            ("report", folder / "missing"),  # an error
        ):
            code, output = run_here(*name.split(), *arguments, "--json")
            if name != "doctor":  # its verdict is about this machine
                things[name] = {"exit code": code}
            things |= _keys(json.loads(output), f"{name}: ")
    return things


def stored_run(folder):
    """The files of a run, and the plan keys, which its manifest lists with their defaults."""
    import wattsweep

    plan, run = folder / "plan.yaml", folder / "run"
    plan.write_text(PLAN)
    wattsweep.sweep(plan, out=run)
    things = {}
    for name in ("points.parquet", "samples.parquet"):
        for column in pyarrow.parquet.read_schema(run / name):
            things[f"{name}: {column.name}"] = {"type": str(column.type)}
    manifest = json.loads((run / "manifest.json").read_text())
    things |= _keys(manifest, "manifest.json: ")
    defaults = {key: value for key, value in manifest["plan"].items() if key not in DERIVED}
    for key, value in defaults.items():
        things[f"manifest.json: .plan.{key}"] = {"value": value}
    for key in (*defaults, *OTHER_PLAN_KEYS, "no_such_key"):
        plan.write_text(f"{key}: null")
        try:
            wattsweep.dry_run(plan, **yaml.safe_load(PLAN))
        except wattsweep.InputError:
            things[f"plan file: {key}"] = {"accepted": False}
        else:
            things[f"plan file: {key}"] = {"accepted": True}
    return things


def changed_node(folder):
    """A job under a setting: the node's page and journal meanwhile, and site.toml's locks after."""
    import wattsweep

    gpus = StandIn(folder / "nvml")
    site = folder / "site.toml"
    things = {}
    with gpus.activate(), wattsweep.monitor(listen="0") as page:
        site.write_text(SITE.format(model=page.gpus[0].model, uuid=gpus.uuids[0]))
        job = [sys.executable, "-I", "-c", JOB, page.url, folder, os.environ["WATTSWEEP_STATE_DIR"]]
        with mock.patch.dict(os.environ, WATTSWEEP_SITE_CONFIG=str(site)):
            wattsweep.run(list(map(str, job)), core=900, mem=1593, power=400)
        for route in ("/", "/metrics", "/healthz"):
            things[f"GET {route}"] = {"status": _status(page.url.replace("/metrics", route))}
    state = gpus.state()
    things["site.toml"] = {"core_lock_mhz": list(state[0]), "mem_lock_mhz": list(state[1])}
    things |= _keys(json.loads((folder / "journal").read_text()), "journal: ")
    return things | _series((folder / "page").read_text())


def run_page(folder):
    import wattsweep

    address, things = free_address(), {}

    def look(update):
        if isinstance(update, wattsweep.Headway):
            things.update(_series(get(f"http://{address}/metrics")))

    wattsweep.sweep(**yaml.safe_load(PLAN), metrics=address, out=folder / "run", on_update=look)
    # The GPUs' series are the node page's, and come and go here.
    return {name: about for name, about in things.items() if not name.startswith("wattsweep_gpu")}


def workloads(folder):
    """The names that -w takes, a plug-in's among them, and what `step` tells its listener."""
    import wattsweep

    (folder / "released_plug_in.py").write_text(PLUG_IN)
    package = folder / "plugged-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: plugged\nVersion: 1\n")
    entry = "[wattsweep.workloads]\nplugged = released_plug_in:Plugged\n"
    (package / "entry_points.txt").write_text(entry)
    with mock.patch.object(sys, "path", [*sys.path, str(folder)]):
        catalogue = wattsweep.list_workloads()
    things = {f"suite {suite.name}": {} for suite in catalogue.suites}
    for workload in catalogue.workloads:
        things[workload.name] = {own.name: own.value for own in workload.parameters}

    steps = folder / "steps"
    steps.touch()
    with mock.patch.dict(os.environ, WATTSWEEP_STEP_FILE=str(steps)):
        wattsweep.step(3)
    count, time_s = map(float, steps.read_text().split())
    return things | {"step(3)": {"count": count, "is timed": time_s > 0}}


def chart_values(folder):
    def leaves(values, path):
        for key, value in values.items():
            is_branch = isinstance(value, dict)
            yield path + key, {} if is_branch else {"default": value}
            if is_branch:
                yield from leaves(value, f"{path}{key}.")

    values = source_tree() / "helm" / "wattsweep" / "values.yaml"
    return dict(leaves(yaml.safe_load(values.read_text()), ""))


def _keys(document, path):
    """The way to every key of a JSON document. `[]` stands for any item of a list."""
    things = {}
    if isinstance(document, list):
        for item in document:
            things |= _keys(item, f"{path}[]")
    elif isinstance(document, dict):
        for key, value in document.items():
            things |= {f"{path}.{key}": {}} | _keys(value, f"{path}.{key}")
    return things


def _series(page):
    things = {}
    for family in text_string_to_metric_families(page):
        for sample in family.samples:
            about = things.setdefault(sample.name, {"type": family.type})
            about |= {f"label {name}": True for name in sample.labels}
            for name in {"flag", "reason", "role", "source", "state"}.intersection(sample.labels):
                about[f"{name}={sample.labels[name]}"] = True
    return {name: dict(sorted(about.items())) for name, about in things.items()}


def _status(url):
    try:
        get(url)
    except HTTPError as error:
        return error.code
    return 200
