import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.waiting import wait_until
from wattsweep_core.errors import InputError, WorkloadFailedError
from wattsweep_core.specs import ServerSpec
from wattsweep_workloads.commands import AttachedServer
from wattsweep_workloads.commands.counter import Counter

PAGE = """\
# HELP vllm:generation_tokens_total Number of generation tokens processed.
# TYPE vllm:generation_tokens_total counter
vllm:generation_tokens_total{engine="0",model_name="a/b"} 100.0
vllm:generation_tokens_total{engine="1",model_name="a/b"} 2e1 1790000000000
vllm:generation_tokens_total{engine="2",model_name="c, \\"d\\""} 3\r
vllm:generation_tokens_total{engine="3",model_name="a/b"} NaN
vllm:generation_tokens_total{broken
# TYPE vllm:generation_tokens_created gauge
vllm:generation_tokens_created{engine="0",model_name="a/b"} 1.79e9
# TYPE vllm:num_requests_running gauge
vllm:num_requests_running 4
# TYPE idle_total counter
inferences 9
"""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests += 1
        body = server.page.encode()
        self.send_response(server.status)
        self.send_header("Content-Length", str(len(body) + server.missing_bytes))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(HTTPServer):
    page, status, missing_bytes, requests = PAGE, 200, 0, 0

    def attach(self, metric, **options):
        url = f"http://127.0.0.1:{self.server_port}/metrics"
        return closing(AttachedServer(ServerSpec("server", url, metric), **options))

    def show(self, page, **state):
        """Returns once the page has been read and dealt with."""
        vars(self).update(page=page, **state)
        enough = self.requests + 2
        wait_until(lambda: self.requests >= enough)

    def handle_error(self, *_):
        pass  # a client that hangs up on an endless page


@pytest.fixture
def server():
    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("selector", "total"),
    [
        ("vllm:generation_tokens_total", 123),
        ("vllm:generation_tokens", 123),
        ('vllm:generation_tokens{model_name="a/b"}', 120),
        ("vllm:generation_tokens{ model_name = a/b , engine!='0', }", 20),
        (r'vllm:generation_tokens{model_name="c, \"d\""}', 3),
        ("inferences_total{}", 9),
    ],
)
def test_matching_series_are_summed(selector, total):
    assert sum(Counter(selector).read(PAGE).values()) == total


def test_work_counts_from_attaching_through_resets_and_new_series(server):
    server.page = 'n{a="1"} 1000\nn{a="2"} 500\n'
    with server.attach("n") as job:
        for page, done in [
            ('n{a="1"} 1010\nn{a="2"} 500\n', 10),
            ('n{a="1"} 1020\nn{a="2"} 2\n', 22),  # one worker restarted
            ('n{a="1"} 1020\nn{a="3"} 5\n', 27),  # it dropped off the page, and another came
            ('n{a="1"} 1020\nn{a="2"} 3\n', 28),
        ]:
            server.show(page)
            assert [mark.done for mark in job.take_progress()] == [done]


def test_a_mark_lies_between_the_reads_around_the_move(server):
    with server.attach("inferences") as job:
        before_s = time.monotonic()
        server.show(PAGE)
        server.show(PAGE)
        assert job.take_progress() == []
        server.show("inferences 10\n")
        [mark] = job.take_progress()
        assert before_s < mark.time_s < time.monotonic()


def test_a_counter_without_series_yet_is_waited_for(server):
    with server.attach("idle") as job:
        server.show('idle_total{a="1"} 4\n')
        assert job.take_progress()[-1].done == 4


def test_a_hiccup_or_half_a_page_changes_nothing(server):
    server.page = "n 1000\n"
    with server.attach("n", patience_s=60) as job:
        server.show("n 1000\n", status=503)
        server.show("n 10", status=200, missing_bytes=3)
        server.show("n 1001\n", missing_bytes=0)
        assert [mark.done for mark in job.take_progress()] == [1]


@pytest.mark.parametrize("how", ["stops", "hangs", "drops the counter"])
def test_a_server_that_goes_away_fails_the_job(server, how):
    with server.attach("inferences", patience_s=1.5) as job:
        if how == "drops the counter":
            server.page = "other 1\n"
        else:
            server.shutdown()
        if how == "stops":
            server.server_close()
        with pytest.raises(WorkloadFailedError, match="has gone away"):
            wait_until(job.take_progress)


def test_closing_leaves_the_server_alone(server):
    with server.attach("inferences") as job:
        assert job.process_ids() == frozenset()
    job.close()
    with server.attach("inferences") as again:
        server.show("inferences 10\n")
        assert (len(again.take_progress()), job.take_progress()) == (1, [])


def test_loopback_is_not_sent_to_a_proxy(server, monkeypatch):
    with Server(("127.0.0.1", 0), Handler) as silent_proxy:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{silent_proxy.server_port}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        AttachedServer(ServerSpec("s", f"localhost:{server.server_port}", "inferences")).close()
    assert server.requests


@pytest.mark.parametrize(
    ("metric", "state", "words"),
    [
        ("vllm:generaton_tokens", {}, "Did you mean 'vllm:generation_tokens_total'?"),
        ("tokens", {}, "vllm:generation_tokens_total"),
        ('vllm:generation_tokens{model_name="a/x"}', {}, 'model_name="a/b"'),
        ("vllm:num_requests_running", {}, "is a gauge"),
        ("rate(n[1m])", {}, "does not name a counter"),
        ('n{a=~"x"}', {}, "does not name a counter"),
        ("n", {"page": "<html>Welcome</html>"}, "is not a Prometheus page"),
        ("n", {"status": 404}, "HTTP 404"),
        ("n", {"page": "#" * (17 << 20)}, "larger than 16 MiB"),
    ],
)
def test_a_wrong_counter_or_page_is_refused(server, metric, state, words):
    vars(server).update(state)
    with pytest.raises(InputError) as caught:
        server.attach(metric, patience_s=60)
    assert words in str(caught.value)


def test_a_server_that_is_not_running_is_refused(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(InputError, match="Connection refused"):
        server.attach("n")


@pytest.mark.parametrize("url", ["", "file:///no/such", "http://[", "http://127.0.0.1:port/"])
def test_a_wrong_address_is_refused(url):
    with pytest.raises(InputError, match="not an http or https address"):
        AttachedServer(ServerSpec("server", url, "n"))
