"""The daemon's parser, bounds and rates, on seeded random input."""

import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.daemon_requests import ANY_PACKET, valid_requests
from wattsweep_agents.daemon import limits, protocol
from wattsweep_agents.daemon.limits import Limits, Rate
from wattsweep_agents.guard.access import Access, read_access
from wattsweep_core.errors import GpuBusyError, GpuError, InputError
from wattsweep_core.gpu import GpuInfo, Source
from wattsweep_core.setting import Setting

GPU = GpuInfo(
    *("GPU-1", 0, "H100", "node", Source.NVML),
    core_mhz_by_mem={405: (345, 405), 1593: (345, 600, 900), 2619: (345, 600, 900, 1410, 1980)},
    power_limit_range_w=(200.0, 700.0),
    found_power_limit_w=500.0,
    site_core_lock_mhz=(345, 1410),
)


@given(valid_requests(["GPU-1", "GPU-cd072cd8-be6f-9f62-ac4c-09c28206e7e3"]))
def test_what_a_client_encodes_is_decoded_unchanged(request):
    action, fields = request
    assert protocol.decode(protocol.encode(7, action, **fields)) == protocol.Request(7, *request)


@given(ANY_PACKET)
def test_any_packet_is_refused_in_one_plain_line_or_holds_only_plain_data(packet):
    try:
        fields = protocol.decode(packet).fields
    except InputError as error:
        text = str(error)
    else:
        text = "".join(value for value in fields.values() if isinstance(value, str))
        numbers = [value for value in fields.values() if not isinstance(value, str | None)]
        assert all(type(n) in (int, float) and math.isfinite(n) and n > 0 for n in numbers)
        assert not set(fields.get("gpu_uuid", "")) & set("/.")
    assert text.isprintable()
    assert len(text) < 400


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"gpu_uuid": "../../etc/x"}, "gpu_uuid"),
        ({"gpu_uuid": "GPU-1\n"}, "gpu_uuid"),
        ({"lease_s": math.inf}, "lease_s"),
        ({"lease_s": math.nan}, "lease_s"),
        ({"lease_s": True}, "lease_s"),
        ({"command": "x\nclaimed uid=0"}, "command"),
        ({"command": "\ud800"}, "command"),
        ({"folder": "/etc"}, "claim takes gpu_uuid, lease_s, command"),
        ({"version": 2}, "version is 2"),
        ({"action": "hold"}, "no action 'hold'"),
        ({"action": ["claim"]}, "no action a list"),
    ],
    ids=ascii,
)
def test_a_fault_in_a_claim_is_named(change, words):
    claim = json.loads(protocol.encode(0, "claim", gpu_uuid="GPU-1", lease_s=10, command="x"))
    with pytest.raises(InputError, match=words):
        protocol.decode(json.dumps(claim | change).encode())


def test_the_longest_command_in_any_script_fits_in_a_request():
    command = "\N{ROCKET}" * protocol.LONGEST_COMMAND
    packet = protocol.encode(2**62, "claim", gpu_uuid="G" * 64, lease_s=1 / 3, command=command)
    assert protocol.decode(packet).fields["command"] == command


@given(
    st.sampled_from([None, 1, 345, 405, 600, 601, 900, 1410, 1980]),
    st.sampled_from([None, 405, 1593, 2000, 2619]),
    st.none() | st.sampled_from([249.9, 250, 500, 500.1]) | st.floats(1, 800),
)
def test_exactly_the_settings_within_the_bounds_pass(core_mhz, mem_mhz, limit_w):
    cores = {None: (600, 900, 1410), 2619: (600, 900, 1410), 1593: (600, 900)}
    is_allowed = mem_mhz in cores and core_mhz in (None, *cores[mem_mhz])
    is_allowed &= limit_w is None or 250 <= limit_w <= 500
    access = Access(min_core_mhz=600, min_power_limit_w=250)
    try:
        access.require_within_bounds(Setting(core_mhz, mem_mhz, limit_w), GPU)
    except GpuError:
        assert not is_allowed
    else:
        assert is_allowed


@given(st.lists(st.floats(0, 0.3), min_size=1, max_size=200))
def test_no_span_of_time_holds_more_requests_than_the_rate_allows(gaps_s):
    now_s, served_s = 0.0, []
    rate, buckets = Rate(5, 3), Limits(lambda: now_s)
    for gap_s in gaps_s:
        now_s += gap_s
        served_s.append(now_s + buckets.delay_s(1000, rate))
    for first, first_s in enumerate(served_s):
        for count, last_s in enumerate(served_s[first:], 1):
            assert count <= rate.burst + rate.per_s * (last_s - first_s) + 1e-3
    assert [buckets.delay_s(1001, rate) for _ in range(4)] == [0, 0, 0, pytest.approx(0.2)]


def test_all_users_together_have_a_limit_of_connections():
    counts = Limits()
    for number in range(limits.MOST_CONNECTIONS):
        counts.connect(number)
    with pytest.raises(GpuBusyError, match="all the 256"):
        counts.connect(9999)
    counts.disconnect(0)
    counts.connect(9999)


@pytest.mark.parametrize(
    ("text", "admitted"),
    [
        ("", False),
        ("[access]\nmin_core_mhz = 600", False),
        ("[access]\nusers = [70001]", True),
        ("[access]\nusers = ['70001']", True),
        ("[access]\nusers = ['*']", True),
        ("[access]\ngroups = [70002]", True),
        ("[access]\nusers = [70002, 'root']\ngroups = [70001, 'root', 'none-such', '*']", False),
    ],
)
def test_a_user_without_a_name_is_admitted_by_number(tmp_path, text, admitted):
    (path := tmp_path / "site.toml").write_text(text)
    assert read_access(path).admits(70001, 70002) is admitted


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("access = true", "must be a table"),
        ("[access]\nusers = 'alice'", "list of names"),
        ("[access]\nusers = [true]", "list of names"),
        ("[access]\nuser = ['alice']", "Did you mean 'users'"),
        ("[access]\nmin_core_mhz = '600MHz'", "no unit"),
        ("[access]\nmin_power_limit_w = nan", "cannot be nan"),
    ],
)
def test_a_mistake_in_access_is_named(tmp_path, text, words):
    (path := tmp_path / "site.toml").write_text(text)
    with pytest.raises(InputError, match=words):
        read_access(path)
