"""Import-linter sees Ray as one package, so what is private to Ray is held to its module here."""

import ast
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from wattsweep.engines.ray import internals
from wattsweep_core.interpreter import package_roots

ROOT = Path(__file__).parents[3]
INTERNALS = Path(internals.__file__)
DOCUMENTED_VARIABLES = {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"}


def uses_of_internals(source):
    found = set(re.findall(r"\bRAY_\w+", source)) - DOCUMENTED_VARIABLES
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import():
                found.update(alias.name for alias in node.names if _is_private(alias.name))
            case ast.ImportFrom():
                found.update(filter(_is_private, (f"{node.module}.{a.name}" for a in node.names)))
            case ast.Attribute() if _is_private(ast.unparse(node)):
                found.add(ast.unparse(node))
            case ast.keyword() if (node.arg or "").startswith("_"):
                found.add(node.arg)
    return found


def _is_private(dotted_name):
    return dotted_name.startswith("ray.") and "._" in dotted_name


@pytest.mark.parametrize(
    "source",
    [
        "import ray._private.node",
        "from ray import _raylet",
        "from ray._private import services",
        "ray.util._private.thing()",
        "method.options(_hidden=1)",
        "os.environ['RAY_worker_niceness']",
    ],
)
def test_each_way_to_the_internals_is_noticed(source):
    assert uses_of_internals(source)


def test_one_module_touches_rays_internals():
    files = [file for root in package_roots() for file in Path(root).glob("wattsweep*/**/*.py")]
    texts = {file: file.read_text() for file in files}
    about_ray = {file: text for file, text in texts.items() if re.search(r"\bray\b|\bRAY_", text)}
    assert {file for file, text in about_ray.items() if uses_of_internals(text)} == {INTERNALS}


def test_the_versions_that_may_be_installed_are_those_that_are_started_and_traced():
    minors = internals.RAY_MINOR_VERSIONS
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert f"ray>=2.{minors[0]},<2.{minors[-1] + 1}" in project["dependencies"]
    (traced,) = re.findall(r"^RAYS \?= (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert [int(version.split(".")[1]) for version in traced.split()] == list(minors)


def test_the_relay_needs_neither_numpy_nor_arrow(tmp_path):
    program = "import sys, wattsweep.engines.ray.relay; print(*sys.modules)"
    env = internals.ray_environment(tmp_path, {}, "t" * 32)
    modules = subprocess.check_output([sys.executable, "-c", program], env=env, text=True).split()
    assert "ray" in modules
    assert not {"numpy", "pyarrow"} & set(modules)
