"""The server in real time: its page on loopback, and its load on stand-in GPUs."""

import contextlib
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.llm_server.measured import CLOCKS_MHZ

A100 = {
    "name": "Stand-in A100",
    "core_min_mhz": CLOCKS_MHZ[0],
    "core_max_mhz": CLOCKS_MHZ[-1],
    "core_max_at_low_mem_mhz": CLOCKS_MHZ[-1],
    "app_core": CLOCKS_MHZ[-1],
    "mem_high_mhz": 1512,
    "mem_low_mhz": 0,
    "app_mem": 1512,
    "limit_min_w": 150,
    "limit_max_w": 400,
    "power_limit_w": 400,
    "idle_w": 77,
    "switch_s": 0.05,
}
_TICK_S = 0.02
_INTENSITY = 0.42  # a power limit bites by the stand-in's own model: from 280 W, as in the tables


class LiveServer:
    """Runs a `Server` while it is entered. It goes at the clock of the slowest of its GPUs, and
    each of them draws one GPU's share of its power."""

    def __init__(self, server, standin, gpus=(0,), *, token=None, tls_folder=None):
        self.page_delay_s = 0.0
        self.status = 200
        self.reads_s = []  # when the page was asked for, in the server's time
        self.ca_file = None
        self._server, self._standin, self._gpus = server, standin, gpus
        self._token, self._tls_folder = token, tls_folder
        self._lock, self._stop = threading.Lock(), threading.Event()

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _handler(self))
        if self._tls_folder:
            self._use_tls()
        scheme = "https" if self._tls_folder else "http"
        self.url = f"{scheme}://127.0.0.1:{self._http.server_port}/metrics"
        self._contexts = [self._standin.context(gpu, intensity=_INTENSITY) for gpu in self._gpus]
        self.started_s = time.monotonic() - self._server.now_s
        self._threads = [
            threading.Thread(target=self._follow, daemon=True),
            threading.Thread(target=self._http.serve_forever, args=[0.1], daemon=True),
        ]
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._http.shutdown()
        self._http.server_close()
        for thread in self._threads:
            thread.join()
        for context in self._contexts:
            context.close()
            self._standin.set(gpu=context.gpu, forced_power_w=0)

    @contextlib.contextmanager
    def now(self):
        """The `Server`, brought up to the present and held there."""
        with self._lock:
            yield self._server.advance(time.monotonic() - self.started_s)

    def answer(self, path, authorization):
        if self._token and authorization != f"Bearer {self._token}":
            return 401, '{"error":"Unauthorized"}'
        if path != "/metrics":
            return 404, '{"detail":"Not Found"}'
        with self.now() as server:
            self.reads_s.append(server.now_s)
            page = server.page()
        self._stop.wait(self.page_delay_s)
        return self.status, page if self.status == 200 else "Internal Server Error"

    def _follow(self):
        loading, last_s, last_j = False, self._server.now_s, self._server.energy_j
        while not self._stop.wait(_TICK_S):
            with self.now() as server:
                power_w = (server.energy_j - last_j) / (server.now_s - last_s) / server.table.gpus
                last_s, last_j = server.now_s, server.energy_j
                if server.busy != loading:
                    loading = server.busy
                    for context in self._contexts:
                        context.start() if loading else context.stop()
                for gpu in self._gpus:
                    self._standin.set(gpu=gpu, forced_power_w=power_w)
                server.run_at(*self._clocks(loading))

    def _clocks(self, loading):
        def least(name):
            values = (self._standin.get(name, gpu) for gpu in self._gpus)
            return min((int(max(value, CLOCKS_MHZ[0])) for value in values if value), default=None)

        # An idle GPU does not show the clock that it would work at, so its lock stands for that.
        return least("core_mhz" if loading else "core_lock_high"), least("core_lock_low")

    def _use_tls(self):
        self.ca_file, key = self._tls_folder / "server.crt", self._tls_folder / "server.key"
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        names = "-subj /CN=localhost -addext subjectAltName=IP:127.0.0.1"
        files = ["-keyout", key, "-out", self.ca_file]
        subprocess.run([*request.split(), *names.split(), *files], check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.ca_file, key)
        self._http.socket = context.wrap_socket(self._http.socket, server_side=True)


def _handler(live):
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self):
            # A restarting server hangs up, and so may a client that has waited too long.
            with contextlib.suppress(OSError):
                super().handle()

        def do_GET(self):
            status, text = live.answer(self.path, self.headers["Authorization"])
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    return Handler
