"""Fits, latencies, confirmations and surveys, as Chromium shows them."""

import numpy as np
import pytest
from playwright.sync_api import expect

import wattsweep
from tests.support.browser import opened
from tests.support.measured import measured
from tests.support.noisy_tables import truth_of
from tests.support.report_runs import served, stored, valley
from wattsweep_core.point import Phase, Status

pytestmark = pytest.mark.slow


def page_of(browser, folder, points, **options):
    return opened(browser, wattsweep.report(stored(folder / "run", points), **options).path)


def test_the_fit_is_drawn_through_the_rows(browser, tmp_path):
    rng = np.random.default_rng(0)
    with page_of(browser, tmp_path, truth_of("mixed", 40, rng).points(rng, 0.03)) as page:
        plot = page.locator("figure[data-name=time]")

        def roughness(kind):
            steps = plot.locator(kind).get_attribute("d").replace("h0", "").replace("L", "M")
            heights = [float(step.split()[1]) for step in steps.split("M")[1:]]
            assert len(heights) == 40
            return np.abs(np.diff(heights, 2)).mean()

        assert roughness(".line") < roughness(".measured") / 5
        assert "fitted through rows that scatter" in page.inner_text("#detail")
        assert "Unconfirmed" in page.inner_text("#answer .lead")


def test_energy_is_drawn_against_latency_with_the_target(browser, tmp_path):
    with page_of(browser, tmp_path, served(), slo="ttft:p99=1s") as page:
        assert "ttft:p99\n900 ms\nfrom 500 ms; target 1 s" in page.inner_text("#answer .tiles")
        plot = page.locator("figure[data-name=latency-ttft_p99]")
        expect(plot.locator(".legend")).to_contain_text("target: 1 s")
        default, best, target = (
            plot.locator(kind).bounding_box()["x"] for kind in (".default", ".best", ".guide")
        )
        assert default < best < target
        assert plot.locator(".dots").get_attribute("d").count("M") == 4


def test_a_tuned_setting_has_one_value(browser, tmp_path):
    pair = [(1000, 1.25, 200), (None, 1.0, 310)]
    fresh = [measured(*row, within=0.01, phase=Phase.CONFIRM) for row in pair * 3]
    watched = [measured(700, 9.0, 90, phase=Phase.HOLD), measured(650, 30, 70, job_phase="eval")]
    with page_of(browser, tmp_path, [*valley(phase=Phase.SEARCH), *fresh, *watched]) as page:
        assert page.locator("#answer .tile b").first.inner_text() == "19.4%"
        page.click("#settings summary")
        expect(page.locator("#settings tr.best td").nth(1)).to_contain_text("19.4 ±")
        expect(page.locator("#settings tbody tr")).to_have_count(4)
        assert "Unconfirmed" not in page.inner_text("main")


def test_odd_and_unjudged_gpus_are_on_the_first_screen(browser, tmp_path):
    times_s = {"a": 1.0, "b": 1.0, "c": 1.01, "d": 1.3}
    points = [
        measured(None, t, 300, gpu_uuid=f"GPU-{g}", gpu_model="A") for g, t in times_s.items()
    ]
    points += [measured(None, t, 300, gpu_uuid=f"GPU-{t}", gpu_model="B") for t in (1.0, 1.6)]
    points.append(
        measured(
            None, None, None, gpu_uuid="GPU-x", gpu_model="A", status=Status.FAILED, reason="lost"
        )
    )
    with page_of(browser, tmp_path, points) as page:
        alert = page.locator(".alert")
        expect(alert).to_be_in_viewport(ratio=1)
        for words in ("GPU-d: up to 29% slower", "60% slower than its only peer", "(lost)"):
            expect(alert).to_contain_text(words)
        assert "among 4 GPUs compared: 1. 3 GPUs could not be judged" in page.inner_text("#spread")
