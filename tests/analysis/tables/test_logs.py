"""Logs of readings, in the forms that tools and scripts write, against tables of trials."""

import numpy as np
import pytest

import wattsweep
from tests.support.shared_data import data_file
from tests.support.table_files import load_text
from wattsweep_analysis.tables import load_points
from wattsweep_core.errors import InputError
from wattsweep_core.flags import Flag
from wattsweep_core.point import Status

WATTS = (100, 200, 200)


def lines(header, row, end="\n"):
    """Three readings a second apart: 2 s and 350 J."""
    rows = (row.format(s=s, w=w, j=(1000, 1150, 1350)[s]) for s, w in enumerate(WATTS))
    return "\n".join([header, *rows]) + end


SMI = "2025/01/01 10:00:0{s}.000, "
DMON = "# gpu pwr gtemp mtemp sm mclk pclk\n# Idx W C C % MHz MHz"
DCGMI = "# Entity       POWER             TOTEC  SMCLK\n      Id           W                mJ"
LOGS = {
    "three powers": lines(
        "timestamp, uuid, power.draw [W], power.draw.average [W], power.draw.instant [W]",
        SMI + "GPU-aa, {w}.00 W, 150.00 W, {w}.00 W",
    ),
    "no instant power": lines(
        "timestamp, power.draw.instant [W], power.draw [W]", SMI + "[N/A], {w}.00 W"
    ),
    "a setting in ms": lines(
        "timestamp, power.draw [W], power_smoothing.window_multiplier [ms]", SMI + "{w} W, [N/A]"
    ),
    "many clocks": lines(
        "timestamp, name, clocks.current.graphics [MHz], clocks.current.sm [MHz], "
        "clocks.max.sm [MHz], clocks.applications.graphics [MHz], power.limit [W], "
        "power.default_limit [W], power.draw [W], clocks_event_reasons_counters.sw_power_cap [us]",
        SMI + "NVIDIA A100, 1410, 1395, 1410, 1095, 300.00, 400.00, {w}.00, {s}000000",
    ),
    "killed": lines(
        "timestamp, index, power.draw [W]", SMI + "0, {w}.00 W", "\n2025/01/01 10:00:03.000, 0, 2"
    ),
    "dmon": lines(
        "#Date        Time         gpu    pwr  gtemp\n#YYYYMMDD    HH:MM:SS     Idx      W      C",
        " 20250101    10:00:0{s}       0    {w}      -",
    ),
    "dmon at midnight": "#Time gpu pwr gtemp\n#HH:MM:SS Idx W C\n23:59:59 0 100 40\n"
    "00:00:00 0 200 40\n#Time gpu pwr gtemp\n#HH:MM:SS Idx W C\n00:00:01 0 200 40\n^C\n",
    "dmon as csv": lines("#Time, gpu, pwr, gtemp\n#HH:MM:SS, Idx, W, C", "10:00:0{s}, 0, {w}, 40"),
    "dcgmi": lines(DCGMI, "     GPU 0   {w}.000           {j}000   1410"),
    "dcgmi with times": lines(
        "1700000000.1 #Entity POWER TMPTR\n1700000000.1 ID W C",
        "170000000{s}.5 GPU 0 {w}.0 N/A\n170000000{s}.5 GPU-I 3 N/A N/A",
    ),
    "counter": lines(
        "timestamp,power_w,total_energy_mj,gpu_freq_mhz", "170000000{s}.0,{w},{j}000,1400"
    ),
    "Zeus's power monitor": lines("time,gpu0", "170000000{s}.5,{w}"),
    "Grafana": lines("Time,DCGM_FI_DEV_POWER_USAGE", "2025-01-01 10:00:0{s},{w}"),
    "counter without a unit": lines("timestamp,power_w,energy", "170000000{s},{w},{j}000"),
    "counter alone": lines("time,energy_j", "2025-01-01T10:00:0{s}Z,{j}"),
    "unix ms": lines("ts,gpu_power,sm_clock", "170000000{s}000,{w},1{s}00"),
    "date and time": lines("Date;Time;Power [W]", "2025-01-01;9:00:0{s};{w},0"),
    "elapsed": lines("elapsed_ms,power_w,sm_clock_mhz", "{s}000,{w},1{s}00"),
    "elapsed and stamped": lines(
        "timestamp,elapsed_s,power_w,sm_clock_mhz", "2025-01-01T10:00:0{s},1{s}.0,{w},1{s}00"
    ),
    "with a total": lines("timestamp,power_w,energy_j", "170000000{s},{w},{j}", "\nTotal,500,3500"),
    "spreadsheet dates": lines(
        "timestamp,elapsed_s,power_w,clock_mhz", '45658.4166{s},{s},{w},"1,200"'
    ),
    "monotonic": lines("timestamp_s,power_w", "51{s}.25,{w}"),
    "with an interval": lines("timestamp,interval_s,power_w", "170000000{s},1.0,{w}"),
}


@pytest.mark.parametrize("form", LOGS)
def test_each_log_is_one_point(tmp_path, form):
    loaded = load_text(tmp_path, LOGS[form])
    (point,) = loaded.points
    assert (point.time_s, point.energy_j) == pytest.approx((2, 350))
    assert (point.is_default, point.core_mhz, loaded.samples.num_rows) == (True, None, 3)


def test_the_column_of_power_is_named_and_can_be_chosen(tmp_path):
    assert "'power.draw.instant [W]'" in load_text(tmp_path, LOGS["three powers"]).notes[0]
    told = load_text(tmp_path, LOGS["three powers"], columns={"power_w": "power.draw.average"})
    assert told.points[0].energy_j == 300


def test_a_log_without_times_asks_for_its_period(tmp_path):
    text = lines(DMON, "    0    {w}     40      -    100   1593   1410\n    1  60 40 - 0 1593 210")
    with pytest.raises(InputError, match="--period"):
        load_text(tmp_path, text)
    points = load_text(tmp_path, text, period_s=5).points
    assert [(p.workload, p.energy_j, p.utilization) for p in points] == [
        ("table/0", 1750, 1),
        ("table/1", 600, 0),
    ]


def test_a_counter_is_preferred_and_may_start_again(tmp_path):
    joules = [*range(0, 1100, 110), *range(0, 1100, 110)]
    rows = "".join(f"{1700000000 + s},100,{j}\n" for s, j in enumerate(joules))
    (point,) = load_text(tmp_path, "timestamp,power_w,energy_j\n" + rows).points
    assert (point.power_w, point.integrated_power_w, point.flags) == (110, 100, ())


def test_a_gap_in_the_times_does_not_turn_a_log_into_trials(tmp_path):
    with pytest.raises(InputError, match="line 3: the timestamp is missing"):
        load_text(tmp_path, "elapsed_s,power_w,clock\n0,9,600\n,9,900\n2,9,1200\n3,9,1500\n")


def test_a_real_meters_log():
    path = data_file("traces/a100-step-meter.csv")
    times_us, powers_w = np.loadtxt(path, delimiter=",", skiprows=1).T
    (point,) = load_points(path).points
    assert point.energy_j == pytest.approx(powers_w.mean() * np.ptp(times_us) / 1e6, rel=0.005)


@pytest.mark.parametrize(
    "text",
    [
        "timestamp,clock,time_s,power_w\n1700000001,1500,1,9\n1700000003,1200,2,9\n1700000006,900,3,9",
        "timestamp,clock,elapsed_s,power_w\n1700000010,900,1,9\n1700000020,1500,2,9\n1700000030,1200,3,9",
        "clock,elapsed_s,power_w\n1800,1,9\n1500,2,9\n1200,3,9\n900,4,9",
        "clock,elapsed_s,power_w\n900,1.00,9\n900,1.01,9\n900,1.02,9\n900,1.03,9",
        "app,time_s,power_w\na,1,9\nb,2,9\nc,3,9\nd,4,9",
        "timestamp,clock,power_w,energy_j\n1700000060,900,9,90\n1700000120,1200,9,95\n1700000180,1500,9,99",
        "timestamp,power_limit,fps,power_w\n1700000060,200,9,90\n1700000120,250,10,95\n1700000180,300,11,99",
        "timestamp,clock,time_s,power_w\n1/2/2025 10:00,900,1,9\n1/2/2025 10:01,1200,1,9",
        "clock,time_ns,power_w\n900,2000000000,9\n1200,1500000000,9\n1500,1200000000,9",
    ],
)
def test_trials_are_no_log(tmp_path, text):
    loaded = load_text(tmp_path, text)
    assert len(loaded.points) == text.count("\n")
    assert loaded.samples is None


def sweep(header, lengths_s):
    rows = (f"{mhz},{s},{mhz / 10}\n" for mhz, n in lengths_s.items() for s in range(n + 1))
    return header + "\n" + "".join(rows)


def test_a_log_whose_time_starts_again_at_each_clock(tmp_path):
    points = load_text(tmp_path, sweep("clock,elapsed_s,power_w", {900: 6, 1500: 4})).points
    assert [(p.core_mhz, p.time_s, p.energy_j) for p in points] == [(900, 6, 540), (1500, 4, 600)]


def test_logs_of_a_fixed_length_say_nothing_of_speed(tmp_path):
    points = load_text(tmp_path, sweep("clock,elapsed_s,power_w", {900: 5, 1500: 5})).points
    assert [(p.status, p.power_w) for p in points] == [(Status.SKIPPED, 90), (Status.SKIPPED, 150)]


CODECARBON = "timestamp,project_name,run_id,duration,gpu_power,gpu_energy,energy_consumed,pue\n"


def test_codecarbon_gives_each_runs_last_total_without_the_pue(tmp_path):
    rows = (
        "2025-01-01T10:30:00,train,r1,1800.0,40.0,0.1,0.15,1.0\n"
        "2025-01-01T11:00:00,train,r1,3600.0,40.0,0.2,0.3,1.0\n"
        "2025-01-01T12:00:00,test,r2,1800.0,40.0,0.15,0.3,1.5\n"
        "2025-01-01T13:00:00,cpu,r3,10.0,0.0,0,0.001,1.0\n"
    )
    points = load_text(tmp_path, CODECARBON + rows).points
    assert [(p.workload, p.time_s, p.energy_j, p.flags) for p in points] == [
        ("train", 3600, pytest.approx(720_000), ()),
        ("test", 1800, pytest.approx(360_000), ()),
        ("cpu", 10, None, ()),
    ]


def test_the_gpus_of_a_zeus_window_are_one_trial(tmp_path):
    text = "start_time,window_name,elapsed_time,gpu0_energy,gpu3_energy\n"
    text += "100.0,epoch,10.0,2000.0,2100.0\n"
    points = load_text(tmp_path, text + "110.0,epoch,20.0,3000,3100\n").points
    assert [(p.trial_id[-1], p.gpu_uuid, p.time_s, p.energy_j, p.flags) for p in points] == [
        ("1", "index-0", 10, 2000, ()),
        ("1", "index-3", 10, 2100, ()),
        ("2", "index-0", 20, 3000, ()),
        ("2", "index-3", 20, 3100, ()),
    ]


def test_a_log_with_a_column_for_each_gpu(tmp_path):
    text = lines("timestamp,gpu0_power_w,gpu1_power_w", "170000000{s},{w},50")
    points = load_text(tmp_path, text).points
    assert [(p.energy_j, p.flags) for p in points] == [(j, (Flag.INTEGRATED,)) for j in (350, 100)]


def test_a_log_without_a_header_is_told_to_get_one(tmp_path):
    with pytest.raises(InputError, match="has no header"):
        load_text(tmp_path, lines("", SMI + "0, {w}.00 W, 1410 MHz"))


def test_durations_with_colons_are_no_times_of_day(tmp_path):
    with pytest.raises(InputError, match="'time' cannot be '0:01:20'"):
        load_text(tmp_path, "clock,time,power_w\n900,0:01:20,99\n1200,0:01:10,120\n")


def test_a_gpu_that_was_logged_but_not_used_does_not_dilute_the_saving(tmp_path):
    for mhz, seconds, watts in ((900, 5, 100), (1410, 4, 250)):
        rows = (
            f"{SMI.format(s=s)}0, {watts}, 99\n{SMI.format(s=s)}1, 60, 0\n"
            for s in range(seconds + 1)
        )
        header = "timestamp, index, power.draw [W], utilization.gpu [%]\n"
        (tmp_path / f"job_{mhz}MHz.csv").write_text(header + "".join(rows))
    (answer,) = wattsweep.recommend(tmp_path).recommendations
    assert (answer.gpus_per_job, answer.energy_saving) == (1, pytest.approx(0.5))
