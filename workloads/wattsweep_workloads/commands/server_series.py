"""Which series of a server's page hold its work, its queue and its latencies."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from wattsweep_core.errors import InputError
from wattsweep_core.suggestions import one_of, suggest
from wattsweep_workloads.commands.counter import Counter, sample_names

SIGNALS = ("ttft", "itl", "e2e")
GAUGES = ("waiting", "running")
ROLES = (*SIGNALS, *GAUGES, "requests", "prompt")

_DECLARED = re.compile(r"^# TYPE (\S+) (\w+)", re.MULTILINE)
_LATENCY_WORDS = re.compile(r"latency|duration|_seconds$|_ms$")
_QUEUE_WORDS = re.compile(r"queue|waiting|pending")


@dataclass(frozen=True)
class _Engine:
    name: str
    prefix: str
    per: str
    series: Mapping[str, tuple[str, ...]]  # by role; of several names, the first that is there
    advice: str = ""  # for a histogram that is missing


_ENGINES = (
    _Engine(
        "vLLM",
        "vllm:",
        "token",
        {
            "work": ("vllm:generation_tokens_total",),
            "prompt": ("vllm:prompt_tokens_total",),
            "waiting": ("vllm:num_requests_waiting",),
            "running": ("vllm:num_requests_running",),
            "ttft": ("vllm:time_to_first_token_seconds",),
            "itl": ("vllm:inter_token_latency_seconds", "vllm:time_per_output_token_seconds"),
            "e2e": ("vllm:e2e_request_latency_seconds",),
        },
        "Start vLLM without --disable-log-stats.",
    ),
    _Engine(
        "SGLang",
        "sglang:",
        "token",
        {
            # The plain token counters rise only when a request ends.
            "work": ("sglang:realtime_tokens_total{mode=decode}", "sglang:generation_tokens_total"),
            "prompt": (
                "sglang:realtime_tokens_total{mode=prefill_compute}",
                "sglang:prompt_tokens_total",
            ),
            "waiting": ("sglang:num_queue_reqs",),
            "running": ("sglang:num_running_reqs",),
            "ttft": ("sglang:time_to_first_token_seconds",),
            "itl": ("sglang:inter_token_latency_seconds", "sglang:time_per_output_token_seconds"),
            "e2e": ("sglang:e2e_request_latency_seconds",),
        },
        "SGLang shows a histogram only once a request has added to it.",
    ),
    _Engine(
        "TGI",
        "tgi_",
        "token",
        {
            "work": ("tgi_request_generated_tokens_sum",),
            "prompt": ("tgi_request_input_length_sum",),
            "waiting": ("tgi_queue_size",),
            "running": ("tgi_batch_current_size",),
            "itl": ("tgi_request_mean_time_per_token_duration",),
            "e2e": ("tgi_request_duration",),
        },
        "TGI does not time the first token; tgi_request_queue_duration is the nearest.",
    ),
    _Engine(
        "Triton",
        "nv_inference_",
        "inference",
        {
            "work": ("nv_inference_count",),
            "requests": ("nv_inference_request_success",),
            "waiting": ("nv_inference_pending_request_count",),
            "ttft": ("nv_inference_first_response_histogram_ms",),
            "e2e": ("nv_inference_request_duration_us",),
        },
        "Triton has e2e:mean, and ttft if started with --metrics-config histogram_latencies=true.",
    ),
)


class NotServingYetError(InputError):
    """The page does not tell yet. Some servers show a series only once it has counted."""


@dataclass(frozen=True)
class ServerSeries:
    engine: str | None  # None: it is none of those that are known
    per: str  # what its work is counted in
    counts: Mapping[str, str]  # selectors by role: work, prompt, requests, waiting and running
    signals: Mapping[str, str]  # selectors of histograms, or of counters of time, by signal
    notes: tuple[str, ...] = ()


def find_series(
    page: str, url: str, work: str | None, named: Iterable[str], wanted: Sequence[str]
) -> ServerSeries:
    """`named` holds the user's ROLE=NAME texts, and `wanted` the signals that targets name."""
    kinds = dict(_DECLARED.findall(page))
    names = {*sample_names(page), *kinds}
    engines = [e for e in _ENGINES if any(name.startswith(e.prefix) for name in names)]
    found: dict[str, str] = {}
    for engine in reversed(engines):  # Triton may show the series of a vLLM inside it too
        for role, selectors in engine.series.items():
            present = [own for own in selectors if _is_among(own, names)]
            if present or (role not in SIGNALS and role not in found):
                found[role] = (present or selectors)[0]
    given = dict(_role_and_name(text, names, url) for text in named)
    histograms = [
        name.removesuffix("_sum")
        for name in sorted({*names, *(f"{n}_sum" for n, k in kinds.items() if k == "histogram")})
        if name.endswith("_sum") and _LATENCY_WORDS.search(name.removesuffix("_sum"))
    ]
    notes = []
    if not engines:
        queues = [n for n, kind in kinds.items() if kind == "gauge" and _QUEUE_WORDS.search(n)]
        has_signal = any(role in given for role in SIGNALS) or set(wanted) - set(SIGNALS)
        for role, fitting in (("e2e", [] if has_signal else histograms), ("waiting", queues)):
            if len(fitting) == 1 and role not in given:
                found[role] = fitting[0]
                other = f"To name another, give --series {role}=NAME."
                notes.append(f"{fitting[0]} is taken for {role}. {other}")
    found |= given
    for signal in wanted:
        if signal not in SIGNALS and _is_among(
            f"{signal}_sum", {*names, *(f"{n}_sum" for n in kinds)}
        ):
            found[signal] = signal
        elif signal not in found:
            raise _no_histogram(signal, url, histograms, engines, names)
    counts = {role: found.pop(role) for role in ("work", *ROLES[3:]) if role in found}
    per = engines[0].per if engines else "request"
    if work is not None:
        Counter(work).check(page, url)
        if "work" not in counts or Counter(work).names() != Counter(counts["work"]).names():
            per = work
        counts["work"] = work
    elif "work" not in counts and not found:
        raise (InputError if names else NotServingYetError)(
            f"{url} is not the metrics page of vLLM, SGLang, TGI or Triton.",
            "Its address usually ends in /metrics. For another server, name a counter of its "
            "work with --work, and a histogram of its latency with --series e2e=NAME.",
        )
    return ServerSeries(engines[0].name if engines else None, per, counts, found, tuple(notes))


def is_copy(name: str, labels: Mapping[str, str]) -> bool:
    """SGLang counts the same requests on each stage and rank, and again under each priority."""
    if not name.startswith("sglang:"):
        return False
    ranks = ("pp_rank",) if "dp_rank" in labels else ("pp_rank", "tp_rank")
    is_part = name.endswith("_reqs") and bool(labels.get("priority"))
    return is_part or any(labels.get(rank, "0") != "0" for rank in ranks)


def _is_among(selector: str, names: set[str]) -> bool:
    return any(name in names or f"{name}_sum" in names for name in Counter(selector).names())


def _role_and_name(text: str, names: set[str], url: str) -> tuple[str, str]:
    role, has_name, selector = text.partition("=")
    if not has_name:
        raise InputError(f"--series cannot be {text!r}.", "Write it like e2e=request_seconds.")
    role = one_of(role, ROLES, "--series role")
    if not _is_among(selector, names):
        raise InputError(f"{url} has no series {selector}.", suggest(selector, sorted(names)))
    return role, selector


def _no_histogram(
    signal: str, url: str, histograms: Sequence[str], engines: Sequence[_Engine], names: set[str]
) -> InputError:
    cause = f"{url} has no histogram for {signal}, so that target cannot be watched."
    if signal not in SIGNALS:
        return InputError(cause, suggest(signal, [*SIGNALS, *histograms]))
    fixes = [engine.advice for engine in engines]
    if histograms:
        fixes.append(f"Name one with --series {signal}=NAME. {suggest('', histograms)}")
    may_come = not names or any(signal in engine.series for engine in engines)
    fix = " ".join(fixes) or "The page shows no latency at all. Give the server a histogram of it."
    return (NotServingYetError if may_come else InputError)(cause, fix)
