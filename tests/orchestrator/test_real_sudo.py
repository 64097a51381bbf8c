"""An ordinary user with Debian's sudo types what the README, the manual and the messages say."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import pytest

from tests.docs.pages import PAGES, ROOT, shell_lines
from tests.support import fake_cupy
from tests.support.network import obstacle
from tests.support.skipping import skip_or_fail_in_ci
from tests.support.sudo import UID, USER, sudo_host
from tests.support.waiting import wait_until
from wattsweep_core.point import Status
from wattsweep_core.store.reader import open_run

pytestmark = pytest.mark.slow

ACTIVATE = ". venv/bin/activate"
QUICK = "--preset quick --precision 90% --max-time 0.3s"
BRIEF = {"measure": QUICK, "tune": f"{QUICK} --max-points 2 --max-slowdown 500%", "sweep": QUICK}
DRY_RUN = "wattsweep sweep --core 900 --dry-run --json -- true"
*README, LINK = (line for line in shell_lines(PAGES["README.md"]) if "wattsweep" in line)
# It needs a package that only the user's own Python has.
TRAIN = """
import json, os, sys, only_in_venv
with open("seen.json", "w") as file:
    json.dump({{"uid": os.getuid(), "prefix": sys.prefix, **os.environ}}, file)
os.execv(sys.executable, {job})
"""


def install_in_venv(home):
    """`pip install .`, except that the dependencies are lent by the tests' own environment."""
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, home / "venv"], check=True)
    into = ["--python", home / "venv", "--no-deps", "--link-mode=copy", "--compile-bytecode"]
    subprocess.run([*uv, "pip", "install", *into, ROOT], check=True)
    (packages,) = home.glob("venv/lib/*/site-packages")
    lent = [str(Path(fake_cupy.__file__).parent), sysconfig.get_path("purelib")]
    (packages / "lent.pth").write_text("\n".join(lent))
    (packages / "only_in_venv.py").touch()
    (home / "venv/bin/torchrun").write_text('#!/bin/sh\nshift 2\nexec python "$@"\n')
    (home / "venv/bin/torchrun").chmod(0o755)


@pytest.fixture(scope="module")
def installed():
    """After the README's install line."""
    if reason := obstacle():
        skip_or_fail_in_ci(reason)
    with sudo_host(gpus=8) as host:
        install_in_venv(host.home)
        (host.home / "train.py").write_text(TRAIN.format(job=host.gpus.job(work=0.05)))
        host.run(f"cp -r {shlex.quote(str(ROOT))}/examples .; chown -R {USER}: .", as_root=True)
        yield host


@pytest.fixture
def host(installed):
    """And after its line that makes the link."""
    found = [installed.gpus.state(gpu) for gpu in range(8)]
    installed.run("rm -f /usr/local/bin/wattsweep /etc/wattsweep/* /etc/sudoers.d/z", as_root=True)
    installed.run(f"rm -rf runs tuned seen.json; {ACTIVATE}; {LINK}")
    yield installed
    assert [installed.gpus.state(gpu) for gpu in range(8)] == found


def with_flags(line, flags):
    own, dashes, job = re.sub(r"\s+#.*", "", line).partition(" -- ")
    return f"{own} {flags}{dashes}{job}"


def brief(line):
    """As printed, but with fewer and shorter trials."""
    return with_flags(line, BRIEF.get(re.search(r"wattsweep (\w*)|$", line)[1], ""))


def run_line(host, line):
    """So brief a search of so short a job may not be able to tell."""
    may_be_open = re.search(r"wattsweep (tune|resume)", line)
    host.run(f"{ACTIVATE}; {line}" + (" || test $? = 3" if may_be_open else ""))


def seen_by_the_job(host):
    return json.loads((host.home / "seen.json").read_text())


def document(output):
    return json.JSONDecoder().raw_decode(output[output.index("{") :])[0]


def gpus_and_notes(output):
    plan = document(output)
    return [gpu["index"] for gpu in plan["gpus"]], " ".join(plan["notes"])


def test_the_readme_works_line_by_line(host):
    lines = [re.sub(r"^wattsweep (tune|run|sweep)", r"sudo \g<0>", line) for line in README]
    assert sum(line.startswith("sudo wattsweep") for line in lines) >= 2
    for line in lines:
        run_line(host, f"export CUDA_VISIBLE_DEVICES=2,3; {brief(line)}")
    seen = seen_by_the_job(host)
    assert (seen["uid"], seen["prefix"]) == (UID, str(host.home / "venv"))
    for name in ("tuned", "swept"):
        points = open_run(host.home / name).points
        assert {point.status for point in points} == {Status.OK}
        assert any(point.core_mhz for point in points)
    assert {path.lstat().st_uid for path in host.home.rglob("*")} == {UID}


def test_without_the_link_sudo_finds_nothing_and_doctor_gives_the_line(host):
    host.run("sudo rm /usr/local/bin/wattsweep")
    assert "command not found" in host.run(f"{ACTIVATE}; sudo wattsweep status", expect=1)
    for way in ('sudo "$(command -v wattsweep)"', 'sudo env "PATH=$PATH" wattsweep'):
        host.run(f"{ACTIVATE}; {way} --version")
    diagnosis = document(host.run(f"{ACTIVATE}; wattsweep doctor --json --gpus 0", expect=None))
    (finding,) = (each for each in diagnosis["findings"] if each["check"] == "sudo")
    host.run(f"{finding['fix'].split('`')[1]}; sudo wattsweep status")


def test_the_manuals_lines_work(host):
    pages = [page for name, page in PAGES.items() if name != "README.md"]
    ends_by_itself = re.compile(r"sudo wattsweep (?!agent|selftest|govern|tune --attach)")
    by_page = [[line for line in shell_lines(page) if ends_by_itself.match(line)] for page in pages]
    assert sum(map(len, by_page)) >= 5
    shutil.copytree(ROOT / "tests" / "fixtures" / "ledgers" / "format-1", host.home / "ledger")
    for lines in filter(None, by_page):
        host.run("rm -rf tuned")
        for line in lines:
            # The README's test runs a whole sweep. A dry run finds the plan and the program too.
            run_line(host, with_flags(line, "--dry-run") if " sweep " in line else brief(line))
    assert seen_by_the_job(host)["CUDA_VISIBLE_DEVICES"] == ",".join(host.gpus.uuids)


def test_what_the_messages_advise_puts_a_gpu_back(host):
    packages = ("core", "workloads", "agents", "analysis", "orchestrator")
    files = [path for name in packages for path in (ROOT / name).rglob("*.py")]
    texts = (
        path.read_text() for path in [*files, *PAGES.values(), ROOT / "dashboards/alerts.yaml"]
    )
    advice = {line for text in texts for line in re.findall(r"`(sudo wattsweep res[^`]*)`", text)}
    ends = ("restore", "restore --discard", "resume RUN", "resume tuned")
    assert advice == {f"sudo wattsweep {end}" for end in ends}

    found = host.gpus.state(5)
    sweep = f"wattsweep sweep --gpus 5 --core 900 --engine inline {QUICK} --out RUN"
    job = "sh -c 'while test -e hold && test -e /var/lib/wattsweep/*.journal; do touch held; done'"
    argv = host.argv(f"touch hold; sudo {sweep} -- {job}")
    with subprocess.Popen(argv, start_new_session=True) as nsenter:
        try:
            wait_until((host.home / "held").exists, 120)
        finally:
            host.crash()
            nsenter.kill()  # it stops itself if it sees its child stopped
    assert host.gpus.state(5) != found
    # From a fresh login, with no environment activated.
    host.run(re.search(r"`(sudo [^`]*)`", host.run("wattsweep status"))[1])
    assert host.gpus.state(5) == found
    host.run("rm hold; sudo wattsweep restore --discard; sudo wattsweep resume RUN")


def test_only_the_allocation_is_changed_and_the_job_stays_on_it_with_its_variables(host):
    calls = len(host.gpus.setter_calls())
    # As srun starts a task: sudo is the first process that has the variables.
    variables = "CUDA_VISIBLE_DEVICES=6,4 LD_LIBRARY_PATH=/conda/lib NOTE=$'a=b\\n\\xff' KEPT=old"
    # Root must not act on these two.
    variables += " WATTSWEEP_STATE_DIR=$PWD/state WATTSWEEP_SITE_CONFIG=/missing"
    line = "sudo KEPT=new wattsweep run --core 900 -- python train.py"
    assert "GPUs 6, 4 on gpu-node" in host.run(f"{ACTIVATE}; env {variables} {line}")
    assert {call.gpu for call in host.gpus.setter_calls()[calls:]} == {4, 6}
    seen = seen_by_the_job(host)
    assert seen["CUDA_VISIBLE_DEVICES"] == f"{host.gpus.uuids[6]},{host.gpus.uuids[4]}"
    assert (seen["LD_LIBRARY_PATH"], seen["NOTE"]) == ("/conda/lib", "a=b\n\udcff")
    assert (seen["KEPT"], seen["USER"], seen["HOME"]) == ("new", USER, str(host.home))
    assert not (host.home / "state").exists()


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (f"script -qec 'sudo {DRY_RUN} >out' /dev/null; cat out", [1]),
        (f"sudo sh -c '{DRY_RUN}; true'", [1]),
        (f"sudo sudo {DRY_RUN}", [1]),
        (f"sudo CUDA_VISIBLE_DEVICES=2,3 {DRY_RUN}", [2, 3]),
        (f"unset CUDA_VISIBLE_DEVICES; sudo {DRY_RUN}", list(range(8))),
    ],
    ids=["at a terminal", "through a shell", "twice", "with another", "with none"],
)
def test_the_allocation_is_found_however_sudo_is_called(host, script, expected):
    indices, notes = gpus_and_notes(host.run(f"export CUDA_VISIBLE_DEVICES=1; {script}"))
    assert indices == expected
    assert "cannot be learnt" not in notes


def test_nothing_outside_the_allocation_can_be_named(host):
    run = "sudo wattsweep run --core 900"
    assert "hides" in host.run(f"CUDA_VISIBLE_DEVICES=1 {run} --gpus 0 -- true", expect=2)
    assert "hides every GPU" in host.run(f"CUDA_VISIBLE_DEVICES= {run} -- true", expect=2)


def test_a_path_that_is_set_after_sudo_comes_first(host):
    show = "wattsweep run --gpus 0 --core 900 -- sh -c 'echo $PATH >path'"
    host.run(f"{ACTIVATE}; sudo env PATH=/usr/local/bin:/usr/bin {show}")
    assert (host.home / "path").read_text() == "/usr/local/bin:/usr/bin\n"
    (host.home / "wrapper").write_text(f"PATH=/other:$PATH\nexec {show}\n")
    host.run(f"{ACTIVATE}; sudo sh wrapper")
    assert (host.home / "path").read_text().startswith(f"/other:{host.home}/venv/bin:")


def test_where_sudo_leaves_no_process_a_warning_comes_before_any_change(host):
    host.write("/etc/sudoers.d/z", "Defaults !use_pty, !pam_session, !pam_setcred\n")
    calls = len(host.gpus.setter_calls())
    argv = host.argv("CUDA_VISIBLE_DEVICES=1 sudo wattsweep run --core 900 -- true")
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(argv, start_new_session=True, **pipes) as process:
        warning = process.stderr.readline()
        warned_s = time.monotonic()
        process.communicate()
    assert "GPUs 0, 1, 2, 3, 4, 5, 6, 7 on gpu-node" in warning
    assert "--gpus" in warning
    assert host.gpus.setter_calls()[calls].time_s > warned_s
    assert gpus_and_notes(host.run(f"sudo {with_flags(DRY_RUN, '--gpus 1')}")) == ([1], "")


def test_the_manuals_agent_keeps_its_allocation_and_its_sites_lock(host):
    head, _, _ = [line for line in shell_lines(PAGES["cluster.md"]) if "10.0.0.5" in line]
    host.run("ip address add 10.0.0.5/32 dev lo", as_root=True)
    sections = '[baseline."h100"]\ncore_lock_mhz = [345, 1410]\n[baseline."H1OO"]\n'
    host.write("/etc/wattsweep/site.toml", sections)
    agent = f"CUDA_VISIBLE_DEVICES=3,7 {head} --ready-file ready >agent.log 2>&1 & echo $! >pid"
    host.run(agent)
    try:
        wait_until((host.home / "ready").exists, 180)
        # The driver's machine has no site config.
        hidden = "sudo cat /etc/wattsweep/token >token; touch empty; WATTSWEEP_SITE_CONFIG=empty"
        sweep = "sweep --address 10.0.0.5 --token-file token --core max,1500 --dry-run --json"
        output = host.run(f"{hidden} wattsweep {sweep} -- true")
    finally:
        host.run("kill $(cat pid); tail --pid $(cat pid) -s 0.1 -f /dev/null", as_root=True)
    indices, notes = gpus_and_notes(output)
    assert indices == [3, 7]
    assert {point["core_mhz"] for point in document(output)["points"]} == {None, 1410, 1500}
    assert all(words in notes for words in ('[baseline."H1OO"]', "1500 is above the 1410 MHz"))
