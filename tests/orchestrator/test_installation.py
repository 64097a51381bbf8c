"""Installs the base package as users do and runs the demo from elsewhere. Resolves the extras."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SOURCE = ("core", "workloads", "agents", "analysis", "orchestrator")


def run(*argv, cwd):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(list(map(str, argv)), cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def uv(*arguments, cwd):
    return run(sys.executable, "-m", "uv", "--quiet", *arguments, cwd=cwd)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted changes count too."""
    folder = tmp_path_factory.mktemp("repository")
    for name in SOURCE:
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for arguments in (["init"], ["add", "."], [*identity, "commit", "--message", "All"]):
        run("git", *arguments, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    uv("build", "--wheel", "--python", sys.executable, "--out-dir", folder, cwd=repository)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_source_file(repository, wheel):
    tracked = run("git", "ls-files", *SOURCE, cwd=repository).splitlines()
    assert {path.partition("/")[2] for path in tracked} <= set(zipfile.ZipFile(wheel).namelist())


def test_the_demo_runs_from_a_wheel_and_from_git(repository, wheel, tmp_path):
    uv("venv", "--python", sys.executable, "venv", cwd=tmp_path)
    install = ("pip", "install", "--python", "venv", "--constraint", ROOT / "constraints.txt")
    for source, engine in ((wheel, "ray"), (f"git+file://{repository}", "inline")):
        uv(*install, "--reinstall-package", "wattsweep", source, cwd=tmp_path)
        demo = ("venv/bin/wattsweep", "demo", "--engine", engine, "--out", engine)
        assert "SIMULATED" in run(*demo, cwd=tmp_path)
    packages = uv("pip", "freeze", "--python", "venv", cwd=tmp_path).lower()
    assert not any(name in packages for name in ("nvidia-cu", "cupy", "nccl"))


def resolved(extras):
    """The pins, by name, of the project with these extras, as the image installs it."""
    options = ["--constraint=constraints.txt", *(f"--extra={name}" for name in extras.split(","))]
    plain = ("--no-header", "--no-annotate", "--python", sys.executable)
    lines = uv("pip", "compile", "pyproject.toml", *plain, *options, cwd=ROOT).splitlines()
    return dict(line.split("==") for line in lines)


@pytest.mark.parametrize(
    ("extras", "cupy", "suffix"),
    [
        ("cuda12", "cupy-cuda12x", "-cu12"),
        ("cuda12,nvrtc", "cupy-cuda12x", "-cu12"),
        ("cuda13", "cupy-cuda13x", ""),
        ("cuda13,nvrtc", "cupy-cuda13x", ""),
    ],
)
def test_a_cuda_extra_has_what_the_workloads_need_and_the_lock_pins_it(extras, cupy, suffix):
    """`make installs` runs them. This is the part that needs no download."""
    pins = resolved(extras)
    parts = ("cuda-nvrtc", "cuda-runtime", "cublas", "cufft")
    assert {cupy, *(f"nvidia-{part}{suffix}" for part in parts)} <= pins.keys()
    assert not any(large in name for name in pins for large in ("cusolver", "cusparse"))
    locked = (ROOT / "constraints.txt").read_text().split()
    assert [name for name, version in pins.items() if f"{name}=={version}" not in locked] == []


@pytest.mark.parametrize("extras", ["nvrtc", "cuda12", "cuda12,nvrtc"])
def test_only_cuda13_brings_cuda_13_which_would_be_found_before_cuda_12(extras):
    pins = resolved(extras)
    assert {name for name in pins if name.startswith("nvidia-") and "-cu12" not in name} == {
        "nvidia-ml-py"
    }
    assert pins.get("cuda-bindings", "12").startswith("12")
