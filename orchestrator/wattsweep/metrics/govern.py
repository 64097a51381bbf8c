"""The page of `govern`. What is not known yet is left out."""

from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from wattsweep.serving.account import Governed
from wattsweep_agents.exporter.page import label_text
from wattsweep_analysis.serving.status import State

_LABELS = ("node", "source", "server")
_Kind = type[GaugeMetricFamily] | type[CounterMetricFamily]


class GovernCollector(Collector):
    """It shows nothing until it is given an account, since the server may be slow to come up."""

    def __init__(self, node: str, metric_url: str) -> None:
        self.account: Governed | None = None
        self._node = label_text(node)
        self._server = urlsplit(metric_url).netloc or metric_url.partition("/")[0]

    def collect(self) -> Iterator[Metric]:
        if (account := self.account) is not None:
            labels = [self._node, account.source.value, self._server]
            for kind, name, text, label, values in _series(account):
                family = kind(
                    f"wattsweep_govern_{name}", text, labels=(*_LABELS, *filter(None, [label]))
                )
                for key, value in values.items():
                    if value is not None:
                        family.add_metric([*labels, key] if label else labels, float(value))
                if family.samples:
                    yield family


def _series(now: Governed) -> Iterator[tuple[_Kind, str, str, str, Mapping[str, float | None]]]:
    gauge, counter = GaugeMetricFamily, CounterMetricFamily
    core_hz = now.setting.core_mhz and now.setting.core_mhz * 1e6
    plain: list[tuple[_Kind, str, str, float | None]] = [
        (gauge, "requested_core_clock_hertz", "The core clock that is asked for.", core_hz),
        (gauge, "requested_power_limit_watts", "The limit asked for.", now.setting.power_limit_w),
        (counter, "setting_changes", "How often the setting has changed.", now.setting_changes),
        (counter, "energy_joules", "Used by the server's GPUs.", now.energy_j),
        (counter, "requests", "Requests that the server has finished.", now.requests),
        (counter, "work", "Tokens, or whatever else the server counts.", now.work),
        (gauge, "waiting_requests", "The server's queue.", now.waiting_requests),
        (gauge, "saving_ratio", "Energy saved since the start.", now.energy_saving),
        (gauge, "saving_low_ratio", "The low end of its 95% interval.", now.energy_saving_low),
        (gauge, "saving_high_ratio", "The high end of its 95% interval.", now.energy_saving_high),
        (gauge, "last_read_timestamp_seconds", "The page's last good read.", now.last_read_at_s),
    ]
    for kind, name, text, value in plain:
        yield kind, name, text, "", {"": value}
    states = {state.value: state is now.state for state in State}
    yield gauge, "state", "1 for the present state.", "state", states
    times_s = {state.value: time_s for state, time_s in now.state_s.items()}
    yield counter, "state_seconds", "Time spent in each state.", "state", times_s
    for name, text, attribute in (
        ("latency_seconds", "Over the last hour of traffic.", "latency_s"),
        ("latency_limit_seconds", "The most that the target allows.", "limit_s"),
        ("default_latency_seconds", "Forecast for the default, on it.", "default_latency_s"),
        ("target_met", "1 while the last hour of traffic keeps the target.", "is_met"),
    ):
        yield gauge, name, text, "target", {t.target: getattr(t, attribute) for t in now.targets}
