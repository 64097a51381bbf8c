"""The metrics pages of vLLM, SGLang, TGI and Triton: their names, labels and bucket edges."""

from dataclasses import dataclass

import numpy as np

from tests.support.llm_server.engine import place


def _numbers(text):
    return tuple(map(float, text.split()))


@dataclass(frozen=True)
class Series:
    name: str
    kind: str
    source: str | None  # a name in engine.py. None stays at zero; "ttft.sum" is a part of one
    edges: tuple[float, ...] = ()
    labels: str = ""  # beside the dialect's
    scale: float = 1
    split: bool = True  # whether it carries the label that splits series
    minor: bool = False  # only on the full page


@dataclass(frozen=True)
class Dialect:
    series: list[Series]
    labels: str = ""
    halves: tuple[str, str] = ("", "")  # the labels that split series; the first, if unsplit
    python: bool = False  # prometheus_client writes 3 as 3.0
    gauge_steps: int = 1  # decode steps between two updates of the gauges


_VLLM_TTFT = _numbers(
    ".001 .005 .01 .02 .04 .06 .08 .1 .25 .5 .75 1 2.5 5 7.5 10 20 40 80 160 640 2560"
)
_VLLM_ITL = _numbers(".01 .025 .05 .075 .1 .15 .2 .3 .4 .5 .75 1 2.5 5 7.5 10 20 40 80")
_VLLM_E2E = _numbers(".3 .5 .8 1 1.5 2 2.5 5 10 15 20 30 40 50 60 120 240 480 960 1920 7680")
_VLLM_TOKENS = _numbers("1 2 5 10 20 50 100 200 500 1000 2000 5000 10000")
_VLLM_STEP = _numbers("1 8 16 32 64 128 256 512 1024 2048 4096 8192 16384")
_SGLANG_TTFT = _numbers(".1 .2 .4 .6 .8 1 2 4 6 8 10 20 40 60 80 100 200 400")
_SGLANG_ITL = _numbers(
    ".002 .004 .006 .008 .01 .015 .02 .025 .03 .035 .04 .06 .08 .1 .2 .4 .6 .8 1 2 4 6 8"
)
_SGLANG_TOKENS = _numbers("100 300 500 700 1000 1500 2000 3000 4000 5000 6000 7000 8000 9000 10000")
_TGI_DURATIONS = tuple(np.cumprod([0.0001] + [1.5] * 35)[1:].tolist())
_TGI_TOKENS = tuple(8192 / 100 * (index + 1) for index in range(100))


def _vllm(gap, cache, *extra):
    def histogram(name, source, edges, minor=True):
        return Series(f"vllm:{name}", "histogram", source, edges, minor=minor)

    def successes(reason, source):
        labels = f'finished_reason="{reason}"'
        return Series("vllm:request_success_total", "counter", source, labels=labels)

    return [
        Series("vllm:num_requests_running", "gauge", "running"),
        Series("vllm:num_requests_waiting", "gauge", "waiting"),
        Series(f"vllm:{cache}", "gauge", "cached", scale=2**-21),
        Series("vllm:num_preemptions_total", "counter", None),
        Series("vllm:prompt_tokens_total", "counter", "prefilled"),
        Series("vllm:generation_tokens_total", "counter", "generated"),
        successes("stop", "finished"),
        successes("length", None),
        successes("abort", None),
        histogram("request_prompt_tokens", "prompt", _VLLM_TOKENS),
        histogram("request_generation_tokens", "output", _VLLM_TOKENS),
        histogram("iteration_tokens_total", "step", _VLLM_STEP),
        histogram("request_max_num_generation_tokens", "output", _VLLM_TOKENS),
        histogram("request_params_max_tokens", "output", _VLLM_TOKENS),
        histogram("time_to_first_token_seconds", "ttft", _VLLM_TTFT, minor=False),
        histogram(gap, "itl", _VLLM_ITL, minor=False),
        *(histogram(*arguments) for arguments in extra),
        histogram("e2e_request_latency_seconds", "e2e", _VLLM_E2E, minor=False),
        histogram("request_queue_time_seconds", "queued", _VLLM_E2E),
        histogram("request_inference_time_seconds", "inference", _VLLM_E2E),
    ]


def _sglang():
    ranks = 'moe_ep_rank="0",pp_rank="0",tp_rank="0"'

    def scheduler(name, kind, source, mode=None):
        labels = f'{ranks},mode="{mode}"' if mode else ranks
        return Series(f"sglang:{name}", kind, source, labels=labels, split=False)

    def histogram(name, source, edges, **options):
        return Series(f"sglang:{name}", "histogram", source, edges, **options)

    return [
        scheduler("num_running_reqs", "gauge", "running"),
        scheduler("num_queue_reqs", "gauge", "waiting"),
        scheduler("num_used_tokens", "gauge", "cached"),
        scheduler("realtime_tokens_total", "counter", "prefilled", "prefill_compute"),
        scheduler("realtime_tokens_total", "counter", None, "prefill_cache"),
        scheduler("realtime_tokens_total", "counter", "decoded", "decode"),
        Series("sglang:prompt_tokens_total", "counter", "prompt.sum"),
        Series("sglang:generation_tokens_total", "counter", "output.sum"),
        Series("sglang:num_requests_total", "counter", "finished"),
        histogram("prompt_tokens_histogram", "prompt", _SGLANG_TOKENS, split=False, minor=True),
        histogram("generation_tokens_histogram", "output", _SGLANG_TOKENS, split=False, minor=True),
        histogram("time_to_first_token_seconds", "ttft", _SGLANG_TTFT),
        histogram("inter_token_latency_seconds", "itl", _SGLANG_ITL, split=False),
        histogram("e2e_request_latency_seconds", "e2e", (*_SGLANG_TTFT, 600, 1200, 1800, 2400)),
    ]


def _tgi():
    def duration(name, source, minor=False):
        return Series(f"tgi_request_{name}", "histogram", source, _TGI_DURATIONS, minor=minor)

    return [
        Series("tgi_request_count", "counter", "arrived"),
        Series("tgi_request_success", "counter", "finished"),
        Series("tgi_queue_size", "gauge", "waiting"),
        Series("tgi_batch_current_size", "gauge", "running"),
        duration("duration", "e2e"),
        duration("mean_time_per_token_duration", "per_token"),
        duration("queue_duration", "queued", minor=True),
        duration("inference_duration", "inference", minor=True),
        Series("tgi_request_input_length", "histogram", "prompt", _TGI_TOKENS),
        Series("tgi_request_generated_tokens", "histogram", "output", _TGI_TOKENS),
    ]


def _triton():
    def duration(name, source):
        return Series(f"nv_inference_{name}_duration_us", "counter", f"{source}.sum", scale=1e6)

    first = "nv_inference_first_response_histogram_ms"
    return [
        Series("nv_inference_request_success", "counter", "finished"),
        Series("nv_inference_request_failure", "counter", None, labels='reason="OTHER"'),
        Series("nv_inference_count", "counter", "finished"),
        Series("nv_inference_exec_count", "counter", "finished"),
        duration("request", "e2e"),
        duration("queue", "queued"),
        duration("compute_infer", "inference"),
        Series("nv_inference_pending_request_count", "gauge", "waiting"),
        Series(first, "histogram", "ttft", (100, 500, 2000, 5000), scale=1e3),
    ]


_MODEL = 'model_name="Qwen/Qwen2.5-14B"'
_TPOT = ("request_time_per_output_token_seconds", "tpot", _VLLM_ITL)
DIALECTS = {
    "vllm": Dialect(
        _vllm("inter_token_latency_seconds", "kv_cache_usage_perc", _TPOT),
        _MODEL,
        ('engine="0"', 'engine="1"'),
        python=True,
    ),
    "vllm-old": Dialect(
        _vllm("time_per_output_token_seconds", "gpu_cache_usage_perc"),
        halves=(_MODEL, 'model_name="a {draft}, \\"v2\\""'),
        python=True,
    ),
    "sglang": Dialect(
        _sglang(),
        f'engine_type="unified",{_MODEL}',
        ('is_streaming="true"', 'is_streaming="false"'),
        python=True,
        gauge_steps=40,
    ),
    "tgi": Dialect(_tgi()),
    "triton": Dialect(_triton(), 'version="1"', ('model="chat"', 'model="code"')),
}


def bucket_edges(dialect):
    """The edges of each of the engine's histograms, in seconds or tokens."""
    return {s.source: [e / s.scale for e in s.edges] for s in dialect.series if s.edges}


class Page:
    """A page as one format string, since a benchmark renders millions."""

    def __init__(self, dialect, part=0, *, split=False, histograms=True, full=False):
        self._dialect = dialect
        self._lines, self._cells = [], []
        described = set()
        for series in dialect.series:
            if (series.minor and not full) or (series.edges and not histograms):
                continue
            if series.name not in described:
                described.add(series.name)
                self._lines.append(f"# HELP {series.name} {series.name.replace('_', ' ')}.")
                self._lines.append(f"# TYPE {series.name} {series.kind}")
            if split and series.split and dialect.halves[0]:
                self._add(series, 1, dialect.halves[0])
                self._add(series, 2, dialect.halves[1])
            else:
                self._add(series, part, dialect.halves[0] if series.split else "")
        self._format = "\n".join(self._lines) + "\n"
        self._places, self._scales = map(np.array, zip(*self._cells, strict=True))

    def render(self, tallies):
        return self._format % tuple((tallies[self._places] * self._scales).tolist())

    def _add(self, series, part, half):
        labels = [half, self._dialect.labels, series.labels]
        if series.source is None:
            self._line(series.name, labels, 0, 0)
            return
        at = place(series.source.removesuffix(".sum"), part)
        if not series.edges:
            self._line(series.name, labels, at, series.scale, whole=series.scale >= 1)
            return
        for index, edge in enumerate(series.edges):
            text = repr(float(edge)) if self._dialect.python else repr(edge).removesuffix(".0")
            self._line(f"{series.name}_bucket", [*labels, f'le="{text}"'], at + 2 + index)
        self._line(f"{series.name}_bucket", [*labels, 'le="+Inf"'], at + 1)
        self._line(f"{series.name}_count", labels, at + 1)
        self._line(f"{series.name}_sum", labels, at, series.scale, whole=False)

    def _line(self, name, labels, at, scale=1, whole=True):
        listed = ",".join(filter(None, labels))
        number = "%d.0" if self._dialect.python else "%d"
        series = f"{name}{{{listed}}}" if listed else name
        self._lines.append(f"{series} {number if whole else '%r'}")
        self._cells.append((at, scale))
