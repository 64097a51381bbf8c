import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.table_files import load_text, results
from wattsweep_analysis.tables import load_points
from wattsweep_core.errors import InputError
from wattsweep_core.point import Status

HEADER = "workload,core_mhz,time_s,power_w\n"
ROWS = "größe,1410,0.5,250.5\ngröße,900,0.75,150\n"
CLEAN = HEADER + ROWS
EXPECTED = [("größe", 1410, 0.5, 250.5), ("größe", 900, 0.75, 150)]

SAME_TABLE = {
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "spaces": CLEAN.replace(",", " ,  "),
    "case": HEADER.upper() + ROWS,
    "titles": 'sep=,\nSweep of "node 7\nGPU,A100,,\n\n' + CLEAN,
    "empty rows": HEADER + ",,,\n\n" + ROWS + ",,,\n",
    "appended": HEADER + ROWS.replace("\n", "\n" + HEADER, 1),
    "footer": CLEAN + "Total,,1.25,400.5\nSaved on Monday\n",
    "markdown": "".join(f"|{line}|\n" for line in (HEADER + "-,-,-,-\n" + ROWS).split()).replace(
        ",", "|"
    ),
    "units in cells": "app,clock,time,power\ngröße,1.41 GHz,500ms,250.5 W\n"
    "größe,900MHz,0.75 s,150000 mW\n",
    "units in headers": 'Name,Core Clock (GHz),"Runtime\n[µs]",Avg power/W\n'
    'größe,1.41,"500,000.0",250.5\ngröße,0.9,750 000,150\n',
    "units alone": "workload;Takt [GHz];Dauer (ms);Leistung_W;CPU [W]\ngröße;1,41;500;250,5;80\n"
    "größe;0,9;750;150;80\n",
    "wide, metric unnamed": "workload,Was,1410,900\ngröße,time_s,.5,.75\ngröße,power_w,250.5,150",
    "units row": "workload,freq,duration,power_w\n,MHz,ms,W\ngröße,1410,500,250.5\n"
    "größe,900,750,150\n",
    "grouped clock": HEADER + 'größe,"1,410",0.5,250.5\ngröße,900.0,0.75,150\n',
    "slip of case": HEADER + ROWS.replace("größe,900", "Größe,900"),
    "from energy": "workload,core_mhz,time_s,energy_mj\ngröße,1410,.5,125250\ngröße,900,.75,112500",
    "no time": "workload,core_mhz,power_w,energy_j\ngröße,1410,250.5,125.25\ngröße,900,150,112.5",
    "wide by metric": "workload,metric,1410,900\ngröße,time_ms,500,750\ngröße,Power (W),250.5,150",
    "wide by header": "app,time_s@1410MHz,time_s@900MHz,1410 MHz [W],900 MHz [W]\n"
    "größe,0.5,0.75,250.5,150\n",
    "wide by cell": "app;1,41 GHz;0,9 GHz\ngröße;500 ms;0,75 s\ngröße;250,5 W;150 W\n",
    "json lines": '{"workload": "größe", "core_mhz": 1410, "time_s": 0.5, "power_w": 250.5}\n'
    '{"workload": "größe", "core_mhz": 900, "time_s": 0.75, "power_w": 150}\n',
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_each_form_gives_the_same_points(tmp_path, form):
    assert results(load_text(tmp_path, SAME_TABLE[form])) == EXPECTED


@pytest.mark.parametrize(
    "encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_each_encoding_gives_the_same_points(tmp_path, encoding):
    assert results(load_text(tmp_path, CLEAN, encoding=encoding)) == EXPECTED


def test_parquet_with_other_names(tmp_path):
    durations = pa.array([500, 750], pa.duration("ms"))
    columns = {"app": ["größe"] * 2, "sm_clock": [1410, 900], "runtime": durations}
    pq.write_table(pa.table({**columns, "watts": [250.5, 150]}), tmp_path / "any-name")
    assert results(load_points(tmp_path / "any-name")) == EXPECTED


def test_the_user_names_columns_and_units(tmp_path):
    text = "Netz,Stapel,Takt,Dauer,Verbrauch [kW]\nvgg,64,1.2,80,0.3\n"
    columns = {"workload": "Netz+Stapel", "core_ghz": "takt", "time_ms": "Dauer"}
    loaded = load_text(tmp_path, text, columns={**columns, "power_w": "Verbrauch"})
    assert results(loaded) == [("vgg/64", 1200, 0.08, 300)]


def test_a_wide_table_of_power_limits_with_a_default_and_a_gap(tmp_path):
    text = "model,200 W,300 W,default\nvgg,12,10,9\nbert,,20,19\n"
    loaded = load_text(tmp_path, text, columns={"time_ms": "*"})
    assert [(p.workload, p.power_limit_w, p.time_s, p.is_default) for p in loaded.points] == [
        ("vgg", 200, 0.012, False),
        ("vgg", 300, 0.010, False),
        ("vgg", None, 0.009, True),
        ("bert", 300, 0.020, False),
        ("bert", None, 0.019, True),
    ]
    assert any("no value in line 3" in note for note in loaded.notes)


@pytest.mark.parametrize("cell", ["", "[N/A]", "OOM", "0", "-1", "#DIV/0!", "NaN"])
def test_a_row_without_a_time_is_kept_as_failed(tmp_path, cell):
    loaded = load_text(tmp_path, f"{CLEAN}größe,600,{cell},100\n")
    point = loaded.points[-1]
    assert (point.status, point.time_s, point.energy_j) == (Status.FAILED, None, None)
    assert point.reason
    assert loaded.notes == ("Kept as failed, for lack of a usable time: line 4.",)


@pytest.mark.parametrize("cell", ["[N/A]", "[Not Supported]", "0", "-"])
def test_unknown_power_is_null(tmp_path, cell):
    loaded = load_text(tmp_path, f"{CLEAN}größe,600,1,{cell}\n")
    assert (loaded.points[-1].power_w, loaded.points[-1].energy_j) == (None, None)
    assert "line 4" in loaded.notes[0]


def test_only_a_row_without_a_setting_is_the_default(tmp_path):
    loaded = load_text(tmp_path, CLEAN + "größe,,0.5,260\nsum,default,1,99\nsum,900,2,70\n")
    assert [point.is_default for point in loaded.points] == [False, False, True, True, False]


def test_every_line_that_is_left_out_is_named(tmp_path):
    notes = " ".join(load_text(tmp_path, "Run 7\n" + SAME_TABLE["footer"]).notes)
    assert all(f"line {line}." in notes for line in (1, 5, 6))


def test_repeats_are_kept_apart(tmp_path):
    close = load_text(tmp_path, CLEAN + "größe,900,0.76,151\n")
    assert len({point.trial_id for point in close.points}) == 3
    assert "line 4" in close.notes[0]
    assert len(load_text(tmp_path, CLEAN + "größe,900,7,151\n", repeats=True).points) == 3
    numbered = "workload,repeat,core_mhz,time_s\na,1,900,1\na,2,900,7\n"
    assert len(load_text(tmp_path, numbered).points) == 2


def test_names_that_differ_in_case_stay_apart_when_both_were_swept(tmp_path):
    loaded = load_text(tmp_path, HEADER + "kernel_a,900,1,100\nkernel_A,900,5,100\n")
    assert [point.workload for point in loaded.points] == ["kernel_a", "kernel_A"]


def test_a_gpu_index_is_no_model(tmp_path):
    loaded = load_text(tmp_path, "app,gpu,clock,time_s\na,0,900,1\na,1,900,2\n")
    assert [(p.gpu_uuid, p.gpu_model) for p in loaded.points] == [
        ("index-0", None),
        ("index-1", None),
    ]


def test_a_unit_says_nothing_where_two_columns_have_it(tmp_path):
    loaded = load_text(tmp_path, "app,time_s,A [W],B [W]\na,1,100,200\n")
    assert loaded.points[0].power_w is None


def test_a_table_on_its_side(tmp_path):
    loaded = load_text(tmp_path, "clock,1410,900\ntime_s,0.5,0.75\npower_w,250.5,150\n")
    assert results(loaded) == [("table", *row[1:]) for row in EXPECTED]


def test_a_reading_that_varies_between_repeats_does_not_part_them(tmp_path):
    rows = "a,900,1,31\na,900,1,32\na,1200,1,35\na,1200,1,37\n"
    assert len(load_text(tmp_path, "app,clock,time_s,fan\n" + rows).points) == 4


def test_a_power_that_no_gpu_draws_is_pointed_out(tmp_path):
    loaded = load_text(tmp_path, "workload,core_mhz,time_s,power_w\na,900,4000,0.2\n")
    assert "Check the units in line 2" in loaded.notes[-1]


@pytest.mark.parametrize("cells", ["time_s,energy (MJ)\n4000,1", "ms_per_iter,energy_j\n2,1300"])
def test_a_time_and_an_energy_that_no_gpu_gives_together_are_refused(tmp_path, cells):
    with pytest.raises(InputError, match="which no GPU draws"):
        load_text(tmp_path, cells)


def test_the_clock_beside_a_swept_power_limit_is_a_reading(tmp_path):
    text = "power_limit_w,sm_clock_mhz,time_s\n200,1137,12\n200,1141,12\n300,1410,10\n"
    first = load_text(tmp_path, text).points[0]
    assert (first.core_mhz, first.achieved_core_mhz, first.power_limit_w) == (None, 1137, 200)
    told = load_text(tmp_path, text, columns={"core_mhz": "sm_clock_mhz"})
    crossed = load_text(tmp_path, text + "300,1137,11\n")
    assert told.points[0].core_mhz == crossed.points[0].core_mhz == 1137


@pytest.mark.parametrize("headers", ["target_mhz,actual_mhz", "lgc,sm_clock_real"])
def test_short_names_for_the_requested_and_the_achieved_clock(tmp_path, headers):
    (point,) = load_text(tmp_path, f"{headers},time_s\n1800,1400,1\n").points
    assert (point.core_mhz, point.achieved_core_mhz) == (1800, 1400)


def test_rows_that_differ_by_an_unknown_setting_ask_for_its_column(tmp_path):
    with pytest.raises(InputError, match="core_mhz=HEADER"):
        load_text(tmp_path, "app,takt,time_s\na,900,2\na,1800,1\n")


@pytest.mark.parametrize("other", ["images/s", "tokens per second", "GFLOPS/W", "Idle power (W)"])
def test_a_rate_in_a_wide_table_is_no_time_or_power(tmp_path, other):
    text = f"app,metric,900,1410\na,{other},70,90\na,time_s,2,1\n"
    assert results(load_text(tmp_path, text)) == [("a", 900, 2, None), ("a", 1410, 1, None)]


@pytest.mark.parametrize("sign", ["#", "# ", "##"])
def test_a_row_that_is_commented_out_is_left_out_and_named(sign, tmp_path):
    loaded = load_text(tmp_path, f"{CLEAN}{sign}größe,600,9,99\n")
    assert results(loaded) == EXPECTED
    assert any("line 4" in note for note in loaded.notes)


def test_rows_numbered_under_a_hash_are_no_comments(tmp_path):
    text = "#," + HEADER + "".join(f"#{n},{row}\n" for n, row in enumerate(ROWS.split(), 1))
    assert results(load_text(tmp_path, text)) == EXPECTED


def test_a_requested_clock_is_the_setting_and_one_that_was_not_held_is_flagged(tmp_path):
    text = "app,requested_core_clock,sm_clock,time_s\na,1400,1395,1\na,1500,1275,1\na,1600,,1\n"
    points = load_text(tmp_path, text).points
    assert [(p.core_mhz, p.achieved_core_mhz, p.flags) for p in points] == [
        (1400, 1395, ()),
        (1500, 1275, ("clock_not_held",)),
        (1600, None, ()),
    ]


@pytest.mark.parametrize("header", ["run_idx", "Rep #", "trial_index", "repeat_num"])
def test_repeats_numbered_under_any_usual_name(tmp_path, header):
    rows = "lu,1200,0,1.20\nlu,1200,1,1.21\nlu,1800,0,1.00\nlu,1800,1,1.01\n"
    points = load_text(tmp_path, f"bench,freq_mhz,{header},duration_s\n{rows}").points
    assert [(p.workload, p.core_mhz) for p in points] == [("lu", 1200)] * 2 + [("lu", 1800)] * 2


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("frequency(MHz),900,1200\nmm,20,15\nfft,9,8\n", {"time_ms": "*"}),
        ("app \\ clock,900,1200\nmm,20,15\nfft,9,8\n", {"time_ms": "*"}),
        ('app,9.00E+02,"1,200"\nmm,20,15\nfft,9,8\n', {"time_ms": "*"}),
        ("Time (ms),900,1200\nmm,20,15\nfft,9,8\n", {}),
        ("frequency(MHz),mm,fft\n900,20,9\n1200,15,8\n", {"time_ms": "*"}),
    ],
)
def test_the_corner_of_a_wide_table(tmp_path, text, columns):
    assert [row[:3] for row in results(load_text(tmp_path, text, columns=columns))] == [
        ("mm", 900, 0.02),
        ("mm", 1200, 0.015),
        ("fft", 900, 0.009),
        ("fft", 1200, 0.008),
    ]


def test_a_corner_may_say_that_the_headers_are_power_limits(tmp_path):
    loaded = load_text(tmp_path, "power limit,200,300\nmm,2,1\n", columns={"time_s": "*"})
    assert [point.power_limit_w for point in loaded.points] == [200, 300]


def test_a_spreadsheets_error_in_a_setting_is_not_the_default(tmp_path):
    with pytest.raises(InputError, match="'core_mhz' cannot be '#REF!'"):
        load_text(tmp_path, HEADER + "a,#REF!,2,100\na,1410,1,300\n")
