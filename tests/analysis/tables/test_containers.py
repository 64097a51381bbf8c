"""Workbooks, gzip and folders."""

import gzip
from datetime import datetime

import pytest
import xlsxwriter

from tests.support.table_files import results
from wattsweep_analysis.tables import load_points
from wattsweep_analysis.tables.text import read_bytes
from wattsweep_core.errors import InputError
from wattsweep_core.flags import Flag
from wattsweep_core.setting import Setting

HEADER = ["App", "Clock (MHz)", "Time [ms]", "Power [W]"]


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd.mm.yy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return path


def folder(path, files):
    for name, text in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(text)
    return path


def smi_log(seconds, watts, mhz=1410):
    rows = (f"2025/01/01 10:00:{s:02}.000, {watts} W, {mhz} MHz\n" for s in range(seconds + 1))
    return "timestamp, power.draw [W], clocks.sm [MHz]\n" + "".join(rows)


def test_a_workbook_with_a_title_a_total_and_notes(tmp_path):
    rows = [
        ["Sweep"],
        [],
        HEADER,
        ["a", 900, 1.234, 100],
        ["a", 1200, "0.9", 150.5],
        ["Total", None, 2],
    ]
    loaded = load_points(workbook(tmp_path / "s.xlsx", notes=[["Ask Kim"]], data=rows, empty=[]))
    assert results(loaded) == [("a", 900, 0.001234, 100), ("a", 1200, 0.0009, 150.5)]
    assert "line 6" in " ".join(loaded.notes)


def test_a_log_in_a_workbook(tmp_path):
    rows = [[datetime(2025, 2, 1, 10, 0, s), 100] for s in range(4)]
    path = workbook(tmp_path / "s.xlsx", log=[["timestamp", "power.draw [W]"], *rows])
    assert load_points(path).points[0].energy_j == 300


def test_a_sheet_for_each_workload(tmp_path):
    sheets = {name: [HEADER[1:], [900, ms, 100]] for name, ms in (("gemm", 2), ("fft", 3))}
    loaded = load_points(workbook(tmp_path / "s.xlsx", **sheets, about=[["GPU", "A100"]]))
    assert results(loaded) == [("gemm", 900, 0.002, 100), ("fft", 900, 0.003, 100)]
    assert "about" in " ".join(loaded.notes)


def test_a_stray_cell_far_out_is_refused_and_fills_no_memory(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "s.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, HEADER)
        sheet.write("XFD1048576", 1)
    with pytest.raises(InputError, match="limit"):
        load_points(tmp_path / "s.xlsx")


def test_gzip(tmp_path):
    path = tmp_path / "gemm.csv.gz"
    path.write_bytes(gzip.compress(b"clock,time_s\n900,2\n" + b"\n" * 10_000))
    assert results(load_points(path)) == [("gemm", 900, 2, None)]
    with pytest.raises(InputError, match="larger than the limit"):
        read_bytes(path, max_bytes=1000)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="damaged gzip"):
        load_points(path)


@pytest.mark.parametrize(
    ("name", "workload", "setting"),
    [
        ("gemm_1200MHz.csv", "gemm", Setting(1200)),
        ("resnet50-1.2GHz-run3.csv", "resnet50", Setting(1200)),
        ("freq=1200.csv", "runs", Setting(1200)),
        ("1200mhz/gemm_f16.csv", "gemm_f16", Setting(1200)),
        ("gemm/core1200_mem5001.txt", "gemm", Setting(1200, 5001)),
        ("gemm_mem_877MHz_1200MHz.csv", "gemm", Setting(1200, 877)),
        ("llama-3.1-8b_pl250_bs128.csv", "llama-3.1-8b_bs128", Setting(power_limit_w=250)),
        ("w4a16_250W.csv", "w4a16", Setting(power_limit_w=250)),
    ],
)
def test_a_files_name_gives_workload_and_setting(tmp_path, name, workload, setting):
    path = folder(tmp_path / "runs", {name: "time_s,power_w\n2,100\n"})
    (point,) = load_points(path).points
    assert (point.workload, point.setting, point.is_default) == (workload, setting, False)


def test_a_folder_of_logs_is_a_sweep(tmp_path):
    files = {
        "gemm_900MHz.csv": smi_log(12, 100, 900),
        "gemm_1410MHz.csv": smi_log(10, 200, 1275),
        "gemm_default.csv": smi_log(9, 250),
        "._gemm_900MHz.csv": "\0",
        "notes.txt": "hello",
    }
    loaded = load_points(folder(tmp_path, files))
    assert [(p.workload, p.core_mhz, p.energy_j, p.is_default) for p in loaded.points] == [
        ("gemm", 1410, 2000, False),
        ("gemm", 900, 1200, False),
        ("gemm", None, 2250, True),
    ]
    assert [Flag.CLOCK_NOT_HELD in p.flags for p in loaded.points] == [True, False, False]
    assert "notes.txt" in loaded.notes[0]


def test_a_fixed_window_is_seen_across_files(tmp_path):
    files = {
        f"a_{watts}W.json": f'{{"elapsed_s": 60, "tokens": {tokens}, "power_w": {watts}}}'
        for watts, tokens in ((200, 600), (300, 1200))
    }
    assert [p.energy_j for p in load_points(folder(tmp_path, files)).points] == [20, 15]


@pytest.mark.parametrize(
    "text", ["time_s\tpower_w\n2\t100\n", smi_log(2, 100)], ids=["rows", "log"]
)
def test_bare_numbers_need_a_pattern(tmp_path, text):
    folder(tmp_path, {f"{app}_{mhz}.csv": text for app in ("a_b", "c") for mhz in (900, 1200)})
    with pytest.raises(InputError, match=r"--names '\{workload\}_\{core_mhz\}\.csv'"):
        load_points(tmp_path)
    points = load_points(tmp_path, names="{workload}_{core_mhz}.csv").points
    assert {(p.workload, p.core_mhz) for p in points} == {
        (app, mhz) for app in ("a_b", "c") for mhz in (900, 1200)
    }


def test_a_fault_names_its_file_and_line(tmp_path):
    files = {
        "a_900MHz.csv": "time_s,power_w\n1,9\n",
        "a_1200MHz.csv": "time_s,power_w\n\n1.2.3,9\n",
    }
    with pytest.raises(InputError, match=r"a_1200MHz\.csv line 3"):
        load_points(folder(tmp_path, files))
    with pytest.raises(InputError, match="has other columns"):
        load_points(folder(tmp_path, {"a_1200MHz.csv": smi_log(2, 100)}))
