"""Fetches a Prometheus page, within limits of size and time."""

import ipaddress
import re
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path

from wattsweep_core.account import as_invoking_user
from wattsweep_core.errors import InputError

_LARGEST_PAGE_BYTES = 16 << 20
_CHUNK_BYTES = 1 << 16
_EXAMPLE = "Write it like http://127.0.0.1:8000/metrics."


class PageError(Exception):
    """Why there is no page, in a few words."""

    fix = "Check that the server is running, and that this is its Prometheus page (/metrics)."

    def as_input_error(self, url: str) -> InputError:
        return InputError(f"Cannot read {url}: {self}.", self.fix)


class AccessError(PageError):
    """The server is there, but waiting will not bring its page."""

    def __init__(self, reason: str, fix: str) -> None:
        super().__init__(reason)
        self.fix = fix


class MetricPage:
    def __init__(
        self, url: str, timeout_s: float, token_file: str | None = None, ca_file: str | None = None
    ) -> None:
        self.url = url if "://" in url else f"http://{url}"
        self._timeout_s = timeout_s
        try:
            parts = urllib.parse.urlsplit(self.url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:
            raise InputError(f"{url!r} is not an http or https address.", _EXAMPLE)
        if parts.username is not None:
            raise InputError(
                "The metrics address holds a user name, which would be stored with the results.",
                f"For a bearer token there is --metric-token-file. {_EXAMPLE}",
            )
        proxies: dict[str, str] | None = {} if _is_this_machine(parts.hostname or "") else None
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler(proxies),
            urllib.request.HTTPSHandler(context=_tls_context(ca_file)),
        )
        self._token_file = token_file
        self._token = token_file and _read_token(token_file)

    def fetch(self) -> tuple[str, float]:
        """The page, and the best guess of the moment that it describes."""
        request = urllib.request.Request(self.url, headers={"Accept": "text/plain;version=0.0.4"})
        if self._token:
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        asked_s = time.monotonic()
        try:
            with self._opener.open(request, timeout=self._timeout_s) as response:
                answered_s = time.monotonic()
                page = bytearray()
                while chunk := response.read1(_CHUNK_BYTES):
                    page += chunk
                    if len(page) > _LARGEST_PAGE_BYTES:
                        raise PageError(f"it is larger than {_LARGEST_PAGE_BYTES >> 20} MiB")
                    if time.monotonic() - asked_s > self._timeout_s:
                        raise TimeoutError("timed out")
                if response.length:  # half a number would pass for a reset
                    raise PageError("it was cut short")
        except urllib.error.HTTPError as error:
            error.close()
            if error.code == HTTPStatus.NOT_FOUND:
                raise AccessError(f"HTTP {error.code} {error.reason}", PageError.fix) from None
            if error.code not in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                raise PageError(f"HTTP {error.code} {error.reason}") from None
            if self._token_file:  # it may have been replaced, as Kubernetes does every hour
                with suppress(InputError):
                    self._token = _read_token(self._token_file)
            raise AccessError(
                f"HTTP {error.code} {error.reason}",
                "Give a bearer token that the server accepts, with --metric-token-file.",
            ) from None
        except (OSError, HTTPException, ValueError) as error:
            reason = error.reason if isinstance(error, urllib.error.URLError) else error
            if isinstance(reason, ssl.SSLCertVerificationError):
                raise AccessError(
                    f"its certificate is not trusted ({reason.verify_message.rstrip('.')})",
                    "Use the host name in the certificate, and name its authority with "
                    "--metric-ca-file.",
                ) from None
            raise PageError(getattr(reason, "strerror", None) or str(reason).strip()) from None
        return page.decode("utf-8-sig", errors="replace"), (asked_s + answered_s) / 2


def _read_token(path: str) -> str:
    try:
        with as_invoking_user():
            token = Path(path).read_text("utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise InputError(
            f"The token file {path} cannot be read: {error.strerror}.", "Check --metric-token-file."
        ) from None
    token = token.removeprefix("Bearer ")
    if not re.fullmatch(r"[!-~]+", token):
        raise InputError(f"{path} does not hold a token.", "Put only the token there, on one line.")
    return token


def _tls_context(ca_file: str | None) -> ssl.SSLContext | None:
    if ca_file is None:
        return None
    try:
        with as_invoking_user():
            return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        reason = "it holds no certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(
            f"--metric-ca-file {ca_file} cannot be used: {reason}.", "Give a PEM file."
        ) from None


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified
