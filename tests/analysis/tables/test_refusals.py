import lzma

import pytest

from tests.support.table_files import load_text
from wattsweep_analysis.tables import load_points
from wattsweep_analysis.tables.sheet import MAX_BYTES, MAX_COLUMNS, MAX_ROWS
from wattsweep_analysis.tables.text import read_text
from wattsweep_core.errors import InputError

HEADER = "workload,core_mhz,time_s,power_w\n"

# The text, then words of the cause and of the fix.
REFUSED = [
    ("app,clock,runtime\na,900,12\n", "line 2: '12' in 'runtime' has no unit", "time_ms=runtime"),
    ("app,clock,time_s,energy\na,900,1,5\n", "line 2: '5' in 'energy' has no", "energy_mj="),
    ("app,clock,time_s\na,1.4,1\n", "would be 1.4 MHz", "core_ghz=clock"),
    ("app,clock,time_s,power\na,900,1,250000\n", "would be 250000 W", "power_mw=power"),
    (HEADER + "a,900,1,100\na,900,2,100\n", "line 3: 'a' has time_s 2 here and 1 in line 2", "--r"),
    ("workload;core_mhz;time_s\na;900;1.234\n", "line 2: '1.234' in 'time_s' is ambi", "1.2340"),
    (HEADER + 'a,900,"1,234",100\n', "is ambiguous", "1234 or 1,2340"),
    (HEADER + "a,900,1,5,100\n", "line 2: the row has 5 cells", "quotes"),
    (HEADER + '"a,900,1,100\nb,900,1,100\n', "line 2: a quote is not closed", "Close"),
    (HEADER + '"a,900,1,100\n"b,900,1,100\n', "line 2: a quote is not closed", "Close"),
    (HEADER + "a,fast,1,100\n", "line 2: 'core_mhz' cannot be 'fast'", "number"),
    (HEADER + "a,900,1.2.3,100\n", "'time_s' cannot be '1.2.3'", "number"),
    (HEADER + "a,900,10²,100\n", "'time_s' cannot be", "s, ms"),
    (HEADER + "a,900,3 W,100\n", "'time_s' cannot be '3 W'", "s, ms"),
    (HEADER + "a,900,1,100\n,600,2,90\n", "line 3: 'workload' is empty", "every row"),
    (HEADER + ",MHz,ms,W\na,900,1,100\n", "line 2: the unit 'ms' contradicts", "Correct"),
    ("app,time_ms,latency_s\na,1,2\n", "line 1: both 'time_ms' and 'latency_s'", "--column"),
    ("app,time_s,time_s\na,1,2\n", "line 1: both", "Rename"),
    ("app,time_s,flags\na,1,odd\n", "'flags' cannot be 'odd'", "thermal"),
    ("Netz,Dauer\nvgg,80\n", "'Netz', 'Dauer'", "--column time_s="),
    ("app,900,1200\na,2,1\n", "line 2: nothing says what '2' measures", "time_ms=*"),
    ("app,metric,200,300\na,time_s,2,1\n", "clock or a power limit", "300 W"),
    ("app,metric,900,1200\na,time,2,1\n", "line 2: the time '2' has no unit", "[ms]"),
    ("app,time_s,achieved_core_mhz\na,1,1e30\n", "which no GPU has", "Correct"),
    ("app,time_s,power_w,energy_j\na,2,100,200000\n", "line 2: 'energy_j' is 200000 J", "unit"),
    (
        "model,batch,clock,time_s\na,32,900,1\na,36,900,1.1\na,32,600,2\na,36,600,2.1\n",
        "line 3: 'batch' is '36' here and '32' in line 2",
        "workload=model+batch",
    ),
    (
        "app,n,run,clock,time_s\na,1,1,900,1\na,8,1,900,9\na,1,1,600,2\na,8,1,600,17\n",
        "line 3: 'n' is '8' here",
        "workload=app+n",
    ),
    ("app,clock,images/s,tok_s\na,900,70,80\n", "could be throughput", "throughput="),
    ("app,metric,900,1410\na,score,70,90\n", "none of these columns", "time_s"),
    ("gemm\nclock,time_s\n900,1\nfft\n900,1.1\n", "line 4 may head another", "`workload`"),
    pytest.param(HEADER + "a\0,900,1,100\n", "line 2 has a NUL", "Remove", id="nul"),
    (HEADER, "no rows", "complete"),
    ("", "is empty", "header"),
    ("just some words\n", "holds no table", "header"),
    ('[{"time_s": 1},\n{"time_s" 2}]', "line 2: this is not valid JSON", "Mend"),
    pytest.param("[" * 200_000, "nested too deeply", "flat", id="deep"),
    ("PAR1 and no more", "damaged Parquet", "again"),
]


@pytest.mark.parametrize(("text", "cause", "fix"), REFUSED)
def test_the_message_names_file_line_and_fix(tmp_path, text, cause, fix):
    with pytest.raises(InputError) as caught:
        load_text(tmp_path, text)
    assert "table.csv" in caught.value.cause
    assert cause in caught.value.cause
    assert fix in caught.value.fix


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"time_s": "runtme"}, "Did you mean 'runtime'"),
        ({"tme_s": "runtime"}, "Did you mean 'time_s'"),
        ({"time_s": "wait_s", "time_ms": "runtime"}, "names time_s twice"),
        ({"time_mhz": "runtime"}, "no unit for time_s"),
        ({"time_ms": "wait_s"}, "contradicts the unit in 'wait_s'"),
    ],
)
def test_a_mistyped_column_option(tmp_path, columns, words):
    with pytest.raises(InputError, match=words):
        load_text(tmp_path, "app,runtime,wait_s\na,1,2\n", columns=columns)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"PK\x03\x04sheet", "as CSV"),
        (lzma.compress(b"a,b"), "Unpack"),
        (b"a\0\0bcdefg", "UTF-8"),
    ],
)
def test_binary_files(tmp_path, data, words):
    (tmp_path / "file").write_bytes(data)
    with pytest.raises(InputError, match=words):
        load_points(tmp_path / "file")


def test_a_missing_file_and_a_folder_that_is_no_run(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        load_points(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="not a run folder"):
        load_points(tmp_path)


def test_limits(tmp_path):
    with (tmp_path / "sparse.csv").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="256 MiB"):
        load_points(tmp_path / "sparse.csv")
    with pytest.raises(InputError, match="limit is 1,000,000"):
        load_text(tmp_path, "app,time_s\n" + "a,1\n" * (MAX_ROWS + 1))
    with pytest.raises(InputError, match="limit is 20,000"):
        load_text(tmp_path, "app,time_s" + ",x" * MAX_COLUMNS + "\na,1\n")


def test_read_text_normalises_line_ends_and_stops_at_its_limit(tmp_path):
    path = tmp_path / "plan.yaml"
    path.write_bytes("a: é\r\nb: 2\r".encode("utf-16"))
    assert read_text(path, max_bytes=100) == "a: é\nb: 2\n"
    with pytest.raises(InputError, match="limit of 10 bytes"):
        read_text(path, max_bytes=10)
