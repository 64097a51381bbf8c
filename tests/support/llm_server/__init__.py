"""An inference server for tests: a continuous-batching queue whose steps cost what was measured
on A100s under vLLM, driven by production arrivals. It imports nothing of wattsweep.

In virtual time:

    traffic = Traffic("conv", share=0.25, seed=3, changes=((1800, 1900, 3),))  # triples for 100 s
    server = Server("a100pcie-14b", traffic, "vllm")    # TABLES and DIALECTS list the others
    server.advance(0.25)
    server.page(), server.counter_j
    server.set_clock(1095)                              # None unlocks; it arrives after switch_s
    server.freeze_page(30), server.restart(down_s=20)
    truth = server.advance(3600).truth(start_s=900)
    truth.energy_j, truth.latency_s("ttft", "p99")
    at_clock("a100pcie-14b", traffic, None, 3600)       # the same requests, unlocked throughout

In real time, where it follows the stand-in library's clock and sets its power:

    gpus = StandIn(tmp_path / "nvml", **A100)
    with LiveServer(Server(full=True), gpus, token="secret", tls_folder=tmp_path) as live:
        live.url, live.ca_file, live.reads_s
        live.page_delay_s, live.status = 3, 500
        with live.now() as server:
            server.restart(5), server.truth()

Unlocked, it works at the top clock and idles at 77 W a GPU; under the top lock it idles at 115 W.
Every dialect has vLLM's scheduler behind it. load_check.py compares it with a real server.
"""

from tests.support.llm_server.live import A100, LiveServer
from tests.support.llm_server.measured import CLOCKS_MHZ, TABLES
from tests.support.llm_server.pages import DIALECTS
from tests.support.llm_server.server import Server, Truth, at_clock
from tests.support.llm_server.traffic import Traffic, listed, poisson

__all__ = [
    "A100",
    "CLOCKS_MHZ",
    "DIALECTS",
    "TABLES",
    "LiveServer",
    "Server",
    "Traffic",
    "Truth",
    "at_clock",
    "listed",
    "poisson",
]
