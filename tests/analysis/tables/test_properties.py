"""Seeded, so that every run tries the same cases."""

import contextlib
import io
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.table_files import load_text, results
from wattsweep_analysis.profiles import read_profile
from wattsweep_analysis.tables import load_points, write_table
from wattsweep_core.errors import InputError
from wattsweep_core.flags import Flag
from wattsweep_core.gpu import Source
from wattsweep_core.point import Phase, Point, Status
from wattsweep_core.schema import points_to_table

pytestmark = pytest.mark.slow
seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)

names = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=8) | (
    st.sampled_from(
        ["=1+1", "'=x", " a ", "Total", "N/A", "1,5", "a\r\nb", "#", "#a", "time_s", "-"]
    )
)
positive = st.floats(1e-9, 1e9) | st.sampled_from([1.234, 210.125])
points = st.builds(
    Point,
    trial_id=names,
    workload=names,
    gpu_uuid=st.none() | names,
    source=st.sampled_from(Source),
    core_mhz=st.none() | st.integers(100, 3000),
    power_limit_w=st.none() | st.floats(50, 1500),
    achieved_core_mhz=st.none() | st.floats(100, 3000),
    time_s=positive,
    power_w=positive,
    energy_j=positive,
    utilization=st.none() | st.floats(0, 1),
    status=st.sampled_from(Status),
    flags=st.lists(st.sampled_from(Flag), unique=True).map(tuple),
    reason=st.none() | names,
    is_default=st.booleans(),
    phase=st.none() | st.sampled_from(Phase),
    started_at=st.none()
    | st.datetimes(datetime(2000, 1, 1), datetime(2100, 1, 1), timezones=st.just(UTC)),
)


@pytest.mark.parametrize("format", ["csv", "json", "parquet"])
@seeded
@given(st.lists(points, min_size=1, max_size=4, unique_by=lambda p: p.trial_id), st.data())
def test_an_export_reads_back_unchanged(tmp_path, format, written, data):
    feature = [data.draw(st.none() | st.floats(-1e12, 1e12)) for _ in written]
    table = points_to_table(written).append_column("feature.a,b", pa.array(feature, pa.float64()))
    file = io.BytesIO()
    write_table(table, file, format)
    (tmp_path / "export").write_bytes(file.getvalue())
    loaded = load_points(tmp_path / "export")
    assert loaded.points == written
    assert loaded.table.equals(table)


@seeded
@given(
    cells=st.lists(st.tuples(st.integers(1, 10**9), st.integers(100, 99999)), min_size=1),
    style=st.sampled_from([(".", ""), (".", ","), (",", ""), (",", "."), (",", "\u00a0")]),
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from(["", "Résultats, mars", "GPU;A100"]),
    unit=st.sampled_from(["", " ms", "MS"]),
)
def test_any_locale_gives_the_same_numbers(
    tmp_path, cells, style, delimiter, encoding, newline, title, unit
):
    marks = str.maketrans({".": style[0], ",": style[1]})
    lines = [title, delimiter.join(["App", "Clock", "Time (ms)", "Power [W]"])]
    for index, (time_us, centiwatts) in enumerate(cells):
        row = (f"w{index}", "900", f"{time_us / 1000:,.3f}", f"{centiwatts / 100:,.2f}")
        quoted = [f'"{cell.translate(marks)}{unit * (i == 2)}"' for i, cell in enumerate(row)]
        lines.append(delimiter.join(quoted))
    loaded = load_text(tmp_path, newline.join(lines), encoding=encoding)
    assert results(loaded) == [
        (f"w{index}", 900, time_us / 1e6, centiwatts / 100)
        for index, (time_us, centiwatts) in enumerate(cells)
    ]


SAMPLES = [
    "workload,core_mhz,time_s,power_w,iterations,throttle_reasons\na,900,1.5,100,3,4\nb,,2,90,1,0\n",
    "app;metric;unit;900 MHz;1,2 GHz;default\na;time;ms;2;1,5;1\na;power;W;90;100;120\n",
    "timestamp, power.draw [W], clocks.sm [MHz]\n"
    "2025/01/02 10:00:00.0, 50 W, 900 MHz\n2025/01/02 10:00:01.0, 60 W, 900 MHz\n",
    "timestamp,elapsed_s,power_w,energy_j,clock\n1700000000,0,9,1,900\n1700000001,1,9,9,900\n"
    "1700000002,2,9,19,900\n",
    "#Time gpu pwr sm\n#HH:MM:SS Idx W %\n10:00:00 0 50 9\n10:00:01 0 60 -\n",
    "#Entity POWER TOTEC\nID W mJ\nGPU 0 50 1000\nGPU 0 50 51000\n",
    "clock,launches,total_time_s,fps,gpu0_power,gpu1_power\n900,10,4,2.5,50,60\n1200,20,4,5,70,80\n",
    "project_name,run_id,duration,gpu_energy,pue\na,r,10,0.001,1.5\na,r,20,0.002,1.5\n",
    "clock,tp,pp,tps,gpu_power,ttft_mean,tbt_mean\n800,1,1,400,125,355,32\n",
    '{"kernel_name": "k", "tune_params_keys": ["b"], "cache": {"1": {"b": 1, "time": 2.0}}}',
    '[{"workload": "a", "time_s": 1, "flags": ["thermal"], "started_at": "2025-01-02T10:00Z"}]',
    'ID,Process ID,Kernel Name,Grid Size,gpu__time_duration.sum\n,,,,us\n0,1,k,"(2, 1, 1)",3.5\n',
    "ID,Kernel Name,Metric Name,Metric Unit,Metric Value\n0,k,Duration,us,3\n0,k,Grid Size,,9\n",
    "Kernel,Invocations,Metric Name,Avg\nk,2,ipc,1.5\nk,2,gld_throughput,3GB/s\n",
    "Type,Time(%),Calls,Avg,Name\n,%,,us,\nGPU activities,100,3,2.5,k\n",
]
splinters = st.text(max_size=3) | st.sampled_from(
    [*',;"\n\r\t.-0[]{}', "", "1e308", "1e999", "9" * 400, "null", " h", "[N/A]", "\\ud800"]
)


@pytest.mark.parametrize("sample", SAMPLES, ids=range(len(SAMPLES)))
@seeded
@given(st.lists(st.tuples(st.integers(0, 130), st.integers(0, 6), splinters), max_size=4))
def test_a_damaged_file_is_read_or_refused_with_a_message(tmp_path, sample, edits):
    for start, length, splinter in edits:
        sample = sample[:start] + splinter + sample[start + length :]
    with contextlib.suppress(InputError):
        loaded = load_text(tmp_path, sample)
        assert loaded.points
        assert all(point.time_s > 0 for point in loaded.points if point.usable)
    with contextlib.suppress(InputError):
        assert read_profile(tmp_path / "table.csv")
