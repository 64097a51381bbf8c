"""Each option that a message suggests is pasted into a shell's words, and must work."""

import re
import shlex

import pytest

from tests.support.table_files import load_text
from wattsweep_core.errors import InputError

_OPTION = re.compile(r"--(column|ignore) ((?:'[^']*'|\"'\"|[^\s';,])+?)\.?(?=[\s;,:]|$)")
_CACHE = '{"kernel_name": "k", "tune_params_keys": [], "cache": {"1": {"time": 2.0, "w": 9}}}'
REFUSED = [
    "app,clock,runtime\na,900,12\n",
    "app,clock,time_s,energy\na,900,1,5000\n",
    "app,clock,time_s\na,1.4,1\n",
    "app,power cap,time_s\na,250000,1\n",
    "app,clock,time_s,power\na,900,1,250000\n",
    "app,Time (ms),latency_s\na,1,2\n",
    "app,time_s,GPU power (W),board power (W)\na,1,200,300\n",
    "app,sm clock,graphics clock,time_s\na,900,915,1\n",
    "app,clock,images/s,tok_s\na,900,70,80\n",
    "app,900,1200\na,2,1\n",
    "app,time_s,power_w,Energy [J]\na,2,100,200000\n",
    "model,it's `$batch`,clock,time_s\na,32,900,1\na,36,900,1.1\na,32,600,2\na,36,600,2.1\n",
    "appName,coreF,time\na,900,1\n",
    "time_per_step,power_w\n2,100\n",
    "clock,time_s,time per step,power_w\n900,9,2,100\n",
    "t,power_w\n0,100\n1,200\n2,200\n",
    "timestamp,gpu power,board power\n1700000000,1,2\n1700000001,1,2\n",
    "kind,n,limit_w,time_s\n"
    + "".join(f"{k},{n},{w},1\n" for k in "ab" for n in (1, 8) for w in (200, 300)),
]


@pytest.mark.parametrize("text", REFUSED)
def test_following_the_messages_reads_the_file(tmp_path, text):
    columns, ignore = {}, []
    with pytest.raises(InputError):
        load_text(tmp_path, text)
    for _ in range(3):
        try:
            load_text(tmp_path, text, columns=columns, ignore=ignore)
        except InputError as error:
            flag, quoted = _OPTION.findall(error.fix)[0]
            (word,) = shlex.split(quoted)
            name, _, header = word.partition("=")
            if flag == "ignore":
                ignore.append(word)
            else:
                columns = {n: h for n, h in columns.items() if h != header} | {name: header}
    assert load_text(tmp_path, text, columns=columns, ignore=ignore).points[0].usable


def test_a_rate_is_not_taken_for_a_time_even_when_told(tmp_path):
    with pytest.raises(InputError, match="throughput=fps"):
        load_text(tmp_path, "app,fps\na,50\n", columns={"time_s": "fps"})


def test_an_ignored_column_is_gone(tmp_path):
    text = "app,time_s,flags,fan\na,1,odd,30\n"
    loaded = load_text(tmp_path, text, ignore=["Flags", "fan"])
    assert (loaded.points[0].flags, "feature.fan" in loaded.table.column_names) == ((), False)
    with pytest.raises(InputError, match="Did you mean 'flags'"):
        load_text(tmp_path, text, ignore=["flgs"])


def test_a_column_of_a_kernel_tuner_cache_can_be_named(tmp_path):
    (point,) = load_text(tmp_path, _CACHE, columns={"time_us": "time", "power_w": "w"}).points
    assert (point.time_s, point.power_w) == (2e-6, 9)
