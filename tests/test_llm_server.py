"""The test server is itself checked: against a real server's tables, and by other code."""

import ast
import ssl
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support import llm_server
from tests.support.llm_server import (
    A100,
    DIALECTS,
    TABLES,
    LiveServer,
    Server,
    Traffic,
    at_clock,
    listed,
    load_check,
    poisson,
)
from tests.support.standin import StandIn
from tests.support.waiting import wait_until

E2E_SUMS = {
    "vllm": ("vllm:e2e_request_latency_seconds_sum", 1),
    "vllm-old": ("vllm:e2e_request_latency_seconds_sum", 1),
    "sglang": ("sglang:e2e_request_latency_seconds_sum", 1),
    "tgi": ("tgi_request_duration_sum", 1),
    "triton": ("nv_inference_request_duration_us_total", 1e6),  # the parser adds the suffix
}


def total(page, name, **labels):
    samples = (s for family in text_string_to_metric_families(page) for s in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


@pytest.mark.slow
@pytest.mark.parametrize("name", TABLES)
def test_it_agrees_with_a_real_server_on_clocks_that_nothing_was_fitted_to(name):
    errors = {c: np.median(np.abs(v)) for c, v in load_check.errors(TABLES[name]).items()}
    assert errors.pop("gpu_power") < 0.08
    assert errors.pop("tbt_mean") < 0.12
    assert errors.pop("tbt_p90") < 0.12
    assert max(errors.values()) < 0.3


def test_it_shares_no_code_with_the_product():
    for path in Path(llm_server.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert "wattsweep" not in ast.unparse(node)


def test_an_idle_gpu_draws_more_under_a_high_lock_than_unlocked():
    idle_w = [at_clock("a100pcie-14b", listed([]), mhz, 10).power_w for mhz in (None, 1410, 705)]
    assert idle_w == pytest.approx([77, 115, 67], abs=1)


def test_a_clock_arrives_late():
    server = Server(traffic=listed([]), switch_s=0.5)
    server.set_clock(1410)
    assert server.advance(0.4).lock_mhz is None
    assert server.advance(1).energy_j == pytest.approx((77 + 115) / 2, abs=1)


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_page_tells_the_truth(dialect, split):
    server = Server("a100sxm-32b", poisson(1, 50), dialect, split=split, full=True).advance(200)
    name, scale = E2E_SUMS[dialect]
    assert len(server.truth().e2e_s) == 50
    assert total(server.page(), name) / scale == pytest.approx(server.truth().e2e_s.sum())


def test_buckets_and_tokens_tell_the_truth():
    server = Server(traffic=Traffic(duration_s=100), split=True).advance(300)
    page, truth = server.page(), server.truth()
    within = total(page, "vllm:time_to_first_token_seconds_bucket", le="0.25")
    assert 0 < within == (truth.ttft_s <= 0.25).sum() < len(truth.ttft_s)
    assert total(page, "vllm:generation_tokens_total") == truth.tokens


def test_the_load_triples_and_stops_when_told():
    changes = ((1000, 2000, 3), (2000, 2500, 0))
    plain, changed = (next(iter(Traffic(share=0.5, changes=c)))[1] for c in ((), changes))
    counts = [np.histogram(rows[:, 0], [0, 1000, 2000, 2500])[0] for rows in (plain, changed)]
    assert counts[1] / counts[0] == pytest.approx([1, 3, 0], rel=0.25)


def test_requests_that_still_wait_count_against_an_overloaded_server():
    truth = at_clock("a100pcie-14b", Traffic(share=1), 510, 300)
    assert truth.arrival_s.max() > 295
    assert truth.latency_s("ttft", "p50") > 60


def test_a_restart_a_stale_page_and_two_workers():
    tokens = "vllm:generation_tokens_total"
    server = Server().advance(100)
    before = server.page()
    server.freeze_page(10)
    assert server.advance(109).page() == before != server.advance(111).page()
    server.restart(down_s=20)
    with pytest.raises(ConnectionRefusedError):
        server.advance(120).page()
    assert 0 < total(server.advance(140).page(), tokens) < total(before, tokens)
    assert server.truth().lost > 10
    pair = Server(workers=2).advance(100)
    assert sum({total(pair.page(), tokens) for _ in range(12)}) == total(before, tokens)


def test_the_page_is_served_with_tls_and_a_token(tmp_path):
    gpus = StandIn(tmp_path / "nvml", **A100)
    with LiveServer(Server(), gpus, token="secret", tls_folder=tmp_path) as live:
        context = ssl.create_default_context(cafile=live.ca_file)
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
        )
        with pytest.raises(urllib.error.HTTPError, match="401"):
            opener.open(live.url)
        request = urllib.request.Request(live.url, headers={"Authorization": "Bearer secret"})
        with opener.open(request) as answer:
            assert b"vllm:num_requests_waiting{" in answer.read()


def test_in_real_time_it_follows_the_stand_ins_clock_and_sets_its_power(tmp_path):
    gpus = StandIn(tmp_path / "nvml", **A100)

    def draws(power_w):
        return lambda: gpus.get("power_w") == pytest.approx(power_w, rel=0.07)

    with LiveServer(Server(traffic=listed([(0, 10, 10_000)])), gpus) as live:
        wait_until(draws(235))
        gpus.set(core_lock_low=810, core_lock_high=810)
        wait_until(draws(148))
        with live.now() as server:
            assert server.lock_mhz == 810
            server.restart()
        gpus.set(core_lock_low=0, core_lock_high=0)
        wait_until(draws(77))
        assert not gpus.get("loading")
