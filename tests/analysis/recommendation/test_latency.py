import pytest

from tests.support.report_runs import served
from wattsweep_analysis.goal import Goal, Limit
from wattsweep_analysis.recommendation import Verdict, recommend
from wattsweep_analysis.recommendation.emit import nvidia_smi_script


def result(*limits, **goal):
    return recommend(served(), Goal(other_limits=limits, **goal))


def test_the_script_gives_the_latency_and_its_target():
    answers = result(Limit("ttft_p99_s", 1.0))
    assert answers.recommendations[0].latencies_s == {"ttft_p99_s": 0.9, "itl_mean_s": 0.03}
    assert str(answers.goal) == "least energy within ttft:p99=1s"
    assert "# ttft:p99: 500 ms -> 900 ms, target 1 s." in nvidia_smi_script(answers)


def test_max_slowdown_binds_a_servers_latency():
    (one,) = result(max_slowdown=0.05).recommendations
    assert one.core_mhz == 1200
    assert "itl:mean=+5%" in one.notes[0]


def test_without_a_target_the_cost_in_latency_is_shown():
    script = nvidia_smi_script(result())
    assert "500 ms -> 5 s" in script
    assert "--slo" in script


@pytest.mark.parametrize(
    ("limit", "verdict", "words"),
    [
        (
            Limit("ttft_p99_s", 0.4),
            Verdict.LIMITS_UNMET,
            "at 500 ms, already misses ttft:p99=400ms",
        ),
        (Limit("e2e_p90_s", 1), Verdict.NO_DATA, "has ttft:p99, itl:mean"),
        (Limit("itl_mean_s", 0.01, relative=True), Verdict.KEEP_DEFAULT, "itl:mean=+1%"),
    ],
    ids=str,
)
def test_a_target_that_gives_no_setting_says_why(limit, verdict, words):
    (one,) = result(limit).recommendations
    assert one.verdict is verdict
    assert words in one.reason
