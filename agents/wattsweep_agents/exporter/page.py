"""Serves a collector's series at /metrics, and /healthz for probes."""

import errno
import socket
import socketserver
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, Gauge, MetricsHandler
from prometheus_client.registry import Collector

from wattsweep_core.address import Address, parse_address
from wattsweep_core.errors import InputError
from wattsweep_core.version import VERSION

_BIND_FIXES = {
    errno.EADDRINUSE: "Stop the program that listens there, or choose another port.",
    errno.EACCES: "Choose a port above 1023.",
}
_HOST_FIX = "Name an address of this node: 127.0.0.1 for itself alone, or 0.0.0.0 for everybody."


def metrics_address(text: str) -> Address:
    if (address := parse_address(text, default_host="127.0.0.1")) is None:
        raise InputError(
            f"{text!r} is not an address to serve metrics on.",
            "Write HOST:PORT with a port up to 65535, such as 127.0.0.1:9410 for this node "
            "alone, or 0.0.0.0:9410 for everybody.",
        )
    return address


class _Handler(MetricsHandler):
    timeout = 30  # or a client that says nothing keeps its thread for ever

    def do_GET(self) -> None:
        path = urlsplit(self.path).path
        if path == "/metrics":
            super().do_GET()
        elif path == "/healthz":
            # It asks no GPU: restarting the exporter does not cure a hung driver.
            self._say(HTTPStatus.OK, "ok")
        else:
            status = HTTPStatus.OK if path == "/" else HTTPStatus.NOT_FOUND
            self._say(status, "wattsweep serves /metrics and /healthz.")

    def _say(self, status: HTTPStatus, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.end_headers()
        self.wfile.write(f"{text}\n".encode())


class _Server(socketserver.ThreadingTCPServer):
    """Not http.server's, which asks DNS for its own name before it starts."""

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, host: str, port: int, registry: CollectorRegistry) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler.factory(registry))

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a scraper that gave up
            super().handle_error(request, client_address)


@contextmanager
def serve_page(listen: str, *collectors: Collector, node: str, role: str) -> Iterator[str]:
    """Yields the page's URL, which names the real port where `listen` asked for port 0."""
    host, port = metrics_address(listen)
    registry = CollectorRegistry()
    for collector in collectors:
        registry.register(collector)
    Gauge(
        "wattsweep_exporter_info",
        "Always 1. The role is node for a monitor or an agent, run for a coordinator, or govern.",
        ("node", "role", "version"),
        registry=registry,
    ).labels(label_text(node), role, VERSION).set(1)
    try:
        server = _Server(host, port, registry)
    except (OSError, TypeError) as error:  # TypeError: a name that DNS cannot encode
        reason = getattr(error, "strerror", None) or "it is no host name"
        fix = _BIND_FIXES.get(getattr(error, "errno", 0), _HOST_FIX)
        raise InputError(f"Metrics cannot be served on {listen}: {reason}.", fix) from error
    with server:
        threading.Thread(
            target=server.serve_forever, args=(0.2,), name="metrics page", daemon=True
        ).start()
        try:
            yield f"http://{Address(host, server.server_address[1])}/metrics"
        finally:
            server.shutdown()


def label_text(name: str) -> str:
    """A host name need not be UTF-8, but a page must be."""
    return name.encode(errors="replace").decode()
