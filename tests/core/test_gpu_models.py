import pytest

from wattsweep_core.gpu_models import may_be_same_gpu


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("A100", "NVIDIA A100-SXM4-40GB", True),
        ("gtx1080ti", "GeForce GTX 1080 Ti", True),
        ("Replay of Tesla V100", "V100-PCIE-16GB", True),
        ("NVIDIA A40", "NVIDIA A100-SXM4-40GB", False),
        ("A100-PCIE-40GB", "A100-SXM4-40GB", False),
        ("GTX 980", "GTX 980 Ti", False),
        ("RTX 2070", "RTX 2070 SUPER", False),
    ],
)
def test_a_name_may_leave_out_details_but_not_the_model(first, second, same):
    assert may_be_same_gpu(first, second) == may_be_same_gpu(second, first) == same
