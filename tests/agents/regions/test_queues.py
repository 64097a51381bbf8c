"""Which calls reach each framework. The `gpu` test of regions runs the real PyTorch."""

import sys
from types import SimpleNamespace as Module

import pytest

from wattsweep_agents.regions.queues import wait_for_queues


@pytest.fixture(autouse=True)
def _no_framework(monkeypatch):
    for name in ("torch", "cupy", "jax"):
        monkeypatch.delitem(sys.modules, name, raising=False)


def torch_waits(monkeypatch, contexts, capturing=False):
    waited = []

    def is_capturing():
        assert 0 in contexts, "asking would give the current device a context"
        return capturing

    cuda = Module(
        is_initialized=lambda: bool(contexts),
        device_count=lambda: 4,
        current_device=lambda: 0,
        is_current_stream_capturing=is_capturing,
        synchronize=waited.append,
    )
    torch = Module(cuda=cuda, _C=Module(_cuda_hasPrimaryContext=contexts.__contains__))
    monkeypatch.setitem(sys.modules, "torch", torch)
    wait_for_queues()
    return waited


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("contexts", [[], [0], [1, 3]], ids=str)
def test_pytorch_is_waited_for_only_where_it_has_a_context(monkeypatch, contexts):
    assert torch_waits(monkeypatch, contexts) == contexts


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("capturer", ["torch", "cupy"])
def test_no_library_waits_while_one_captures_a_graph(monkeypatch, capturer):
    """Each has its own current stream, and so does not see the other's capture."""
    cuda = Module(
        driver=Module(ctxGetCurrent=lambda: 0x5500),
        get_current_stream=lambda: Module(is_capturing=lambda: capturer == "cupy"),
        runtime=Module(deviceSynchronize=lambda: pytest.fail("CuPy waited")),
    )
    monkeypatch.setitem(sys.modules, "cupy", Module(cuda=cuda))
    assert torch_waits(monkeypatch, [0], capturing=capturer == "torch") == []


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("context", "waits"), [(None, 0), (0, 0), (0x5500, 1)])
def test_cupy_is_waited_for_only_if_it_has_a_context(monkeypatch, context, waits):
    def current():
        if context is None:
            raise RuntimeError("CUDA_ERROR_NOT_INITIALIZED")
        return context

    waited = []
    cuda = Module(
        driver=Module(ctxGetCurrent=current),
        get_current_stream=lambda: Module(is_capturing=lambda: False),
        runtime=Module(deviceSynchronize=lambda: waited.append(1)),
    )
    monkeypatch.setitem(sys.modules, "cupy", Module(cuda=cuda))
    wait_for_queues()
    assert len(waited) == waits


@pytest.mark.parametrize("has_started", [False, True])
def test_jax_is_not_made_to_start_its_back_end(monkeypatch, has_started):
    waited = []
    jax = Module(
        _src=Module(xla_bridge=Module(backends_are_initialized=lambda: has_started)),
        live_arrays=lambda: ["array"],
        block_until_ready=waited.extend,
    )
    monkeypatch.setitem(sys.modules, "jax", jax)
    wait_for_queues()
    assert waited == (["array"] if has_started else [])


def test_a_framework_that_has_changed_gives_a_warning_and_no_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", Module())
    with pytest.warns(RuntimeWarning, match="could not wait for the work that torch"):
        wait_for_queues()
