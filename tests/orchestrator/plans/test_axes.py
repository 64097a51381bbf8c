import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattsweep.plans.grid import Offer, axis_values
from wattsweep_core.errors import InputError
from wattsweep_core.setting import Knob

CORE = Offer(Knob.CORE, range(210, 1411, 15), "A100")
POWER = Offer(Knob.POWER, (100, 400), "A100", continuous=True, top=350)


@pytest.mark.parametrize(
    ("text", "offer", "values"),
    [
        ("1200,900", CORE, [900, 1200]),
        (" 1.2 GHz ; 900MHz, 900", CORE, [900, 1200]),
        ("MIN,max", CORE, [210, 1410]),
        ("1380:max", CORE, [1380, 1395, 1410]),
        ("max:600:4", CORE, [600, 870, 1140, 1410]),
        ("600:max:1", CORE, [1410]),
        ("1380:max:12", CORE, [1380, 1395, 1410]),
        ("250.5W", POWER, [250.5]),
        ("min:max:3", POWER, [100, 225, 350]),
        ("300:max", POWER, [300, 325, 350]),
    ],
)
def test_values_and_ranges(text, offer, values):
    assert axis_values(text, offer).values == values


def test_a_request_snaps_and_says_so():
    found = axis_values("1000,1200,9000", CORE)
    assert (found.values, found.snapped, found.outside) == ([1005, 1200], [(1000, 1005)], [9000])


@pytest.mark.parametrize("text", ["", "fast", "600:max:0", "1:2:3:4", "1,200", "600:900:99999"])
def test_malformed_axes_are_refused_with_the_flag(text):
    with pytest.raises(InputError, match="--core"):
        axis_values(text, CORE)


@given(st.integers(1, 81))
def test_a_count_gives_that_many_supported_clocks(count):
    values = axis_values(f"min:max:{count}", CORE).values
    assert len(values) == count
    assert set(values) <= set(CORE.values)


WORDS = ["min", "max", "all", ":", ",", " ", "0", "3", "300", "900", "1e9", ".", "GHz", "W", "-"]


@given(st.lists(st.sampled_from(WORDS), max_size=8).map("".join), st.sampled_from([CORE, POWER]))
def test_any_text_gives_offered_values_or_an_objection(text, offer):
    try:
        found = axis_values(text, offer)
    except InputError:
        return
    assert found.outside or all(offer.covers(v) and offer.nearest(v) == v for v in found.values)
