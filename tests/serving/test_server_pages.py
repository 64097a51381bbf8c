"""Servers' pages: recognising them, and reading traffic from them."""

import numpy as np
import pytest

from tests.support.llm_server import DIALECTS, Server, poisson
from tests.support.queue_server import QueueServer
from wattsweep.plans.plan import make_plan
from wattsweep.serving.attach import recognise
from wattsweep.serving.server_plan import with_binding_targets
from wattsweep_core.clock import VirtualClock
from wattsweep_core.errors import InputError
from wattsweep_core.traffic import Histogram
from wattsweep_workloads.commands.server_series import NotServingYetError, find_series
from wattsweep_workloads.commands.traffic_reader import ServerRestartedError

URL = "http://127.0.0.1:8000/metrics"


def attached(server, notes=None, **options):
    tell = (lambda note: notes.append(note.text)) if notes is not None else lambda note: None
    return recognise(make_plan(options), URL, server.page, VirtualClock(), tell)


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_known_server_needs_no_names(dialect, split):
    server = Server(traffic=poisson(1, 40), dialect=dialect, split=split, full=True)
    found = attached(server)
    assert found.name.lower() == f"server:{dialect.removesuffix('-old')}"
    seen = [found.reader.take(server.advance(at_s).page(), at_s) for at_s in range(5, 100, 5)]
    truth = server.truth()
    assert sum(traffic.requests for traffic in seen) == 40
    # SGLang counts each first token with the prompt.
    work = {"triton": 40, "sglang": truth.tokens - 40}.get(dialect, truth.tokens)
    assert sum(traffic.work for traffic in seen) == work
    lasted_s = sum(traffic.latencies["e2e"].sum_s for traffic in seen if traffic.requests)
    assert lasted_s == pytest.approx(truth.e2e_s.sum(), rel=1e-6)


def test_another_servers_only_histogram_and_queue_are_taken_and_named():
    notes = []
    series = attached(QueueServer(), notes, work="requests").reader.series
    assert series.signals == {"e2e": "request_latency_seconds"}
    assert series.counts == {"work": "requests", "waiting": "queue_length"}
    assert "request_latency_seconds is taken for e2e" in notes[0]


def test_a_target_may_name_any_histogram():
    server = Server(traffic=poisson(3, 20), full=True)
    name = "vllm:request_queue_time_seconds"
    reader = attached(server, slo=f"{name}:p90=1s").reader
    assert reader.take(server.advance(200).page(), 200).latencies[name].samples == 60


@pytest.mark.parametrize(
    ("server", "options", "words"),
    [
        ({"histograms": False}, {"slo": "ttft:p99=1s"}, "no histogram for ttft"),
        ({"dialect": "tgi"}, {"slo": "ttft:p99=1s"}, "TGI does not time the first token"),
        ({"dialect": "triton"}, {"slo": "e2e:p99=1s"}, "--slo e2e:mean="),
        ({}, {"slo": "tftt:p99=1s"}, "Did you mean 'ttft'"),
        ({}, {"slo": "itl:p90=1ms"}, "below the histogram's lowest bucket"),
        ({}, {"series": "waiting=queue"}, "has no series queue"),
        ({}, {"series": "queue"}, "--series cannot be"),
    ],
)
def test_what_cannot_be_watched_is_refused(server, options, words):
    with pytest.raises(InputError, match=words):
        attached(Server(**server), **options)


def test_a_limit_between_buckets_is_said_to_count_as_the_lower():
    notes = []
    attached(Server(), notes, slo=["ttft:p99=2s", "itl:p90=200ms"])
    assert [note.partition(" ")[0] for note in notes] == ["ttft:p99=2s"]
    assert notes[0].endswith("the lower, 1 s.")


def test_a_limit_on_slowdown_binds_every_latency_that_has_no_target():
    plan = make_plan({"max_slowdown": "5%", "slo": "itl:mean=50ms"})
    bound = with_binding_targets(plan, ["ttft", "itl"], lambda note: None)
    assert (bound.slo, bound.max_slowdown) == (("itl:mean=50ms", "ttft:mean=+5%"), None)


def test_a_restart_is_not_counted_as_work():
    server = Server(traffic=poisson(2, 100))
    reader = attached(server.advance(50)).reader
    server.restart()
    with pytest.raises(ServerRestartedError):
        reader.take(server.advance(55).page(), 55)
    assert reader.take(server.advance(70).page(), 70).work == server.truth(55).tokens


def test_another_model_at_the_same_address_is_a_restart():
    def page(model, tokens):
        return f'vllm:generation_tokens_total{{model_name="{model}"}} {tokens}\n'

    reader = recognise(make_plan({}), URL, lambda: page("a", 5), VirtualClock(), print).reader
    with pytest.raises(ServerRestartedError):
        reader.take(page("b", 900), 1)
    assert (reader.take(page("b", 907), 2).work, reader.restarts) == (7, 1)


@pytest.mark.parametrize(
    ("ranks", "replicas"),
    [
        (['pp_rank="0",tp_rank="0"', 'pp_rank="1",tp_rank="0"'], 1),
        (['pp_rank="0",tp_rank="0"', 'pp_rank="0",tp_rank="1"'], 1),
        (['dp_rank="0",pp_rank="0",tp_rank="0"', 'dp_rank="1",pp_rank="0",tp_rank="1"'], 2),
    ],
)
def test_what_sglang_shows_twice_counts_once(ranks, replicas):
    def page(tokens):
        return "".join(
            f'sglang:realtime_tokens_total{{{own},priority="",mode="decode"}} {tokens}\n'
            f'sglang:num_queue_reqs{{{own},priority=""}} 3\n'
            f'sglang:num_queue_reqs{{{own},priority="7"}} 3\n'
            for own in ranks
        )

    reader = recognise(make_plan({}), URL, lambda: page(0), VirtualClock(), print).reader
    traffic = reader.take(page(100), 1)
    assert (traffic.work, traffic.waiting) == (100 * replicas, 3 * replicas)


def test_a_histogram_that_comes_with_the_first_finished_request_is_waited_for():
    with pytest.raises(NotServingYetError):
        find_series("sglang:time_to_first_token_seconds_sum 0.2\n", URL, None, (), ["e2e"])


def test_a_quantile_is_interpolated_as_tails_fall():
    values_s, edges_s = np.random.default_rng(0).exponential(0.4, 20_000), (0.5, 1.0, 2.5, 5.0)
    under = [np.count_nonzero(values_s <= edge_s) for edge_s in edges_s]
    histogram = Histogram(len(values_s), values_s.sum(), edges_s, under)
    assert histogram.value_s(0.99) == pytest.approx(np.quantile(values_s, 0.99), rel=0.05)
    assert histogram.over(2.0) == np.count_nonzero(values_s > 1.0)
