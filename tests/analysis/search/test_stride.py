import numpy as np
import pytest

from wattsweep_analysis.search.proposer import lengthened
from wattsweep_analysis.search.space import SearchSpace

CORE = np.linspace(1, 0, 101)
LINE = SearchSpace((), CORE, 1.0, np.ones(101), np.full(101, np.inf), CORE[:, None])


@pytest.mark.parametrize(
    ("tried", "costs", "proposed", "taken"),
    [
        pytest.param([0, 30, 32, 34], [1, 0.8, 0.79, 0.78], 35, 40, id="creeping"),
        pytest.param([0, 42, 30, 32, 34], [1, 2, 0.8, 0.79, 0.78], 35, 38, id="towards a cliff"),
        pytest.param([0, 30, 32, 34], [1, 0.8, 0.7999, 0.7998], 35, 35, id="on the floor"),
        pytest.param([0, 30, 32, 34], [1, 0.8, 0.79, 0.78], 33, 33, id="turning back"),
        pytest.param([0, 20, 30, 40], [1, 0.8, 0.79, 0.78], 42, 42, id="striding already"),
    ],
)
def test_only_a_creeping_step_is_made_longer(tried, costs, proposed, taken):
    assert lengthened(LINE, tried, np.array(costs), proposed) == taken
