import pytest

from wattsweep.cluster.address import head_address
from wattsweep_core.errors import InputError


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("10.0.0.5", "10.0.0.5:6379"),
        (" head-1.example:7000 ", "head-1.example:7000"),
        ("[fd00::5]", "[fd00::5]:6379"),
        ("[fd00::5]:65535", "[fd00::5]:65535"),
    ],
)
def test_a_heads_address(text, written):
    assert str(head_address(text, "--join")) == written


@pytest.mark.parametrize("text", ["", ":7000", "a:", "a:0", "a:1023", "a:65536", "::1", "ray://a"])
def test_a_bad_address_names_its_flag(text):
    with pytest.raises(InputError, match="--join cannot be"):
        head_address(text, "--join")
