import contextlib
import csv
import io
import json
import os
import pty
import re
import subprocess

import pyarrow.parquet as pq
import pytest

from tests.support.cli import cli_argv, run_cli, run_json
from tests.support.shared_data import data_file
from wattsweep.api.export import export, import_table
from wattsweep_analysis.tables import load_points
from wattsweep_core.errors import InputError
from wattsweep_core.store.reader import open_run

PUBLIC_COLUMNS = (
    "trial_id,workload,gpu_uuid,gpu_model,node,source,core_mhz,mem_mhz,power_limit_w,"
    "achieved_core_mhz,achieved_mem_mhz,time_s,time_s_low,time_s_high,power_w,power_w_low,"
    "power_w_high,energy_j,energy_j_low,energy_j_high,iterations,temperature_c,status,flags,"
)


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text(
        "workload,core_mhz,time_s,power_w,flags,occupancy\n"
        "=SUM(A1),900,2,100,thermal;drifting,0.5\n=SUM(A1),1410,1.5,200,,0.25\n"
    )
    return path


@pytest.mark.parametrize(
    ("name", "layout", "points"),
    [
        ("sweeps/conv-algorithms.csv", "nv-dvfs", 75),
        ("tool-output/kernel-tuner-cache-a100.json", "kernel-tuner", 10),
        ("tool-output/ncu-raw-a100.csv", "ncu", 40),
        ("tool-output/ncu-summary.csv", "ncu", 2),
        ("tool-output/nvidia-smi-log.csv", "nvidia-smi", 1),
        ("tool-output/nvprof-metrics-v100s.csv", "nvprof", 1),
        ("tool-output/nvprof-timing-v100s.csv", "nvprof", 1),
    ],
)
def test_real_files_go_in_and_out_unchanged(tmp_path, name, layout, points):
    imported = import_table(data_file(name), out=tmp_path / "run")
    assert (imported.layout, imported.points) == (layout, points)
    stored = open_run(imported.run).table
    assert stored.equals(load_points(data_file(name)).table)
    for format in ("csv", "json", "parquet"):
        written = export(imported.run, out=tmp_path / f"points.{format}")
        assert written.format == format
        assert load_points(written.out).table.equals(stored)


def test_a_log_keeps_its_samples(tmp_path):
    import_table(data_file("tool-output/nvidia-smi-log.csv"), out=tmp_path / "run")
    export(tmp_path / "run", out=tmp_path / "new" / "samples.parquet", samples=True)
    assert pq.read_table(tmp_path / "new" / "samples.parquet").num_rows == 73
    with pytest.raises(InputError, match="samples, not points"):
        load_points(tmp_path / "new" / "samples.parquet")


def test_nothing_is_overwritten_and_a_refusal_leaves_nothing(tmp_path, table):
    before = table.read_bytes()
    for write in (export, import_table):
        with pytest.raises(InputError, match="already exists"):
            write(table, out=table)
    with pytest.raises(InputError, match="cannot be created"):
        export(table, out=table / "below.csv")
    with pytest.raises(InputError, match="Did you mean 'json'"):
        export(table, out=tmp_path / "out", format="jsn")
    with pytest.raises(InputError, match="no samples"):
        export(table, out=tmp_path / "out", samples=True)
    with pytest.raises(InputError, match="no column"):
        import_table(table, out=tmp_path / "run", columns={"time_s": "absent"})
    assert list(tmp_path.iterdir()) == [table]
    assert table.read_bytes() == before


@pytest.mark.slow
def test_import_and_export_commands(tmp_path, table):
    run = tmp_path / "run"
    imported = run_json("import", table, "--out", run, "--column", "time_s = time_s")
    assert (imported["points"], imported["workloads"]) == (2, ["=SUM(A1)"])

    text = run_cli("export", run, "--format", "csv").stdout
    assert text.startswith(PUBLIC_COLUMNS)
    first = next(csv.DictReader(io.StringIO(text)))
    assert (first["workload"], first["flags"]) == ("'=SUM(A1)", "thermal;drifting")
    assert (first["mem_mhz"], first["feature.occupancy"]) == ("", "0.5")

    assert [row["workload"] for row in run_json("export", run)] == ["=SUM(A1)"] * 2
    assert run_json("export", run, "--out", tmp_path / "p.json")["rows"] == 2
    assert json.loads((tmp_path / "p.json").read_text())[0]["energy_j"] == 200

    refused = run_cli("import", table, "--out", tmp_path / "other", "--column", "time", expect=2)
    assert "time_s=runtime" in refused.stderr


@pytest.mark.slow
@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_closed_pipe_ends_quietly(table, format):
    argv = cli_argv("export", table, "--format", format)
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.fixture
def logged(tmp_path):
    rows = "".join(f"{1700000000 + s},{100 + s % 97}\n" for s in range(70_000))
    (tmp_path / "log.csv").write_text("timestamp,power_w\n" + rows)
    return import_table(tmp_path / "log.csv", out=tmp_path / "logged").run


def test_samples_of_a_run_that_has_none(tmp_path, table):
    import_table(table, out=tmp_path / "run")
    with pytest.raises(InputError, match="holds no samples"):
        export(tmp_path / "run", out=tmp_path / "samples.csv", samples=True)
    assert not (tmp_path / "samples.csv").exists()


@pytest.mark.slow
def test_what_is_whole_of_damaged_samples_is_exported(logged):
    path = logged / "samples.parquet"
    (logged / "points.parquet").write_bytes(b"lost")
    whole = export(logged, samples=True).table
    pq.write_table(whole, path, row_group_size=65_536)
    start = pq.read_metadata(path).row_group(1).column(3).data_page_offset
    data = path.read_bytes()
    path.write_bytes(data[:start] + b"\xff" * 64 + data[start + 64 :])
    part = export(logged, samples=True)
    assert part.table.equals(whole.slice(0, 65_536))
    assert "Only the first 65,536" in part.notes[0]
    path.write_bytes(data[:100])
    with pytest.raises(InputError, match=r"cannot be read.*drop --samples"):
        export(logged, samples=True)


def test_a_nul_in_a_name(tmp_path):
    (tmp_path / "t.json").write_text('[{"workload": "gemm\\u0000", "time_s": 1}]')
    export(tmp_path / "t.json", out=tmp_path / "t.csv")
    assert load_points(tmp_path / "t.csv").points[0].workload == "gemm"
    with pytest.raises(InputError, match="not a path"):
        export("t\0.csv")
    for write in (export, import_table):
        with pytest.raises(InputError, match="not a path"):
            write(tmp_path / "t.csv", out=tmp_path / "o\0ut")


def on_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm-256color", "COLUMNS": "120"}
    with subprocess.Popen(cli_argv(*arguments), stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # Linux's way to end a terminal's output
            while more := os.read(ours, 65_536):
                shown += more
    os.close(ours)
    return shown.decode()


@pytest.mark.slow
@pytest.mark.parametrize("command", ["recommend", "recommend --emit nvidia-smi", "export", "study"])
def test_escape_codes_in_names_do_not_reach_the_terminal(tmp_path, command):
    name = "evil\x1b]0;title\x07\x1b[2J\x9b6n\x1b[8;41m\x1b]8;;x\x1b\\"
    rows = "".join(
        f"{name},{name},{mhz},{2e3 / mhz},{mhz**2 / 1e4}\n" for mhz in range(900, 1500, 99)
    )
    path = tmp_path / "a\x1b[2J.csv"
    path.write_text(f"workload,gpu_model,core_mhz,time_s,power_w\n{rows}")
    shown = on_a_terminal(*command.split(), path)
    assert "evil" in shown
    assert not re.search(r"\x1b\]|\x07|\x1b\[2J|\x9b|\x1b\[[\d;]*41m", shown)
