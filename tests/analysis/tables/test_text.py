from pathlib import Path

import pytest

from wattsweep_analysis.tables.text import decode
from wattsweep_core.errors import InputError

WIDE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# Detectors that go by statistics take each of these for another text, in some encoding.
WESTERN = ["", "a: µs\n", "w,core_mhz,time_s\n€,1410,1.5\n", "1;2\r\n" * 50, "a\n" * 9000 + "größe"]
OTHER = ["workload,core_mhz,time_s\n矩阵乘法,1410,1.5", "矩阵\nworkload,time_s\ngemm,1.5\n"]


@pytest.mark.parametrize("encoding", [*WIDE, "cp1252"])
def test_short_and_nearly_ascii_files_are_read_exactly(encoding):
    for text in WESTERN if encoding == "cp1252" else WESTERN + OTHER:
        assert decode(text.encode(encoding), Path("a.csv")) == text


@pytest.mark.parametrize("data", [b"a,b\n1,2\n\0\0\0", "a,b\n1,2\n".encode("utf-16")[:-1]])
def test_a_damaged_file_is_refused(data):
    with pytest.raises(InputError, match="damaged"):
        decode(data, Path("a.csv"))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("name", ["矩阵", "卷积一", "5€"])
def test_utf_16_needs_neither_a_mark_nor_a_final_line_end(name, encoding):
    text = f"core_mhz,workload\n900,{name}"
    assert decode(text.encode(encoding), Path("table.csv")) == text
